"""The likelihoods on a composed function: how well each recovers it, and what an effective draw costs."""

import argparse
import json
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import expit

from program import Floats, columns, dhgp, write_table

INPUTS = 10
ACTIVE = {"x1", "x2", "x3"}
Rng = np.random.Generator


def composed(x: Floats) -> Floats:
    """Within ±1."""
    return np.asarray(np.sin(2.5 * (x[:, 0] * x[:, 1] + 0.6 * x[:, 2])))


@dataclass(frozen=True)
class Kind:
    likelihood: str
    mean: Callable[[Floats], Floats]
    """The expected response, from the composed function."""
    draw: Callable[[Rng, Floats], Floats]
    """Responses, from their means."""


def events(rng: Rng, mean: Floats) -> Floats:
    return (rng.random(len(mean)) < mean).astype(float)


def spoilt(rng: Rng, mean: Floats) -> Floats:
    return np.asarray(mean + np.where(rng.random(len(mean)) < 0.05, 3.0, 0.1) * rng.standard_normal(len(mean)))


KINDS = {
    "gaussian": Kind("gaussian", lambda f: f, lambda rng, mean: mean + 0.3 * rng.standard_normal(len(mean))),
    "student": Kind("student", lambda f: f, lambda rng, mean: mean + 0.25 * rng.standard_t(4, len(mean))),
    "yes-no": Kind("bernoulli", lambda f: expit(3 * f), events),
    "counts": Kind("poisson", lambda f: np.exp(1 + 1.5 * f), lambda rng, mean: rng.poisson(mean).astype(float)),
    "dispersed": Kind(
        "negative-binomial",
        lambda f: np.exp(1 + 1.5 * f),
        lambda rng, mean: rng.poisson(mean * rng.gamma(3, 1 / 3, len(mean))).astype(float),
    ),
    "separated": Kind("bernoulli", lambda f: (f > 0).astype(float), events),
    "rare": Kind("bernoulli", lambda f: expit(2 * f - 5.4), events),
    "outliers": Kind("student", lambda f: f, spoilt),
    "amounts": Kind(
        "gaussian", lambda f: np.exp(3 + 1.5 * f), lambda rng, mean: mean * rng.lognormal(-0.08, 0.4, len(mean))
    ),
    "uneven": Kind(
        "gaussian", lambda f: f, lambda rng, mean: mean + (0.35 + 0.3 * mean) * rng.standard_normal(len(mean))
    ),
}


def written(folder: Path, kind: Kind, rows: int, seed: int) -> Floats:
    """Writes train.csv and test.csv. Returns the latter's expected responses."""
    rng = np.random.default_rng(seed)
    for name, count in [("train", rows), ("test", 2000)]:
        x = rng.uniform(-1, 1, (count, INPUTS))
        mean = kind.mean(composed(x))
        write_table(folder / f"{name}.csv", x, kind.draw(rng, mean))
    return mean


def recovery(folder: Path, names: list[str], seeds: list[int], flags: str) -> None:
    print("kind | seed | chosen | seconds | converged | RMSE over the sd | covered | y covered | active as they are")
    for name, seed in ((name, seed) for name in names for seed in seeds):
        truth = written(folder, KINDS[name], 1500, seed)
        dhgp(folder, f"fit train.csv --overwrite --members 1 --device cpu {flags}")
        summary = json.loads(dhgp(folder, "summary run --json"))
        got = columns(dhgp(folder, "predict run test.csv"))
        chosen = (
            summary["likelihood"] + " log" * (summary["transform"] == "log") + " varying" * summary["varying_noise"]
        )
        active = {each["name"] for each in summary["inputs"] if each["active"] > 0.5}
        print(
            f"{name} | {seed} | {chosen} | {summary['seconds']:.0f} | {summary['converged']}"
            f" | {np.sqrt(np.mean((got['mean'] - truth) ** 2)) / truth.std():.3f}"
            f" | {np.mean((got['lower'] <= truth) & (truth <= got['upper'])):.3f}"
            f" | {json.loads(dhgp(folder, 'score run test.csv --json'))['coverage']:.3f} | {active == ACTIVE}",
            flush=True,
        )


def speed(folder: Path, names: list[str], rows: int, flags: str) -> None:
    print("kind | seconds | of them for draws | ESS | accepted | time for an effective draw, over the first's")
    costs = []
    for name in names:
        written(folder, KINDS[name], rows, 0)
        own = f"--likelihood {KINDS[name].likelihood} {flags}"
        dhgp(folder, f"fit train.csv --overwrite --members 1 --device cpu {own}")
        summary = json.loads(dhgp(folder, "summary run --json"))
        ess = summary["predictions"]["ess_median"]
        costs.append(summary["sampling_seconds"] / ess)
        print(
            f"{name} | {summary['seconds']:.0f} | {summary['sampling_seconds']:.0f} | {ess:.0f}"
            f" | {(summary['compression'] or {'acceptance': np.nan})['acceptance']:.2f} | {costs[-1] / costs[0]:.2f}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = parser.add_subparsers(dest="part", required=True)
    fits = parts.add_parser("recovery", help="fits of 1,500 rows")
    fits.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    fits.add_argument("--seeds", type=int, nargs="+", default=[0])
    fits.add_argument("--fit", default="", help="more flags for dhgp fit")
    timed = parts.add_parser("speed", help="one model under each likelihood")
    timed.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS)[:5])
    timed.add_argument("--rows", type=int, default=100_000)
    timed.add_argument("--fit", default="--depth 1 --width 1 --knots 48,40 --chains 2 --draws 200 --local no")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if args.part == "recovery":
            recovery(Path(folder), args.kinds, args.seeds, args.fit)
        else:
            speed(Path(folder), args.kinds, args.rows, args.fit)


if __name__ == "__main__":
    main()
