"""Takes out one heuristic at a time, and prints what changes over several problems and seeds.

Each cell is the mean change from the same fit with the defaults, and its standard error. src/options/tuning.rs
describes the parameters.
"""

import argparse
import itertools
import json
import math
import os
import re
import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import problems
from program import dhgp

NEVER = 10**9
Figures = dict[str, float]
Variants = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Part:
    tables: dict[str, int]
    """Problems, with their rows."""
    flags: str
    variants: Variants
    figures: list[str]
    same_model: bool = False
    """Whether the variants take the default fit's model and starts."""


SMALL = {"regimes": 200, "additive": 500, "compose": 700, "schaffer": 500}
SHORT = "--knots 32,48 --warmup 150 --draws 100"
MIXING = ["log RMSE", "log ESS/gradient", "log(R-hat - 1)", "divergent %"]
LEVEL: Variants = {
    "level shifts": {"moves": {"level_shift": False}},
    "mass on the level": {"adapt": {"level_mass": 0}},
    "gradient covariance": {"adapt": {"gradient_share": 0}},
}
RESTARTS: Variants = {
    "batch means for stuck chains": {"adapt": {"min_batches": NEVER}},
    "first restart": {"schedule": {"first_restart": -1}},
}
SEARCH: Variants = {
    "desaturation": {"search": {"desaturate_nats": -NEVER}},
    "sites for clipped nodes": {"adapt": {"clipped_share": 2}},
    "pruning": {"search": {"prune_nats": -NEVER}},
    "backward elimination": {"search": {"min_width": NEVER}},
}
PARTS = {
    "sampler": Part(SMALL, SHORT, LEVEL, MIXING, same_model=True),
    # A short warm-up has too few iterations to compare chains by batch means.
    "restarts": Part(SMALL, "--knots 32,48 --warmup 250 --draws 100", RESTARTS, MIXING, same_model=True),
    "search": Part(SMALL, SHORT, SEARCH, [*MIXING[:3], "width"]),
    "large": Part({"compose": 5000, "additive": 5000}, f"{SHORT} --chains 2", LEVEL, MIXING, same_model=True),
    "evidence": Part(
        {"regimes": 200, "additive": 300},
        "--depth 0..2 --width 2 --knots 16,24 --chains 2 --warmup 75 --draws 20",
        {"Gaussian reference": {"evidence": {"reference": False}}},
        ["log gap of the bounds", "error of the depths"],
        same_model=True,
    ),
    "nystrom": Part(
        {"schaffer": 500, "gfunction": 500, "regimes": 200},
        "--depth 1 --width 2 --knots 12,16 --chains 2 --warmup 50 --draws 30",
        {"cap on the Nyström variance": {"cap_nystrom_variance": False}},
        ["left-out log density", "left-out coverage %"],
        same_model=True,
    ),
    "shortlist": Part(
        {"sparse": 300, "sparse-wide": 300},
        "--knots 32,48 --chains 2 --warmup 75 --draws 20",
        {"shortlist and its pilot": {"search": {"runners_up": NEVER}}},
        ["log RMSE", "log seconds"],
    ),
}


def figures(summary: dict[str, Any], error: float) -> Figures:
    mixing, flags = summary["predictions"], summary["flags"].split()
    gaps = [abs(each["bracket"][1] - each["bracket"][0]) for each in summary["depth_evidence"].values()]
    return {
        "log RMSE": math.log(error),
        "log ESS/gradient": math.log(mixing["ess_median"] / summary["gradients"]),
        "log(R-hat - 1)": math.log(max(mixing["rhat_max"] - 1, 1e-3)),
        "divergent %": 100 * summary["divergences"] / (summary["chains"] * summary["draws"]),
        "width": int(flags[flags.index("--width") + 1]) if "--width" in flags else 0,
        "log gap of the bounds": math.log(max([1, *gaps])),
        "error of the depths": max(summary["depth_error"].values()),
        "left-out log density": summary["validation"]["log_density"],
        "left-out coverage %": 100 * summary["validation"]["coverage"],
        "log seconds": math.log(summary["seconds"]),
    }


def measure(part: Part, name: str, seed: int, threads: int) -> dict[str, Figures]:
    """The figures of the default fit and of each variant. The seed is that of the data, the search and the chains."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        truth = problems.write(folder, name, part.tables[name], seed)
        flags = f"{part.flags} --plain --seed {seed} --model-seed {seed} --threads {threads}"
        found = {"default": figures(*problems.fit(folder, flags, truth))}
        if part.same_model:
            (folder / "run").rename(folder / "model")
            length = " ".join(re.findall(r"--(?:chains|warmup|draws) \d+", part.flags))
            flags = f"--like model {length} --seed {seed} --threads {threads}"
        for variant, tuning in part.variants.items():
            dhgp(folder, f"{problems.FIT} --members 1 --device cpu {flags} --tuning '{json.dumps(tuning)}'")
            found[variant] = figures(*problems.judge(folder, truth))
    print(json.dumps({"problem": name, "seed": seed, "figures": found}), file=sys.stderr)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    cores = os.cpu_count() or 1
    for part in (PARTS[name] for name in args.parts):
        # A part that is timed runs one fit at a time.
        workers = 1 if any("seconds" in figure for figure in part.figures) else cores
        with ThreadPoolExecutor(workers) as pool:
            cases = itertools.product(range(args.seeds), part.tables)
            jobs = [pool.submit(measure, part, name, seed, cores // workers) for seed, name in cases]
            results = [job.result() for job in jobs]
        print(" | ".join([f"without, in {len(results)} fits", *part.figures]))
        for variant in part.variants:
            changes = [[each[variant][key] - each["default"][key] for each in results] for key in part.figures]
            cells = [f"{statistics.mean(c):+.2f} ± {statistics.stdev(c) / math.sqrt(len(c)):.2f}" for c in changes]
            print(" | ".join([variant, *cells]), flush=True)


if __name__ == "__main__":
    main()
