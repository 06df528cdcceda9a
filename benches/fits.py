"""Whole fits on the CPU: how well the chains mix for their cost, and what a million rows take."""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import problems
from program import PROGRAM

MODELS = {"auto": "--draws 500", "wide": "--depth 1 --width 4 --knots 48,64 --draws 500"}
MILLION = "--depth 1 --width 4 --knots 48,96 --chains 4 --warmup 200 --draws 20"


def mixing(folder: Path, seeds: int) -> None:
    print("problem  model  seed  draws  seconds  RMSE    R-hat  ESS  ESS/gradient  ESS/core-second")
    for name, model, seed in itertools.product(["regimes", "compose"], MODELS, range(seeds)):
        summary, error = problems.fit(
            folder, f"{MODELS[model]} --seed {seed} --model-seed {seed} --threads 2", problems.write(folder, name)
        )
        ess, rhat = summary["predictions"]["ess_median"], summary["predictions"]["rhat_median"]
        print(
            f"{name}  {model:5}  {seed:4}  {summary['draws']:5}  {summary['seconds']:7.0f}  {error:.4f}  {rhat:.3f}"
            f" {ess:4.0f}  {ess / summary['gradients']:12.4f}  {ess / (2 * summary['seconds']):15.1f}",
            flush=True,
        )


def million(folder: Path) -> None:
    # A child's peak memory starts from its parent's, so this process stays small.
    with ProcessPoolExecutor(1) as writer:
        truth = writer.submit(problems.write, folder, "compose", 1_000_000).result()
    command = [PROGRAM, *f"{problems.FIT} --device cpu {MILLION}".split()]
    _, status, usage = os.wait4(subprocess.Popen(command, cwd=folder, stdout=sys.stderr).pid, 0)
    if status != 0:
        raise RuntimeError("the fit failed")
    (summary, error), peak = problems.judge(folder, truth), usage.ru_maxrss / 1024
    size = sum(file.stat().st_size for file in (folder / "run").iterdir()) / 1e6
    print(
        f"{MILLION}: {summary['seconds']:.0f} s, of which {summary['sampling_seconds']:.0f} for the draws;"
        f" RMSE {error:.4f}; {summary['acceptance']:.0%} accepted; a peak of {peak:.0f} MiB; a folder of {size:.2f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("which", choices=["mixing", "million"])
    parser.add_argument("--seeds", type=int, default=2, help="of the sampler, for mixing")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if args.which == "mixing":
            mixing(Path(folder), args.seeds)
        else:
            million(Path(folder))


if __name__ == "__main__":
    main()
