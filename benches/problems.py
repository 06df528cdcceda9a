"""The data sets of the speed benchmarks, and a fit's error on them."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from program import Floats, columns, dhgp, write_table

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


@dataclass(frozen=True)
class Problem:
    function: Callable[[Floats], Floats]
    inputs: int
    rows: int
    noise_sd: float


PROBLEMS = {"regimes": Problem(regimes, 1, 200, 0.05), "compose": Problem(compose, 20, 1000, 0.1)}


def write(folder: Path, name: str, rows: int | None = None) -> Floats:
    """Writes train.csv, and test.csv without noise. Returns the latter's response."""
    problem, rng = PROBLEMS[name], np.random.default_rng(0)

    def draw(rows: int) -> tuple[Floats, Floats]:
        x = rng.uniform(-1, 1, (rows, problem.inputs))
        return x, problem.function(x) + problem.noise_sd * rng.standard_normal(rows)

    new = draw(TEST_ROWS)[0]
    write_table(folder / "test.csv", new, problem.function(new))
    write_table(folder / "train.csv", *draw(rows or problem.rows))
    return problem.function(new)


FIT = "fit train.csv --out run --overwrite --device cpu"


def judge(folder: Path, truth: Floats) -> tuple[Any, float]:
    """The summary of the run that `FIT` left, and its RMSE."""
    mean = columns(dhgp(folder, "predict run test.csv"))["mean"]
    return json.loads(dhgp(folder, "summary run --json")), float(np.sqrt(np.mean((mean - truth) ** 2)))


def fit(folder: Path, flags: str, truth: Floats) -> tuple[Any, float]:
    dhgp(folder, f"{FIT} {flags}")
    return judge(folder, truth)
