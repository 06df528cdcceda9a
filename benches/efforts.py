"""Plots error against time for the three efforts beside LightGBM and GPBoost, by geometric means over some tables."""

import argparse
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.stats import gmean

from tables import PEERS, with_dhgp, with_peer

EFFORTS = ["quick", "normal", "thorough"]
NAMES = {"lightgbm": "LightGBM", "vecchia": "GPBoost, Vecchia", "full-scale": "GPBoost, full-scale"}


def measure(folder: Path, method: str) -> tuple[float, float]:
    """The seconds to fit and to score, and the test RMSE."""
    train, test = (pd.read_csv(folder / f"{part}.csv") for part in ["train", "test"])
    target = train.columns[-1]
    start = time.monotonic()
    if method in PEERS:
        got = with_peer(PEERS[method], train, test, target)
    else:
        got = with_dhgp(f"--effort {method}", train, test, target)
    seconds = time.monotonic() - start
    print(f"{folder.name} | {method} | {seconds:.1f} | {got['rmse']:.4g}", flush=True)
    return seconds, got["rmse"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help="each with train.csv and test.csv, the response last")
    parser.add_argument("--out", type=Path, default=Path("efforts.svg"))
    args = parser.parse_args()
    print("table | method | seconds | RMSE")
    found = {method: np.array([measure(folder, method) for folder in args.folders]) for method in [*PEERS, *EFFORTS]}
    points = {method: gmean(each / [[1, error] for _, error in found["lightgbm"]]) for method, each in found.items()}
    plt.rcParams["svg.fonttype"] = "none"
    figure, axes = plt.subplots(figsize=(6.4, 3.4), layout="constrained")
    axes.plot(*np.transpose([points[effort] for effort in EFFORTS]), "o-")
    axes.plot(*np.transpose([points[peer] for peer in PEERS]), "s", color="grey")
    for method, point in points.items():
        print(f"geometric mean | {method} | {point[0]:.1f} | {point[1]:.3f} of LightGBM's")
        axes.annotate(NAMES.get(method, f"dhgp {method}"), point, (0, 7), textcoords="offset points", ha="center")
    axes.set(xscale="log", xlabel="seconds", ylabel="test RMSE over LightGBM's")
    axes.set_title(", ".join(folder.name for folder in args.folders), fontsize="medium")
    axes.margins(0.12)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(args.out, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
