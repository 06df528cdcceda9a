"""Times what a user waits for: a fit under a short time limit, and `predict`."""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

import problems
from program import PROGRAM, columns, dhgp, write_table

LIMITED = [(300_000, 8), (150, 8000)]
PREDICTED = {"regimes": 13, "compose": 1000}
CHECKED_ROWS = 4096


def seconds(folder: Path, program: str, arguments: str) -> float:
    start = time.monotonic()
    subprocess.run([program, *arguments.split()], cwd=folder, capture_output=True, check=True)
    return time.monotonic() - start


def limits(folder: Path, limit: str) -> None:
    print("rows | inputs | seconds | sampled rows | RMSE of f | 95% of y covered")
    for rows, inputs in LIMITED:
        rng = np.random.default_rng(0)
        x = rng.uniform(-1, 1, (rows + 500, inputs))
        f = np.sin(2 * (x[:, 0] + x[:, 1] ** 2)) + x[:, 2]
        y = f + 0.1 * rng.standard_normal(len(f))
        write_table(folder / "train.csv", x[:rows], y[:rows])
        write_table(folder / "test.csv", x[rows:], y[rows:])
        taken = seconds(folder, PROGRAM, f"fit train.csv --max-time {limit} --overwrite")
        sampled = json.loads(dhgp(folder, "summary run --json"))["sampled_rows"]
        got = columns(dhgp(folder, "predict run test.csv"))
        error = np.sqrt(np.mean((got["mean"] - f[rows:]) ** 2))
        covered = np.mean((got["y_lower"] < y[rows:]) & (y[rows:] < got["y_upper"]))
        print(f"{rows} | {inputs} | {taken:.1f} | {sampled} | {error:.3f} | {covered:.3f}", flush=True)


def predictions(folder: Path, names: list[str], counts: list[int], other: str | None) -> None:
    """`other` makes the run, so that both programs can open it."""
    print("problem | training rows | draws | new rows | seconds | the other's | gap of mean | gap of y_sd")
    print("A gap is to all the draws, over their y_sd: its root mean square, and its largest.")
    for name in names:
        rows = PREDICTED[name]
        problems.write(folder, name, rows)
        seconds(folder, other or PROGRAM, problems.FIT)
        summary = json.loads(dhgp(folder, "summary run --json"))
        inputs = len((folder / "train.csv").read_text().partition("\n")[0].split(",")) - 1
        for count in counts:
            x = np.random.default_rng(0).uniform(-1, 1, (count, inputs))
            write_table(folder / "new.csv", x, np.zeros(count))
            write_table(folder / "few.csv", x[:CHECKED_ROWS], np.zeros(count)[:CHECKED_ROWS])
            times = [f"{seconds(folder, each, 'predict run new.csv'):.2f}" if each else "" for each in [PROGRAM, other]]
            usual, whole = (columns(dhgp(folder, f"predict run few.csv {flag}")) for flag in ["", "--all-draws"])
            gaps = [np.abs(usual[column] - whole[column]) / whole["y_sd"] for column in ["mean", "y_sd"]]
            sizes = [f"{np.sqrt(np.mean(gap**2)):.3f}, {gap.max():.3f}" for gap in gaps]
            cells = [name, str(rows), str(summary["chains"] * summary["draws"]), str(count), *times, *sizes]
            print(" | ".join(cells), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("which", choices=["limit", "predict"])
    parser.add_argument("--max-time", default="10s")
    parser.add_argument("--problems", nargs="+", choices=PREDICTED, default=list(PREDICTED), help="to predict from")
    parser.add_argument("--rows", type=int, nargs="+", default=[1, 4096, 1_000_000], help="to predict")
    parser.add_argument("--beside", help="the absolute path of an earlier dhgp, to time its predict too")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if args.which == "limit":
            limits(Path(folder), args.max_time)
        else:
            predictions(Path(folder), args.problems, args.rows, args.beside)


if __name__ == "__main__":
    main()
