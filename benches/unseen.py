"""Four problems that no default was tuned on. Keep it so: run them to judge a change, never to steer one."""

import numpy as np

from problems import Problem
from program import Floats


def chained(rng: np.random.Generator, rows: int, inputs: int) -> Floats:
    """Log-normal inputs, each correlated with the one before."""
    lags = np.abs(np.subtract.outer(np.arange(inputs), np.arange(inputs)))
    return np.asarray(np.exp(0.6 * rng.standard_normal((rows, inputs)) @ np.linalg.cholesky(0.8**lags).T))


def saturating(x: Floats) -> Floats:
    return np.asarray(2 * x[:, 2] / (x[:, 2] + x[:, 10]) + np.tanh(x[:, 20] - 1) * np.log(x[:, 2]))


def ripples(x: Floats) -> Floats:
    radius = np.linalg.norm(x[:, :3] - 0.2, axis=1)
    return np.asarray(np.cos(7 * radius) * np.exp(-radius))


def mixed(rng: np.random.Generator, rows: int, inputs: int) -> Floats:
    """Two switches, a count, and uniform inputs."""
    x = rng.uniform(-1, 1, (rows, inputs))
    x[:, :2], x[:, 2] = x[:, :2] > 0.3, rng.poisson(2, rows)
    return x


def tariff(x: Floats) -> Floats:
    """A threshold and a hinge, which a switch chooses between."""
    base = np.where(x[:, 0] > 0, x[:, 3] > 0.2, 1.5 * np.maximum(x[:, 4], 0))
    return np.asarray(base + 0.2 * np.minimum(x[:, 2], 3) * (1 - x[:, 1]))


def faint(x: Floats) -> Floats:
    """Many linear effects of falling size."""
    return np.asarray(x[:, :15] @ (-0.8) ** np.arange(15))


UNSEEN = {
    "saturating": Problem(saturating, 30, 800, 0.15, chained),
    "ripples": Problem(ripples, 8, 1500, 0.05),
    "tariff": Problem(tariff, 10, 2000, 0.2, mixed),
    "faint": Problem(faint, 40, 400, 1.0),
}
