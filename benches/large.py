"""Fits of large tables on the CPU: what they take, and what compression gains."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import problems
from program import PROGRAM, Floats, columns, dhgp


def written(folder: Path, name: str, rows: int) -> Floats:
    # A child's peak memory starts from its parent's, so this process stays small.
    with ProcessPoolExecutor(1) as writer:
        return writer.submit(problems.write, folder, name, rows).result()


def fitted(folder: Path, flags: str, out: str = "run") -> tuple[Any, dict[str, Floats], float]:
    """The summary, the predictions of the test rows, and the fit's peak MiB."""
    command = [PROGRAM, *f"fit train.csv --out {out} --overwrite --device cpu {flags}".split()]
    _, status, usage = os.wait4(subprocess.Popen(command, cwd=folder, stdout=sys.stderr).pid, 0)
    if status != 0:
        raise RuntimeError("the fit failed")
    summary = json.loads(dhgp(folder, f"summary {out} --json"))
    return summary, columns(dhgp(folder, f"predict {out} test.csv")), usage.ru_maxrss / 1024


def rms(values: Floats) -> float:
    return float(np.sqrt(np.mean(values**2)))


def fits(folder: Path, counts: list[int], flags: str) -> None:
    print("rows | seconds | of them for draws | draws | converged | ESS | peak MiB | RMSE | 95% of f covered")
    for rows in counts:
        truth = written(folder, "compose", rows)
        summary, got, peak = fitted(folder, flags)
        covered = np.mean((got["lower"] <= truth) & (truth <= got["upper"]))
        print(
            f"{rows} | {summary['seconds']:.0f} | {summary['sampling_seconds']:.0f} | {summary['draws']}"
            f" | {summary['converged']} | {summary['predictions']['ess_median']:.0f} | {peak:.0f}"
            f" | {rms(got['mean'] - truth):.5f} | {covered:.3f}",
            flush=True,
        )


def gain(folder: Path, names: list[str], rows: int, draws: list[int], model: str) -> None:
    print("problem | ESS and seconds with | without | ratio | gap of the means over its error | ratio of the widths")
    for name in names:
        written(folder, name, rows)
        fitted(folder, f"--compress yes {model} --local no --chains 2 --draws {draws[0]}", "yes")
        fitted(folder, f"--compress no --like yes --seed 1 --chains 2 --draws {draws[1]}", "no")
        cells, rates, errors, means, widths = [name], [], [], [], []
        for run in ["yes", "no"]:
            summary = json.loads(dhgp(folder, f"summary {run} --json"))
            got = columns(dhgp(folder, f"predict {run} test.csv --all-draws"))
            ess, seconds = summary["predictions"]["ess_median"], summary["sampling_seconds"]
            cells.append(f"{ess:.0f} in {seconds:.0f}")
            rates.append(ess / seconds)
            errors.append(got["sd"] / np.sqrt(ess))
            means.append(got["mean"])
            widths.append(np.mean(got["upper"] - got["lower"]))
        gap = rms((means[0] - means[1]) / np.hypot(*errors))
        print(*cells, f"{rates[0] / rates[1]:.1f}", f"{gap:.2f}", f"{widths[0] / widths[1]:.3f}", sep=" | ", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = parser.add_subparsers(dest="part", required=True)
    whole = parts.add_parser("fits", help="whole fits of compose")
    whole.add_argument("--rows", type=int, nargs="+", default=[1_000_000])
    whole.add_argument("--fit", default="", help="more flags for dhgp fit")
    both = parts.add_parser("gain", help="one model with and without compression")
    both.add_argument("--problems", nargs="+", choices=problems.PROBLEMS, default=["compose", "additive"])
    both.add_argument("--rows", type=int, default=300_000)
    both.add_argument("--draws", type=int, nargs=2, default=[200, 40], help="with and without")
    both.add_argument("--model", default="--depth 1 --width 2 --knots 64,96", help="flags for dhgp fit")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if args.part == "fits":
            fits(Path(folder), args.rows, args.fit)
        else:
            gain(Path(folder), args.problems, args.rows, args.draws, args.model)


if __name__ == "__main__":
    main()
