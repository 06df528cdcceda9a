"""What the linear part gains on made-up tables with a known f, and what many levels cost."""

import argparse
import json
import os
import shlex
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from program import PROGRAM, Floats, columns, dhgp

Columns = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Problem:
    """The first `rows` are for training."""

    x: Columns
    f: Floats
    y: Floats
    rows: int


def noisy(rng: np.random.Generator, x: Columns, f: Floats, sd: float, rows: int) -> Problem:
    return Problem(x, f, f + sd * rng.standard_normal(len(f)), rows)


def line(rng: np.random.Generator) -> Problem:
    """y = 3 + 2x, asked at up to twice its range."""
    x = np.r_[rng.uniform(0, 10, 100), rng.uniform(10, 20, 100)]
    return noisy(rng, {"x": x}, 3 + 2 * x, 0.5, 100)


def curve(rng: np.random.Generator) -> Problem:
    """A line in one input beside a wave in another, asked likewise."""
    x, z = np.r_[rng.uniform(0, 10, 200), rng.uniform(10, 20, 100)], rng.uniform(0, 6, 300)
    return noisy(rng, {"x": x, "z": z}, 2 * x + 5 * np.sin(z), 0.5, 200)


def levels(rng: np.random.Generator, level: NDArray[np.int64], g: Callable[[Floats, Floats], Floats]) -> Problem:
    a, b = rng.random((2, len(level)))
    f = rng.standard_normal(level.max() + 1)[level] + g(a, b)
    return noisy(rng, {"a": a, "b": b, "site": np.char.add("s", level.astype(str))}, f, 0.3, len(level) // 2)


def uneven(rng: np.random.Generator) -> Problem:
    """60 levels whose sizes fall as 1/k."""
    sizes = 1 / np.arange(1, 61)
    return levels(rng, rng.choice(60, 1000, p=sizes / sizes.sum()), lambda a, _: 6 * a)


def nonlinear(rng: np.random.Generator) -> Problem:
    """80 levels of five rows, beside an interaction."""
    return levels(rng, np.arange(800) % 80, lambda a, b: 4 * np.sin(6 * a * b))


def shop(rng: np.random.Generator) -> Problem:
    """A year of daily takings that grow, with none on Sundays; then four weeks."""
    day = np.arange(392)
    f = (200 + 0.3 * day) * np.array([0.9, 0.85, 0.9, 1.0, 1.2, 1.5, 0.0])[day % 7]
    dates = (np.datetime64("2024-01-01") + day).astype(str)
    return Problem({"date": dates}, f, np.round(f * (1 + 0.05 * rng.standard_normal(392)), 2), 364)


def wide(rng: np.random.Generator, slopes: Floats, shared: float) -> Problem:
    x = rng.standard_normal((400, 2000)) + shared * rng.standard_normal((400, 40)).repeat(50, axis=1)
    f = x @ slopes
    return noisy(rng, {f"g{j}": x[:, j] for j in range(2000)}, f / f.std(), 0.5, 100)


def faint(rng: np.random.Generator) -> Problem:
    """100 rows of 2,000 inputs in correlated blocks of 50, each with a faint effect."""
    return wide(rng, rng.standard_normal(2000), 1.0)


def sparse(rng: np.random.Generator) -> Problem:
    """Likewise independent inputs, of which five matter."""
    return wide(rng, np.r_[np.ones(5), np.zeros(1995)], 0.0)


PROBLEMS = {make.__name__: make for make in (line, curve, uneven, nonlinear, shop, faint, sparse)}


def write(path: Path, table: Columns, rows: slice) -> None:
    cells = (own[rows].astype(str) for own in table.values())
    path.write_text("\n".join([",".join(table), *map(",".join, zip(*cells, strict=True))]) + "\n")


def ridge(problem: Problem) -> float:
    """The error of ridge regression, with the penalty of least leave-one-out error."""
    x, n = np.column_stack(list(problem.x.values())), problem.rows
    x = (x - x[:n].mean(0)) / x[:n].std(0)
    # The constant has next to no penalty.
    kernel = x @ x[:n].T + 1e8
    inverses = [np.linalg.inv(kernel[:n] + penalty * np.eye(n)) for penalty in np.logspace(-1, 6, 29)]
    best = min(inverses, key=lambda inverse: float(np.sum((inverse @ problem.y[:n] / np.diag(inverse)) ** 2)))
    return float(np.sqrt(np.mean((kernel[n:] @ best @ problem.y[:n] - problem.f[n:]) ** 2)))


def measure(name: str, seed: int, flags: str) -> list[float]:
    problem = PROBLEMS[name](np.random.default_rng(seed))
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        write(folder / "train.csv", {**problem.x, "y": problem.y}, slice(problem.rows))
        write(folder / "test.csv", problem.x, slice(problem.rows, None))
        dhgp(folder, f"fit train.csv --device cpu --threads 1 --seed {seed} {flags}")
        own, f = columns(dhgp(folder, "predict run test.csv --threads 1")), problem.f[problem.rows :]
        seconds = json.loads(dhgp(folder, "summary run --json"))["seconds"]
    covered = np.mean((own["lower"] <= f) & (f <= own["upper"]))
    peer = ridge(problem) if name in ("faint", "sparse") else np.nan
    return [float(np.sqrt(np.mean((own["mean"] - f) ** 2))), 100 * float(covered), seconds, peer]


def accuracy(arguments: argparse.Namespace) -> None:
    print("problem | RMSE of f | f covered, % | seconds | ridge's RMSE | RMSE by seed")
    for name in arguments.problems:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            rows = np.array(
                list(pool.map(measure, *zip(*((name, own, arguments.fit) for own in arguments.seeds), strict=True)))
            )
        print(
            name,
            *(f"{own:.3g}" for own in rows.mean(0)),
            " ".join(f"{own:.3g}" for own in rows[:, 0]),
            sep=" | ",
            flush=True,
        )


def write_levels(folder: Path, rows: int) -> Floats:
    """Returns f at the test rows."""
    rng = np.random.default_rng(0)
    level, x = rng.integers(rows // 10, size=rows + 2000), rng.random((4, rows + 2000)).round(5)
    f: Floats = rng.standard_normal(rows // 10)[level] + 4 * np.sin(6 * x[0] * x[1]) + 2 * x[2]
    table = {**dict(zip("abcd", x, strict=True)), "site": np.char.add("s", level.astype(str))}
    table["y"] = (f + 0.3 * rng.standard_normal(len(f))).round(4)
    write(folder / "train.csv", table, slice(rows))
    write(folder / "test.csv", table, slice(rows, None))
    return f[rows:]


def cost(arguments: argparse.Namespace) -> None:
    print("fit | seconds | peak MiB | RMSE of f")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        # A child's peak memory starts at its parent's.
        with ProcessPoolExecutor(1) as pool:
            f = pool.submit(write_levels, folder, arguments.rows).result()
        for name, flags in [("with the levels", ""), ("without that column", "--ignore site")]:
            start, words = (
                time.monotonic(),
                shlex.split(f"fit train.csv --device cpu --overwrite {flags} {arguments.fit}"),
            )
            with subprocess.Popen([PROGRAM, *words], cwd=folder, stdout=subprocess.DEVNULL) as fit:
                peak = os.wait4(fit.pid, 0)[2].ru_maxrss // 1024
            seconds, means = time.monotonic() - start, columns(dhgp(folder, "predict run test.csv --mean-only"))["mean"]
            print(f"{name} | {seconds:.0f} | {peak} | {np.sqrt(np.mean((means - f) ** 2)):.3f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["accuracy", "cost"])
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS, default=list(PROBLEMS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2, 3])
    parser.add_argument("--rows", type=int, default=1_000_000, help="for the cost; a tenth as many levels")
    parser.add_argument("--fit", default="", help="further flags of the fit")
    arguments = parser.parse_args()
    (accuracy if arguments.part == "accuracy" else cost)(arguments)


if __name__ == "__main__":
    main()
