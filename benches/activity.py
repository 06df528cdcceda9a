"""Whether P(active) is calibrated where the inputs are correlated.

Each table's function is drawn from the prior that its fit has. So of the inputs with a P(active) near p, the share p
should be truly active. Exits with 1 if a bin is off by more than three binomial standard errors.
"""

import argparse
import json
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from scipy import stats

from program import Floats, columns, dhgp

ROWS, INPUTS, CORRELATION, NOISE = 30, 12, 0.9, 0.2
# The true index comes from so many exchanges of each row's input.
SWAPS = 3
THRESHOLD = 0.005
PRIOR = f"--depth 0 --tau 0.1 --noise {NOISE}"
RUN = "--plain --scale none --knots all --chains 2 --draws 300 --threads 1 --device cpu"
EDGES = [0, 0.1, 0.35, 0.65, 0.9, 1.001]


def write(path: Path, x: Floats, *more: str) -> None:
    np.savetxt(path, x, delimiter=",", header=",".join([*(f"x{j}" for j in range(INPUTS)), *more]), comments="")


def table(seed: int, flags: str) -> Floats:
    """For each input its P(active), and whether it is active."""
    rng = np.random.default_rng(seed)
    covariance = CORRELATION ** np.abs(np.subtract.outer(np.arange(INPUTS), np.arange(INPUTS)))
    x = 2 * stats.norm.cdf(rng.multivariate_normal(np.zeros(INPUTS), covariance, ROWS)) - 1
    swapped = np.tile(x, (INPUTS, SWAPS, 1))
    for j in range(INPUTS):
        swapped[j, :, j] = rng.choice(x[:, j], SWAPS * ROWS)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write(folder / "at.csv", np.vstack([x, *swapped]))
        f = columns(dhgp(folder, f"simulate --at at.csv --paths 1 {PRIOR} --seed {seed}"))["f1"]
        write(folder / "train.csv", np.column_stack([x, f[:ROWS] + NOISE * rng.standard_normal(ROWS)]), "y")
        dhgp(folder, f"fit train.csv {PRIOR} {RUN} --seed {seed} {flags}")
        found = [each["active"] for each in json.loads(dhgp(folder, "summary run --json"))["inputs"]]
    effects = 0.5 * ((f[ROWS:].reshape(INPUTS, SWAPS, ROWS) - f[:ROWS]) ** 2).mean(axis=(1, 2))
    return np.column_stack([found, effects > THRESHOLD * (f[:ROWS].var() + NOISE**2)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=200)
    parser.add_argument("--fit", default="", help="more flags for the fits, such as '--alpha 1'")
    args = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        found, true = np.vstack(list(pool.map(partial(table, flags=args.fit), range(args.tables)))).T
    print("| P(active) | Inputs | Its mean | Truly active |\n|---|---|---|---|")
    is_off = False
    for low, high in zip(EDGES, EDGES[1:], strict=False):
        own = (low <= found) & (found < high)
        mean, share = found[own].mean(), true[own].mean()
        print(f"| {low} to {min(high, 1)} | {own.sum()} | {mean:.2f} | {share:.2f} |")
        is_off |= abs(share - mean) > 3 * np.sqrt(mean * (1 - mean) / own.sum())
    sys.exit(int(is_off))


if __name__ == "__main__":
    main()
