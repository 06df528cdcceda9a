"""Fits a large quiet table, and holds trajectories with the shaders' split floats against those with float64."""

import argparse
import dataclasses
import os
import subprocess
import sys
from pathlib import Path

import problems
from program import ROOT, dhgp, write_table

PROBLEM = dataclasses.replace(problems.PROBLEMS["compose-20k"], noise_sd=0.015)
TEST = "trajectories_without_float64_end_as_those_with_it"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=ROOT / "target" / "trajectories", help="keeps the fit")
    folder = parser.parse_args().folder.resolve()
    if not (folder / "run" / "run.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        write_table(folder / "train.csv", *PROBLEM.draw(0)[:2])
        print(dhgp(folder, f"{problems.FIT} --device cpu --draws 8"), flush=True)
    command = [str(ROOT / "scripts" / "test"), "--lib", TEST, "--", "--ignored", "--nocapture"]
    sys.exit(subprocess.run(command, env={**os.environ, "DHGP_RUN": str(folder / "run")}, check=False).returncode)


if __name__ == "__main__":
    main()
