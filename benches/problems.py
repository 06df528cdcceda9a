"""The benchmarks' data sets, and a fit's error on them."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from program import Floats, columns, dhgp, write_table
from simulations import borehole

TEST_ROWS = 1000


def regimes(x: Floats) -> Floats:
    """Fast waves, a plateau, a jump and a slope."""
    t = x[:, 0]
    return np.where(t < -0.3, 0.7 * np.cos(18 * (t + 0.3)), np.where(t < 0.35, 0.7, -0.4 + 0.3 * t))


def compose(x: Floats) -> Floats:
    """A function of two functions of three inputs each."""
    u = np.sin(2 * x[:, 0]) * x[:, 1] + 0.5 * x[:, 2]
    v = x[:, 3] ** 2 - x[:, 4] * x[:, 5]
    return np.asarray(0.6 * np.sin(4 * u) * np.exp(-v * v) + 0.3 * np.tanh(4 * (v - 0.3)))


def sparse(x: Floats) -> Floats:
    return np.asarray(0.5 * np.sin(3 * x[:, 6]) * np.cos(2 * x[:, 41]) + 0.4 * x[:, 77] ** 2)


def friedman(x: Floats) -> Floats:
    u = (x + 1) / 2
    return np.asarray(10 * np.sin(np.pi * u[:, 0] * u[:, 1]) + 20 * (u[:, 2] - 0.5) ** 2 + 10 * u[:, 3] + 5 * u[:, 4])


def additive(x: Floats) -> Floats:
    """A wave in a sum of five terms."""
    s = x[:, 0] + np.sin(2 * x[:, 1]) + x[:, 2] ** 2 - 0.7 * x[:, 3] + np.abs(x[:, 4]) - 0.8
    return np.asarray(0.8 * np.sin(2.5 * s) * np.exp(-0.15 * s * s))


def schaffer(x: Floats) -> Floats:
    a, b = (2 * x[:, 0]) ** 2, (2 * x[:, 1]) ** 2
    return np.asarray(0.5 + (np.cos(np.sin(np.abs(a - b))) ** 2 - 0.5) / (1 + 0.001 * (a + b)) ** 2)


def gfunction(x: Floats) -> Floats:
    a = (np.arange(1, 5) - 2) / 2
    return np.asarray(np.prod((np.abs(2 * x) + a) / (1 + a), axis=1))


def uniform(rng: np.random.Generator, rows: int, inputs: int) -> Floats:
    return rng.uniform(-1, 1, (rows, inputs))


@dataclass(frozen=True)
class Problem:
    function: Callable[[Floats], Floats]
    inputs: int
    rows: int
    noise_sd: float
    design: Callable[[np.random.Generator, int, int], Floats] = uniform

    def draw(self, seed: int, rows: int | None = None) -> tuple[Floats, Floats, Floats, Floats]:
        """The training inputs and responses, then those of the test."""
        rng = np.random.default_rng(seed)

        def part(rows: int) -> tuple[Floats, Floats]:
            x = self.design(rng, rows, self.inputs)
            return x, self.function(x) + self.noise_sd * rng.standard_normal(rows)

        test = part(TEST_ROWS)
        return *part(rows or self.rows), *test


PROBLEMS = {
    "regimes": Problem(regimes, 1, 200, 0.05),
    "sparse": Problem(sparse, 100, 300, 0.1),
    "sparse-wide": Problem(sparse, 1000, 500, 0.1),
    "friedman": Problem(friedman, 20, 500, 1.0),
    "compose": Problem(compose, 20, 1000, 0.1),
    "additive": Problem(additive, 10, 1000, 0.1),
    "schaffer": Problem(schaffer, 2, 1000, 0.01),
    "gfunction": Problem(gfunction, 4, 3000, 0.01),
    "borehole": Problem(lambda x: borehole((x + 1) / 2), 8, 160, 0.0),
    "compose-20k": Problem(compose, 20, 20_000, 0.1),
    "compose-100k": Problem(compose, 20, 100_000, 0.1),
}


def write(folder: Path, name: str, rows: int | None = None, seed: int = 0) -> Floats:
    """Writes train.csv, and test.csv without noise. Returns the latter's response."""
    x, y, new, _ = PROBLEMS[name].draw(seed, rows)
    truth = PROBLEMS[name].function(new)
    write_table(folder / "test.csv", new, truth)
    write_table(folder / "train.csv", x, y)
    return truth


FIT = "fit train.csv --out run --overwrite"


def judge(folder: Path, truth: Floats) -> tuple[Any, float]:
    """The summary of the run that `FIT` left, and its RMSE."""
    mean = columns(dhgp(folder, "predict run test.csv"))["mean"]
    return json.loads(dhgp(folder, "summary run --json")), float(np.sqrt(np.mean((mean - truth) ** 2)))


def fit(folder: Path, flags: str, truth: Floats, device: str = "cpu") -> tuple[Any, float]:
    dhgp(folder, f"{FIT} --members 1 --device {device} {flags}")
    return judge(folder, truth)
