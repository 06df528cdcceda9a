"""Times the local component as the rows grow: what it adds to a short fit of a rough function, and to `predict`."""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np

from program import dhgp, write_table

INPUTS = 9
TEST_ROWS = 1000
SHORT = "--depth 1 --width 2 --knots 16,16 --warmup 10 --draws 8 --chains 2 --device cpu --overwrite"


def seconds(folder: Path, arguments: str) -> float:
    start = time.monotonic()
    dhgp(folder, arguments)
    return time.monotonic() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[41_000, 410_000, 1_000_000])
    print("rows | seconds added to the fit | seconds to predict 1,000 rows | peak MiB")
    for rows in sorted(parser.parse_args().rows):
        rng = np.random.default_rng(0)
        x = rng.uniform(-1, 1, (rows + TEST_ROWS, INPUTS))
        y = np.sin(x @ rng.normal(0, 2, (INPUTS, 50))).sum(1) + 0.5 * rng.standard_normal(len(x))
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_table(folder / "train.csv", x[:rows], y[:rows])
            write_table(folder / "test.csv", x[rows:], y[rows:])
            without, with_local = (seconds(folder, f"fit train.csv {SHORT} --local {word}") for word in ["no", "yes"])
            predicting = seconds(folder, "predict run test.csv")
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024
        print(f"{rows} | {with_local - without:.1f} | {predicting:.1f} | {peak}", flush=True)


if __name__ == "__main__":
    main()
