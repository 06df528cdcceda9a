"""Regression functions on [-1, 1]^d whose smoothness is known. Each depends on its first few inputs only."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from program import Floats

REACH = 0.8


@dataclass(frozen=True)
class Function:
    label: str
    values: Callable[[Floats], Floats]
    active: int
    smoothness: float

    @property
    def rate(self) -> float:
        """The slope of the log minimax error against log n, for a function with no further structure."""
        return -self.smoothness / (2 * self.smoothness + self.active)


def waves(smoothness: float, active: int) -> Function:
    """Σ |k|^-(β + d*/2) cos(π k·x + φ_k), which has Sobolev smoothness β and no more.

    The phases are random but fixed. The sum stops far beyond any frequency that the study's data can resolve.
    """
    top = 400 if active == 1 else 24
    lattice = itertools.product(range(-top, top + 1), repeat=active)
    frequencies = np.array([k for k in lattice if k > (0,) * active], dtype=float)
    amplitudes = np.linalg.norm(frequencies, axis=1) ** -(smoothness + active / 2)
    rng = np.random.default_rng(0)
    phases = rng.uniform(0, 2 * np.pi, len(frequencies))

    def unscaled(x: Floats) -> Floats:
        return np.asarray(np.cos(np.pi * x[:, :active] @ frequencies.T + phases) @ amplitudes)

    scale = REACH / np.abs(unscaled(rng.uniform(-1, 1, (5000, active)))).max()
    return Function(f"β = {smoothness:g}, d* = {active}", lambda x: scale * unscaled(x), active, smoothness)


def composition(link: Function) -> Function:
    """A function of one variable, applied to an analytic function of five."""

    def values(x: Floats) -> Floats:
        index = (x[:, 0] + np.sin(2 * x[:, 1]) + x[:, 2] * x[:, 3] - x[:, 4] ** 2 + 0.5) / 2.5
        return link.values(index[:, None])

    return Function(f"a link with β = {link.smoothness:g} of five inputs", values, 5, link.smoothness)


FUNCTIONS = {
    "rough": waves(1, 1),
    "smooth": waves(3, 1),
    "surface": waves(2, 2),
    "link": waves(2, 1),
}
FUNCTIONS["composition"] = composition(FUNCTIONS["link"])
