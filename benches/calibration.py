"""Simulation-based calibration (Talts and others, 2018) of whole fits, with depth and widths sampled.

The function behind a data set from the prior is a draw from that data set's posterior. So its rank among the program's
draws is uniform, if they come from that posterior. Exits with 1 unless every quantity's ranks pass a χ² test.
"""

import argparse
import json
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from program import ROOT, Floats, columns, dhgp, read_draws

ROWS = 8
PRIOR = "--depth 0..2 --width 1..3 --tau 1 --knots all --noise auto"
RUN = "--plain --alpha 1 --scale none --chains 1 --warmup 100 --threads 1"
KEPT, THINNING = 39, 8
BINS = 10
# Over all quantities together.
FALSE_ALARM = 0.01


def quantities(f: Floats, noise_sd: float, widths: list[int], y: Floats) -> dict[str, float]:
    """The likelihood is among them because a sampler that ignored the data would pass on the others."""
    return {
        "f at the first row": f[0],
        "f at a middle row": f[ROWS // 2],
        "roughness of f": float(np.abs(np.diff(f)).sum().round(9)),
        "σ": noise_sd,
        "depth": len(widths),
        "first width": widths[0] if widths else 0,
        "hidden nodes": sum(widths),
        "log likelihood": float(-ROWS * np.log(noise_sd) - 0.5 * (((y - f) / noise_sd) ** 2).sum()),
    }


def ranks(seed: int, device: str) -> dict[str, int]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        dhgp(folder, f"simulate --rows {ROWS} --inputs 2 {PRIOR} --seed {seed} --out train.csv --truth truth.json")
        seeds = f"--seed {seed} --model-seed {seed}"
        dhgp(folder, f"fit train.csv {PRIOR} {RUN} --draws {KEPT * THINNING} {seeds} --device {device}")
        data, draws = columns((folder / "train.csv").read_text()), read_draws(folder / "run")
        (truth,) = json.loads((folder / "truth.json").read_text())
    # The first probes are the training rows, shuffled; the data are sorted by x1.
    order = np.argsort(draws.probe_rows[:ROWS, 0])
    true = quantities(np.array(truth["f"]), truth["noise_sd"], truth["widths"], data["y"])
    kept = range(THINNING - 1, KEPT * THINNING, THINNING)
    drawn = [quantities(draws.probes[at, order], draws.noise_sd[at], draws.widths[at], data["y"]) for at in kept]
    rng = np.random.default_rng(seed)
    return {
        name: sum(draw[name] < value for draw in drawn)
        + int(rng.integers(sum(draw[name] == value for draw in drawn) + 1))
        for name, value in true.items()
    }


def plot(histograms: dict[str, Floats], sets: int) -> None:
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    for index, (name, counts) in enumerate(histograms.items()):
        axes = figure.add_subplot(2, 4, index + 1, title=name, xticks=[], xlabel="rank")
        axes.axhspan(*stats.binom.interval(0.99, sets, 1 / BINS), color="#dddddd", zorder=0)
        axes.bar(range(BINS), counts, color="#0072b2")
    figure.savefig(ROOT / "docs" / "study" / "calibration.png", dpi=80, metadata={"Software": None})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=500, help="data sets to draw")
    parser.add_argument("--device", default="cpu", choices=["cpu", "gpu"])
    args = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        found = list(pool.map(partial(ranks, device=args.device), range(args.sets)))
    histograms = {
        name: np.bincount([one[name] * BINS // (KEPT + 1) for one in found], minlength=BINS).astype(float)
        for name in found[0]
    }
    chances = {name: float(stats.chisquare(counts).pvalue) for name, counts in histograms.items()}
    for name, counts in histograms.items():
        print(f"{name:20} p = {chances[name]:.3f}  {counts.astype(int)}")
    plot(histograms, args.sets)
    uniform = min(chances.values()) > FALSE_ALARM / len(chances)
    print(f"{args.sets} data sets: the ranks are {'' if uniform else 'NOT '}uniform")
    return int(not uniform)


if __name__ == "__main__":
    sys.exit(main())
