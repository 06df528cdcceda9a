"""Runs dhgp beside JAX, for the speed of a gradient, and beside GPyTorch's deep GP, for the time to an accuracy.

Each program runs alone, in a process of its own, on all the cores or on the card.
"""

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import problems
from program import dhgp

CHAINS = 4


def peer(script: str, *arguments: object) -> dict[str, Any]:
    command = [sys.executable, "-B", str(Path(__file__).with_name(script)), *map(str, arguments)]
    return dict(json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout))


def gradients(folder: Path, rows: int, device: str, adapter: str) -> None:
    size = f"bench --n {rows} --d 20 --width 4 --knots 48,64 --chains {CHAINS}"
    dhgp(folder, f"{size} --write-problem problem.json")
    jax = peer("jax_density.py", folder / "problem.json", CHAINS, device)
    if not jax["gradient_error"] < 1e-5:
        raise RuntimeError(f"JAX's gradient differs from dhgp's by {jax['gradient_error']} of its length")
    best = max(jax["gradients_per_second"].values())
    print(f"Gradients a second at {rows} rows; the two gradients differ by {jax['gradient_error']:.0e}")
    for way, rate in jax["gradients_per_second"].items():
        print(f"{rate:8.1f}  JAX {jax['version']} in float64 on {jax['device']}, {way}")
    for flags in ["--threads 1", ""] if device == "cpu" else ["--arithmetic f32", "--arithmetic auto"]:
        (ours,) = json.loads(dhgp(folder, f"{size} --json --device {device} {adapter} {flags}"))
        for precision, speed in [("float32", ours["gradient"]), ("precise", ours["wide_gradient"])]:
            if speed:
                rate, name = CHAINS / speed["seconds"], f"{ours['name']} {flags}".strip()
                gain = f"{rate / best:.1f} times JAX, {speed['share']:.0%} of the ceiling"
                print(f"{rate:8.1f}  dhgp with {precision} gradients, {name}: {gain}", flush=True)


def accuracy(folder: Path, rows: int, seconds: float, device: str, adapter: str) -> None:
    truth = problems.write(folder, "compose", rows)
    print(f"Seconds and test RMSE on a composition of {rows} rows")
    for chains, warmup, draws in [(2, 100, 10), (2, 200, 20)]:
        flags = f"--depth 1 --width 4 --knots 48,64 --chains {chains} --warmup {warmup} --draws {draws}"
        summary, error = problems.fit(folder, f"{flags} {adapter}", truth, device)
        print(f"{summary['seconds']:8.0f}  {error:.4f}  dhgp {flags}", flush=True)
    theirs = peer("gpytorch_deep.py", folder, seconds, device)
    for share in [1 / 8, 1 / 4, 1 / 2, 1]:
        spent, error = next(point for point in theirs["errors"] if point[0] >= share * seconds)
        print(f"{spent:8.0f}  {error:.4f}  GPyTorch {theirs['version']} on {theirs['device']}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["jax", "gpytorch"])
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--seconds", type=float, default=120, help="that GPyTorch trains for")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu", help="gpu needs peers-gpu.txt")
    parser.add_argument("--adapter", help="dhgp's; the peers take the first card that they find")
    args = parser.parse_args()
    adapter = f"--adapter {shlex.quote(args.adapter)}" if args.adapter else ""
    with tempfile.TemporaryDirectory() as folder:
        if args.only != "gpytorch":
            gradients(Path(folder), args.rows, args.device, adapter)
        if args.only != "jax":
            accuracy(Path(folder), args.rows, args.seconds, args.device, adapter)


if __name__ == "__main__":
    main()
