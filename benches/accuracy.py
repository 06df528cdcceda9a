"""Fits problems with the defaults, and prints the error, the coverage and the time, beside two peers' errors."""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

import ard
from problems import FIT, PROBLEMS
from program import Floats, columns, dhgp, write_table
from unseen import UNSEEN

GENERATED = PROBLEMS | UNSEEN


def split(file: Path, seed: int) -> tuple[Floats, Floats, Floats, Floats]:
    """Nine tenths of a table of numbers whose response is last, and then the rest."""
    table = np.random.default_rng(seed).permutation(np.loadtxt(file))
    test, train = np.split(table, [len(table) // 10])
    return train[:, :-1], train[:, -1], test[:, :-1], test[:, -1]


def boosting(x: Floats, y: Floats, new: Floats) -> Floats:
    """Gradient-boosted trees, which stop when a tenth of the rows, held out, no longer gain."""
    trees = HistGradientBoostingRegressor(max_iter=2000, early_stopping=True, n_iter_no_change=50, random_state=0)
    return np.asarray(trees.fit(x, y).predict(new))


def measure(folder: Path, name: str, seed: int, peer: bool, flags: str) -> str:
    problem = GENERATED.get(name)
    x, y, new, observed = problem.draw(seed) if problem else split(Path(name), seed)
    truth = problem.function(new) if problem else observed
    write_table(folder / "train.csv", x, y)
    write_table(folder / "test.csv", new, observed)
    dhgp(folder, f"{FIT} --device cpu --seed 1 {flags}")
    got, summary = columns(dhgp(folder, "predict run test.csv")), json.loads(dhgp(folder, "summary run --json"))

    def error(mean: Floats, against: Floats) -> str:
        return f"{np.sqrt(np.mean((mean - against) ** 2)):.3g}"

    cells = [
        Path(name).stem,
        str(seed),
        error(got["mean"], truth),
        *(error(predict(x, y, new), truth) if peer else "" for predict in [ard.predict, boosting]),
        f"{np.mean((got['y_lower'] <= observed) & (observed <= got['y_upper'])):.3f}",
        f"{np.mean((got['lower'] <= truth) & (truth <= got['upper'])):.2f}" if problem else "",
        f"{summary['validation']['rmse']:.3g} and {error(got['mean'], observed)}",
        "yes" if summary["converged"] else f"R-hat {summary['predictions']['rhat_max']:.2f}",
        f"{summary['seconds']:.0f}",
        summary["flags"].split(" --prior")[0],
        " ".join(each["name"][1:] for each in summary["inputs"] if each["active"] > 0.5),
    ]
    return " | ".join(cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="+", help=f"of {', '.join(GENERATED)}; or files of numbers, response last")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="of the data")
    parser.add_argument("--peer", action="store_true", help="also fit an exact ARD GP and boosted trees")
    parser.add_argument("--plain", action="store_true", help="fit the paper's model alone")
    parser.add_argument("--members", default="auto", help="as in dhgp fit")
    args = parser.parse_args()
    flags = f"--members {args.members}" + (" --plain" if args.plain else "")
    print(
        "problem | seed | RMSE | ARD GP | boosting | y covered | f covered | y: left out and test | converged | s"
        " | model | active"
    )
    with tempfile.TemporaryDirectory() as folder:
        for name in args.problems:
            for seed in args.seeds:
                print(measure(Path(folder), name, seed, args.peer, flags), flush=True)


if __name__ == "__main__":
    main()
