"""Whole fits on the CPU: how well the chains mix for their cost."""

import argparse
import itertools
import tempfile
from pathlib import Path

import problems

MODELS = {"auto": "--draws 500", "wide": "--depth 1 --width 4 --knots 48,64 --draws 500"}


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=2, help="of the sampler and of the search")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        mixing(Path(folder), args.seeds)


if __name__ == "__main__":
    main()
