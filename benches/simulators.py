"""dhgp on simulators: emulating, optimising beside BoTorch, learning, updating, and noticing that there is no noise."""

import argparse
import json
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import ard
import experiments
from problems import PROBLEMS, regimes
from program import Floats, columns, dhgp, write_table
from simulations import BATCH, SEARCHES, borehole, branin, hypercube, peak, piston

Function = Callable[[Floats], Floats]
TEST_ROWS = 2000
EMULATED: dict[str, tuple[Function, int]] = {
    "regimes": (lambda u: regimes(2 * u - 1), 1),
    "peak": (peak, 2),
}


def rmse(errors: Floats) -> float:
    return float(np.sqrt(np.mean(errors**2)))


def fit(folder: Path, x: Floats, y: Floats, flags: str) -> None:
    write_table(folder / "train.csv", x, y)
    dhgp(folder, f"fit train.csv --out run0 --overwrite --device cpu {flags}")


def predict(folder: Path, run: str, x: Floats) -> dict[str, Floats]:
    write_table(folder / "test.csv", x, x[:, 0])
    return columns(dhgp(folder, f"predict {run} test.csv"))


def loop(
    folder: Path, function: Function, x: Floats, runs: int, goal: str, flags: str, noise: str = "0"
) -> Iterator[tuple[str, Floats]]:
    """Each run's folder and its rows, from the first design `x` on."""
    fit(folder, x, function(x), f"--noise {noise} --effort quick --threads 1 {flags}")
    bounds = ",".join(f"x{j + 1}=0.0..1.0" for j in range(x.shape[1]))
    for step in range((runs - len(x)) // BATCH):
        yield f"run{step}", x
        found = columns(dhgp(folder, f"suggest run{step} --goal {goal} --count {BATCH} --bounds {bounds} --threads 1"))
        new = np.column_stack(list(found.values())[:-3])
        write_table(folder / "more.csv", new, function(new))
        dhgp(folder, f"update run{step} more.csv --out run{step + 1} --threads 1")
        x = np.vstack([x, new])
    yield f"run{step + 1}", x


def regret(seed: int, name: str, method: str, flags: str) -> float:
    search = SEARCHES[name]
    x = hypercube(search.first_runs, search.inputs, seed)
    if method == "dhgp":
        with tempfile.TemporaryDirectory() as folder:
            *_, (_, x) = loop(Path(folder), search.function, x, search.runs, "min", flags)
    elif method == "random":
        x = np.vstack([x, np.random.default_rng(seed).random((search.runs - len(x), search.inputs))])
    else:
        import botorch_peer

        while len(x) < search.runs:
            x = np.vstack([x, botorch_peer.batch(x, search.function(x), BATCH, seed, saas=method == "saas")])
    return float(search.function(x).min() - search.minimum)


def optimise(args: argparse.Namespace) -> None:
    print("| Function | Method | Median regret | Each seed's | Core-seconds for each |\n|---|---|---|---|---|")
    is_noisy = args.part == "noisy"
    for name in args.functions or ([*experiments.EXPERIMENTS, "reaction"] if is_noisy else SEARCHES):
        for method in ["dhgp"] if name == "reaction" else args.methods:
            began = time.perf_counter()
            with ProcessPoolExecutor(args.jobs) as pool:
                job = partial(experiments.regret if is_noisy else regret, name=name, method=method, flags=args.flags)
                found = list(pool.map(job, args.seeds))
            seconds = (time.perf_counter() - began) / np.ceil(len(found) / args.jobs)
            each = ", ".join(f"{value:.2g}" for value in found)
            print(f"| {name} | {method} | {np.median(found):.2g} | {each} | {seconds:.0f} |", flush=True)


def emulate(args: argparse.Namespace) -> None:
    print("| Function | Rows | Depth | RMSE | Exact GP's | Left out | Covered, % | Seconds |\n" + "|---" * 8 + "|")
    for function, inputs in (borehole, 8), (piston, 7):
        new = np.random.default_rng(99).random((TEST_ROWS, inputs))
        truth = function(new)
        for rows, seed in ((rows, seed) for rows in args.rows for seed in args.seeds):
            x = hypercube(rows, inputs, seed)
            with tempfile.TemporaryDirectory() as name:
                fit(Path(name), x, function(x), f"--noise 0 {args.flags}")
                found = predict(Path(name), "run0", new)
                summary = json.loads(dhgp(Path(name), "summary run0 --json"))
            covered = np.mean((found["lower"] <= truth) & (truth <= found["upper"]))
            errors = (
                rmse(found["mean"] - truth),
                rmse(ard.predict(x, function(x), new) - truth),
                summary["validation"]["rmse"],
            )
            cells = (
                function.__name__,
                rows,
                *summary["depth"],
                *(f"{each:.3g}" for each in errors),
                f"{100 * covered:.0f}",
            )
            print("|", " | ".join(map(str, cells)), f"| {summary['seconds']:.0f} |", flush=True)


def learning_curves(seed: int, name: str, rows: list[int], flags: str, sd: float) -> list[list[float]]:
    """The errors after so many runs: of a Latin hypercube, and of `learn` from eight runs of one."""
    function, inputs = EMULATED[name]
    new = hypercube(TEST_ROWS, inputs, 99)
    rng, noise = np.random.default_rng(seed), "constant" if sd else "0"
    with tempfile.TemporaryDirectory() as path:
        folder = Path(path)

        def observed(x: Floats) -> Floats:
            return function(x) + sd * rng.normal(size=len(x))

        def error(run: str) -> float:
            return rmse(predict(folder, run, new)["mean"] - function(new))

        def spread(x: Floats) -> float:
            fit(folder, x, observed(x), f"--noise {noise} --effort quick --threads 1 {flags}")
            return error("run0")

        first = [spread(hypercube(count, inputs, seed)) for count in rows]
        runs = loop(folder, observed, hypercube(8, inputs, seed), max(rows), "learn", flags, noise)
        return [first, [error(run) for run, x in runs if len(x) in rows]]


def learn(args: argparse.Namespace) -> None:
    print("| Function | Design |", " | ".join(map(str, args.rows)), "|\n" + "|---" * (len(args.rows) + 2) + "|")
    for name in args.functions or EMULATED:
        with ProcessPoolExecutor(args.jobs) as pool:
            job = partial(learning_curves, name=name, rows=args.rows, flags=args.flags, sd=args.noise)
            curves = np.median(list(pool.map(job, args.seeds)), axis=0)
        for design, errors in zip(["Latin hypercube", "learn"], curves, strict=True):
            print(f"| {name} | {design} |", " | ".join(f"{error:.2g}" for error in errors), "|", flush=True)


def update(args: argparse.Namespace) -> None:
    """Differences are root mean squares between predicted means, as a share of the predicted sd."""
    print(
        "| Table | Fit, s | Update and suggest, s | Update from fresh fits | Fresh fits from each other |\n"
        + "|---" * 5
        + "|"
    )
    cube = hypercube(100, 8, 0)
    tables = {name: PROBLEMS[name].draw(0, 100)[:3] for name in ("regimes", "friedman", "additive")}
    for name, (x, y, new) in (tables | {"borehole": (cube, borehole(cube), hypercube(500, 8, 1))}).items():
        with tempfile.TemporaryDirectory() as path:
            folder = Path(path)
            fresh, seconds = [], []
            for seed in args.seeds:
                began = time.perf_counter()
                fit(folder, x, y, f"--model-seed {seed} {args.flags}")
                seconds.append(time.perf_counter() - began)
                fresh.append(predict(folder, "run0", new))
            fit(folder, x[:-BATCH], y[:-BATCH], args.flags)
            write_table(folder / "more.csv", x[-BATCH:], y[-BATCH:])
            began = time.perf_counter()
            dhgp(folder, "update run0 more.csv --out run1")
            dhgp(folder, "suggest run1 --goal min")
            spent = time.perf_counter() - began
            updated = predict(folder, "run1", new)
        own = np.mean([rmse((updated["mean"] - each["mean"]) / each["sd"]) for each in fresh])
        theirs = np.mean([rmse((a["mean"] - b["mean"]) / b["sd"]) for a in fresh for b in fresh if a is not b])
        print(f"| {name} | {np.median(seconds):.1f} | {spent:.1f} | {own:.2f} | {theirs:.2f} |", flush=True)


def notice(args: argparse.Namespace) -> None:
    """The share of tables that `--noise auto` takes as free of noise."""
    print("| Function | Noise over sd of f |", " | ".join(f"{rows} rows" for rows in args.rows), "|")
    print("|---" * (len(args.rows) + 2) + "|")
    cases: list[tuple[str, Function, int]] = [
        ("branin", branin, 2),
        ("borehole", borehole, 8),
        ("a line", lambda u: u[:, 0], 4),
    ]
    for (name, function, inputs), noise in ((case, noise) for case in cases for noise in (0, 0.03, 0.3)):
        counts = []
        for rows in args.rows:
            counts.append(0)
            for seed in args.seeds:
                x = hypercube(rows, inputs, seed)
                y = function(x) + noise * function(x).std() * np.random.default_rng(seed + 99).normal(size=rows)
                with tempfile.TemporaryDirectory() as folder:
                    fit(Path(folder), x, y, f"--depth 0 --warmup 0 --draws 4 --chains 1 {args.flags}")
                    counts[-1] += json.loads(dhgp(Path(folder), "summary run0 --json"))["noise_free"]
        print(f"| {name} | {noise} |", " | ".join(f"{count}/{len(args.seeds)}" for count in counts), "|", flush=True)


def main() -> None:
    parts = {
        "emulate": (emulate, [40, 80, 160], 3),
        "optimise": (optimise, [], 5),
        "noisy": (optimise, [], 10),
        "learn": (learn, [24, 36, 48, 60, 80], 6),
        "update": (update, [], 3),
        "notice": (notice, [10, 20, 40, 100], 10),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--functions", nargs="+", choices=[*SEARCHES, *EMULATED, *experiments.EXPERIMENTS, "reaction"])
    parser.add_argument(
        "--methods", nargs="+", choices=["dhgp", "random", "botorch", "saas"], default=["dhgp", "random", "botorch"]
    )
    parser.add_argument("--rows", nargs="+", type=int)
    parser.add_argument("--seeds", nargs="+", type=int)
    parser.add_argument("--noise", type=float, default=0, help="its sd, for learn")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--flags", default="", help="for dhgp")
    args = parser.parse_args()
    run, rows, seeds = parts[args.part]
    args.rows, args.seeds = args.rows or rows, args.seeds or list(range(seeds))
    run(args)


if __name__ == "__main__":
    main()
