"""Works out the answers in tests/fixtures/exact.json again, and exits with 1 if any differs beyond Monte Carlo error.

It samples paths from the prior and weighs them by the tempered likelihood: no knots, and no Markov chain.
"""

import argparse
import json
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from program import ROOT, Floats

FILE = ROOT / "tests" / "fixtures" / "exact.json"
BATCH = 50_000
BATCHES = 60
SD_FLOOR = 0.2
Case = dict[str, Any]
INVERSE_LINKS: dict[str, Any] = {"bernoulli": special.expit, "poisson": np.exp, "negative-binomial": np.exp}


def sizes(rng: np.random.Generator, span: str, count: int) -> NDArray[np.int64]:
    """Depths or widths from their prior."""
    low, high = map(int, span.split(".."))
    values = np.arange(low, high + 1)
    return rng.choice(values, count, p=0.5**values / np.sum(0.5**values))


def node(rng: np.random.Generator, case: Case, inputs: Floats) -> Floats:
    """One clipped path for each draw, at inputs[draw, point, coordinate]."""
    draws, points, d = inputs.shape
    if case["prior"] == "horseshoe":
        bandwidths = case["tau"] * np.abs(rng.standard_cauchy((draws, d)) * rng.standard_normal((draws, d)))
    else:
        bandwidths = rng.exponential(case["tau"], (draws, d))
    z = inputs * bandwidths[:, None, :]
    gram = np.exp(-((z[:, :, None, :] - z[:, None, :, :]) ** 2).sum(-1)) + 1e-10 * np.eye(points)
    return np.asarray(np.clip((np.linalg.cholesky(gram) @ rng.standard_normal((draws, points, 1)))[..., 0], -1, 1))


def paths(rng: np.random.Generator, case: Case, depth: int, draws: int) -> Floats:
    x = np.array(case["x"] + case["x_new"])
    inputs = np.broadcast_to(x, (draws, *x.shape))
    widest = int(case["width"].split("..")[1])
    for _ in range(depth):
        outputs = np.stack([node(rng, case, inputs) for _ in range(widest)], axis=-1)
        inputs = outputs * (np.arange(widest) < sizes(rng, case["width"], draws)[:, None])[:, None, :]
    return node(rng, case, inputs)


def log_likelihoods(case: Case, fitted: Floats, scale: Floats) -> Floats:
    """By draw and row. `scale` is σ, or the negative binomial's dispersion."""
    y, weights = np.array(case["y"]), np.array(case.get("weights", 1.0))
    size = 1 / (scale**2 + 1e-6)
    laws = {
        "gaussian": lambda: stats.norm.logpdf(y, fitted, scale / np.sqrt(weights)),
        "student": lambda: stats.t.logpdf(y, 4, fitted, scale / np.sqrt(weights)),
        "bernoulli": lambda: weights * stats.bernoulli.logpmf(y, special.expit(fitted)),
        "poisson": lambda: weights * stats.poisson.logpmf(y, np.exp(fitted)),
        "negative-binomial": lambda: weights * stats.nbinom.logpmf(y, size, size / (size + np.exp(fitted))),
    }
    return np.asarray(laws[case.get("likelihood", "gaussian")]())


def solve(case: Case) -> Case:
    rng, y = np.random.default_rng(0), np.array(case["y"])
    parts, depths = [], []
    for _ in range(BATCHES):
        for depth, draws in zip(*np.unique(sizes(rng, case["depth"], BATCH), return_counts=True), strict=True):
            parts.append(paths(rng, case, depth, draws))
            depths.append(np.full(draws, depth))
    (fitted, new), depth_of = np.split(np.concatenate(parts), [len(y)], axis=1), np.concatenate(depths)
    scale = np.abs(rng.standard_cauchy((len(new), 1))) if case["noise"] == "auto" else np.array(case["noise"])
    logs = case["alpha"] * log_likelihoods(case, fitted, scale).sum(1)
    new = INVERSE_LINKS.get(case.get("likelihood", ""), np.asarray)(new)
    weights = np.exp(logs - logs.max())
    weights /= weights.sum()
    mean = weights @ new
    return case | {
        "mean": mean.round(4).tolist(),
        "sd": np.sqrt(weights @ (new - mean) ** 2).round(4).tolist(),
        "depths": {str(depth): round(float(weights[depth_of == depth].sum()), 4) for depth in np.unique(depth_of)},
        "ess": int(1 / (weights @ weights)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the cases; all of them by default")
    parser.add_argument("--write", action="store_true", help="replace the answers in the file")
    args = parser.parse_args()
    cases, worst = json.loads(FILE.read_text()), 0.0
    for index, case in enumerate(cases):
        if args.names and case["name"] not in args.names:
            continue
        cases[index] = solved = solve(case)
        if "mean" in case:
            error = np.maximum(solved["sd"], SD_FLOOR) * np.sqrt(1 / case["ess"] + 1 / solved["ess"])
            score = max(np.max(np.abs(np.subtract(solved[key], case[key])) / error) for key in ["mean", "sd"])
            worst = max(worst, score)
            print(f"{case['name']}: off by {score:.1f} standard errors", flush=True)
    if args.write:
        FILE.write_text("[\n" + ",\n".join(map(json.dumps, cases)) + "\n]\n")
    sys.exit(int(worst > 4))


if __name__ == "__main__":
    main()
