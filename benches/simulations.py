"""Standard test functions without noise, on the unit cube."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.stats import qmc

from program import Floats

BATCH = 4


def within(u: Floats, *ranges: tuple[float, float]) -> list[Floats]:
    return [low + (high - low) * u[:, j] for j, (low, high) in enumerate(ranges)]


def borehole(u: Floats) -> Floats:
    """The flow of water between two aquifers (Morris, Mitchell and Ylvisaker, 1993), with a log-uniform reach."""
    ranges = (0.05, 0.15), (0, 1), (63_070, 115_600), (990, 1110), (63.1, 116), (700, 820), (1120, 1680)
    well, reach, upper, head, lower, foot, length, conductivity = within(u, *ranges, (9855, 12_045))
    log = np.log(100 * 500**reach / well)
    resistance = 1 + 2 * length * upper / (log * well**2 * conductivity) + upper / lower
    return np.asarray(2 * np.pi * upper * (head - foot) / (log * resistance))


def piston(u: Floats) -> Floats:
    """The time of a piston's cycle (Kenett and Zacks, 1998)."""
    ranges = (30, 60), (0.005, 0.02), (0.002, 0.01), (1000, 5000), (90_000, 110_000), (290, 296), (340, 360)
    mass, area, start, spring, pressure, ambient, filling = within(u, *ranges)
    force = pressure * area + 19.62 * mass - spring * start / area
    gas = pressure * start * ambient / filling
    volume = area / (2 * spring) * (np.sqrt(force**2 + 4 * spring * gas) - force)
    return np.asarray(2 * np.pi * np.sqrt(mass / (spring + area**2 * gas / volume**2)))


def peak(u: Floats) -> Floats:
    """Flat but for one corner (Gramacy and Lee, 2008)."""
    a, b = within(u, (-2, 6), (-2, 6))
    return np.asarray(a * np.exp(-(a**2) - b**2))


def branin(u: Floats) -> Floats:
    a, b = within(u, (-5, 10), (0, 15))
    valley = b - 5.1 / (4 * np.pi**2) * a**2 + 5 / np.pi * a - 6
    return np.asarray(valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 10)


def hartmann(u: Floats) -> Floats:
    widths = np.array(
        [[10, 3, 17, 3.5, 1.7, 8], [0.05, 10, 17, 0.1, 8, 14], [3, 3.5, 1.7, 10, 17, 8], [17, 8, 0.05, 10, 0.1, 14]]
    )
    centres = 1e-4 * np.array(
        [
            [1312, 1696, 5569, 124, 8283, 5886],
            [2329, 4135, 8307, 3736, 1004, 9991],
            [2348, 1451, 3522, 2883, 3047, 6650],
            [4047, 8828, 8732, 5743, 1091, 381],
        ]
    )
    return np.asarray(-np.exp(-(widths * (u[:, None, :] - centres) ** 2).sum(2)) @ [1, 1.2, 3, 3.2])


def camel(u: Floats) -> Floats:
    a, b = within(u, (-3, 3), (-2, 2))
    return np.asarray((4 - 2.1 * a**2 + a**4 / 3) * a**2 + a * b + 4 * (b**2 - 1) * b**2)


def levy(u: Floats) -> Floats:
    w = 1 + (20 * u - 11) / 4
    inner = ((w[:, :-1] - 1) ** 2 * (1 + 10 * np.sin(np.pi * w[:, :-1] + 1) ** 2)).sum(1)
    return np.asarray(
        np.sin(np.pi * w[:, 0]) ** 2 + inner + (w[:, -1] - 1) ** 2 * (1 + np.sin(2 * np.pi * w[:, -1]) ** 2)
    )


def hypercube(rows: int, inputs: int, seed: int) -> Floats:
    return np.asarray(qmc.LatinHypercube(inputs, rng=seed).random(rows))


@dataclass(frozen=True)
class Search:
    function: Callable[[Floats], Floats]
    inputs: int
    minimum: float
    first_runs: int
    runs: int


SEARCHES = {
    "branin": Search(branin, 2, 0.397887358, 8, 40),
    "hartmann": Search(hartmann, 6, -3.322368011, 12, 80),
    "branin-50": Search(lambda u: branin(u[:, [6, 31]]), 50, 0.397887358, 12, 60),
    "camel": Search(camel, 2, -1.031628453, 8, 40),
    "levy": Search(levy, 4, 0, 12, 60),
}
