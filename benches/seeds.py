"""Holds the reported Monte Carlo error against the real spread of the predictions, and tries stacking the chains.

The spread is the median over the test rows of the sd of the mean between fits, as a share of the predicted sd. Stacking
weights are fitted to half of the test rows and judged on the others, so they get better rows than a fit has for them.
"""

import argparse
import json
import shlex
import tempfile
from pathlib import Path

import numpy as np
from scipy.special import logsumexp
from scipy.stats import norm

from program import Floats, columns, dhgp

ROWS = 1000


def stacking_gains(y: Floats, means: Floats, sds: Floats) -> list[float]:
    """From predictions by row and chain: the log density that stacking adds, and the change in log RMSE."""
    logs = norm.logpdf(y[:, None], means, sds)
    equal = np.full(means.shape[1], 1 / means.shape[1])
    stacked = np.empty_like(means)
    for half in [0, 1]:
        weights = equal
        # The EM algorithm for a mixture's weights.
        for _ in range(200):
            shares = logs[half::2] + np.log(weights)
            weights = np.exp(shares - logsumexp(shares, 1, keepdims=True)).mean(0) + 1e-12
        stacked[1 - half :: 2] = weights
    density = [logsumexp(logs, 1, b=weights).mean() for weights in [stacked, equal]]
    error = [np.log(np.mean((y - (means * weights).sum(1)) ** 2)) / 2 for weights in [stacked, equal]]
    return [density[0] - density[1], error[0] - error[1]]


def fit(folder: Path, table: Path, flags: str, y: Floats) -> tuple[Floats, Floats, list[float]]:
    """The means and sds at the test rows; and the reported error with the gains of stacking."""
    dhgp(folder, f"fit {shlex.quote(str(table))} --overwrite --members 1 {flags}")
    summary = json.loads(dhgp(folder, "summary run --json"))
    chains = summary["chains"]
    got = columns(dhgp(folder, f"predict run test.csv --draws-out f.csv --draws {chains * min(summary['draws'], 50)}"))
    draws = np.loadtxt(folder / "f.csv", delimiter=",", skiprows=1).reshape(len(y), -1, chains)
    sds = np.sqrt(draws.var(1, ddof=1) + (got["y_sd"] ** 2 - got["sd"] ** 2)[:, None])
    return got["mean"], got["sd"], [summary["predictions"]["mc_error"], *stacking_gains(y, draws.mean(1), sds)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help="each with train.csv and test.csv, the response last")
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--fit", default="", help="more flags for dhgp fit")
    args = parser.parse_args()
    print("table | varied | reported error | real spread | stacking: log density | log RMSE")
    for source in args.folders:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            lines = (source / "test.csv").read_text().splitlines()[: ROWS + 1]
            (folder / "test.csv").write_text("\n".join(lines))
            y = np.loadtxt(lines[1:], delimiter=",")[:, -1]
            table = source.resolve() / "train.csv"
            first = fit(folder, table, f"{args.fit} --seed 1", y)
            for varied in ["--seed", "--model-seed"]:
                others = (fit(folder, table, f"{args.fit} {varied} {seed}", y) for seed in range(2, args.seeds + 1))
                means, sds, figures = map(np.array, zip(first, *others, strict=True))
                spread = np.median(means.std(0, ddof=1) / sds.mean(0))
                reported, density, error = figures.mean(0)
                cells = [f"{reported:.2f}", f"{spread:.2f}", f"{density:+.3f}", f"{error:+.3f}"]
                print(" | ".join([source.name, varied, *cells]), flush=True)


if __name__ == "__main__":
    main()
