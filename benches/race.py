"""The time to an accuracy on large tables of `compose`: dhgp, GPyTorch's deep GP, GPBoost and LightGBM, on the CPU.

Each runs alone on all the cores. Only dhgp's seconds include reading the table.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import problems
from peers import peer
from program import Floats
from tables import PEERS

FIRST_SUBSET = 2500


class Result(NamedTuple):
    method: str
    seconds: float
    error: float


def ours(folder: Path, truth: Floats, fits: list[str]) -> Iterator[Result]:
    for flags in fits:
        began = time.monotonic()
        _, error = problems.fit(folder, flags, truth)
        yield Result(f"dhgp {flags}", time.monotonic() - began, error)


def theirs(folder: Path, truth: Floats, limit: float) -> Iterator[Result]:
    x, new = pd.read_csv(folder / "train.csv"), pd.read_csv(folder / "test.csv").drop(columns="y")
    y = x.pop("y").to_numpy()

    def timed(method: str, name: str, rows: int) -> Result:
        began = time.monotonic()
        mean, _ = PEERS[name](x[:rows], y[:rows], new)
        return Result(method, time.monotonic() - began, float(np.sqrt(np.mean((mean - truth) ** 2))))

    yield timed("LightGBM", "lightgbm", len(y))
    # GPBoost cannot be stopped on the way, so it takes twice the rows for as long as that may fit into the time.
    rows = FIRST_SUBSET
    while True:
        yield (result := timed(f"GPBoost on {min(rows, len(y))} rows", "vecchia", rows))
        if rows >= len(y) or 2 * result.seconds > limit:
            break
        rows *= 2
    errors = peer("gpytorch_deep.py", folder, limit, "cpu")["errors"]
    for share in [1 / 8, 1 / 4, 1 / 2, np.inf]:
        yield Result("GPyTorch", *min((at for at in errors if at[0] <= max(share * limit, errors[0][0])), key=by_error))


def by_error(point: list[float]) -> float:
    return point[1]


def shown(results: Iterator[Result]) -> list[Result]:
    kept = []
    for result in results:
        print(f"{result.method} | {result.seconds:.0f} | {result.error:.4f}", flush=True)
        kept.append(result)
    return kept


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--seconds", type=float, default=300, help="the limit for GPyTorch and for GPBoost")
    parser.add_argument("--fits", nargs="+", default=["", "--members 1 --max-time 1m"])
    args = parser.parse_args()
    for rows in args.rows:
        with tempfile.TemporaryDirectory() as name:
            truth = problems.write(Path(name), "compose", rows)
            print(f"{rows} rows: method | seconds | RMSE of f")
            own = shown(ours(Path(name), truth, args.fits))
            best = min(shown(theirs(Path(name), truth, args.seconds)), key=lambda result: result.error)
        first = min((result.seconds for result in own if result.error <= best.error), default=np.inf)
        print(
            f"The best peer, {best.method}, has {best.error:.4f} after {best.seconds:.0f} s; dhgp after {first:.0f} s"
        )


if __name__ == "__main__":
    main()
