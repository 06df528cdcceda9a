"""Times every command and every Python method on a small, a long and a wide table, beside CatBoost.

A cell has processor seconds on one thread, and for a command its peak MiB. The long table has ten times the small one's
rows, and the wide one ten times its inputs. A fifth of the inputs are categories, and some have gaps.
"""

import argparse
import pickle
import re
import shlex
import subprocess
import sys
import tempfile
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import catboost
import numpy as np
import pandas as pd

import dhgp
from program import PROGRAM

LIKELIHOODS = ["gaussian", "student", "bernoulli", "poisson", "negative-binomial"]
# The multiples of the rows and of the inputs.
SHAPES = {"small": (1, 1), "long": (10, 1), "wide": (1, 10)}
INPUTS = 10
# A line that grows by more than this is marked.
GROWTH = 12
REPEATS = 200
# A process starts with the peak memory of its parent, so a small one stands between.
LAUNCHER = """import os, sys
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, used = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
sys.exit(status != 0)"""

# Seconds, and MiB if they are known.
Cost = tuple[float, ...]
Job = tuple[str, Callable[[], Cost]]


def table(rows: int, inputs: int, seed: int, part: int) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The inputs, and a response for each likelihood. The function follows from the seed alone."""
    of_function, rng = np.random.default_rng(seed), np.random.default_rng([seed, part])
    x = rng.uniform(-1, 1, (rows, inputs))
    levels = rng.integers(6, size=(rows, inputs // 5))
    hidden = np.sin(x[:, :4] @ of_function.normal(size=(4, 2)))
    f = hidden[:, 0] * (1 + hidden[:, 1]) + of_function.normal(scale=0.4, size=6)[levels[:, 0]]
    frame = pd.DataFrame(x.round(6), columns=[f"x{j}" for j in range(inputs)])
    for j, column in enumerate(levels.T):
        frame[f"x{inputs - 1 - j}"] = np.array(list("abcdef"))[column]
    if part == 0:
        frame["x1"] = frame["x1"].mask(rng.random(rows) < 0.1)
    return frame, {
        "gaussian": f + 0.2 * rng.standard_normal(rows),
        "student": f + 0.2 * rng.standard_t(4, rows),
        "bernoulli": (rng.logistic(size=rows) < 2 * f).astype(int),
        "poisson": rng.poisson(np.exp(1 + f)),
        "negative-binomial": rng.poisson(np.exp(2 + f) * rng.gamma(3, 1 / 3, rows)),
    }


def command(folder: Path, arguments: str) -> Cost:
    words = [sys.executable, "-S", "-c", LAUNCHER, PROGRAM, *shlex.split(arguments)]
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"dhgp {arguments} failed: {done.stderr}")
    return tuple(map(float, done.stdout.split()))


def timed(call: Callable[[], object], repeats: int = 1) -> Callable[[], Cost]:
    def cost() -> Cost:
        start = time.process_time()
        for _ in range(repeats):
            call()
        return ((time.process_time() - start) / repeats,)

    return cost


class Jobs:
    """Those of one table. A job may need the fit that comes before it."""

    def __init__(self, folder: Path, shape: tuple[int, int], args: argparse.Namespace) -> None:
        self.folder, self.effort = folder, args.effort
        self.x, self.y = table(shape[0] * args.rows, shape[1] * INPUTS, args.seed, 0)
        self.new, self.answers = table(shape[0] * args.new_rows, shape[1] * INPUTS, args.seed, 1)
        self.gaps = self.new.mask(np.random.default_rng(args.seed).random(self.new.shape) < 0.1)
        self.more = len(self.x) // 10

    def commands(self) -> Iterator[Job]:
        def job(name: str, arguments: str) -> Job:
            return name, lambda: command(self.folder, arguments)

        self.new.to_csv(self.folder / "new.csv", index=False)
        self.new.to_parquet(self.folder / "new.parquet")
        self.gaps.to_csv(self.folder / "gaps.csv", index=False)
        one, flags = "--threads 1 --device cpu", f"--effort {self.effort} --overwrite"
        for name in LIKELIHOODS[::-1]:
            self.x.assign(y=self.y[name]).to_csv(self.folder / "train.csv", index=False)
            test = self.new.assign(y=self.answers[name])
            test.to_csv(self.folder / "test.csv", index=False)
            yield job(f"fit, {name}", f"fit train.csv --likelihood {name} {flags} {one}")
            yield job(f"predict, {name}", f"predict run new.csv {one}")
            yield job(f"score, {name}", "score run test.csv --threads 1")
        test[: self.more].to_csv(self.folder / "more.csv", index=False)
        yield job("predict --mean-only", f"predict run new.csv --mean-only {one}")
        yield job("predict --mean-only, Parquet", f"predict run new.parquet --mean-only {one}")
        yield job("predict, a tenth gaps", f"predict run gaps.csv {one}")
        yield job("predict --draws-out", f"predict run new.csv --draws-out /dev/null --draws 16 {one}")
        yield job("predict --draws-of y", f"predict run new.csv --draws-out /dev/null --draws 16 --draws-of y {one}")
        yield job("predict --quantiles", f"predict run new.csv --quantiles 0.1,0.5,0.9 {one}")
        yield job("predict --gradients-out", f"predict run new.csv --gradients-out /dev/null {one}")
        self.new[: len(self.new) // 100].to_csv(self.folder / "few.csv", index=False)
        yield job("predict --explain-out, 1% of the rows", f"predict run few.csv --explain-out /dev/null {one}")
        yield job("suggest --subject-to", "suggest run --goal min --subject-to x0+x2<=0.5 --threads 1")
        yield job("suggest", "suggest run --goal min --threads 1")
        yield job("suggest --candidates", "suggest run --goal min --candidates new.csv --threads 1")
        yield job("summary", "summary run")
        yield job("report", "report run")
        yield job("export", "export run --out draws.zarr")
        yield job("export --with-rows", "export run --with-rows --train train.csv --out rows.zarr")
        yield job("fit --linear yes", f"fit train.csv --linear yes --time x0 --out line {flags} {one}")
        yield job("predict, linear part", f"predict line new.csv {one}")
        yield job("simulate --like", "simulate --like run")
        yield job("update", "update run more.csv --train train.csv --out later --threads 1")
        yield job("resume --draws", "resume run --draws 12 --threads 1")
        for seed in [1, 2]:
            posterior = f"--members 1 --depth 1 --local no --seed {seed} --out {seed}"
            yield job("fit --members 1", f"fit train.csv {posterior} {flags} {one}")
        yield job("predict --nodes-out", f"predict 1 new.csv --mean-only --nodes-out /dev/null {one}")
        yield job("compare", "compare 1 2")
        yield job("merge", "merge 1 2 --out merged")
        yield job("simulate", f"simulate --rows {len(self.new)} --inputs {self.x.shape[1]}")

    def methods(self) -> Iterator[Job]:
        x, y, new, row = self.x, self.y["gaussian"], self.new, self.new[:1]
        model = dhgp.DHGPRegressor(effort=self.effort, n_jobs=1, device="cpu", progress=False)
        classifier = dhgp.DHGPClassifier(effort=self.effort, n_jobs=1, device="cpu", progress=False)
        levels = iter(np.linspace(0.5, 0.99, REPEATS))
        more = new[: self.more], self.answers["gaussian"][: self.more]
        yield "Python fit", timed(lambda: model.fit(x, y))
        yield "Python predict", timed(lambda: model.predict(new))
        yield "Python predict, one row", timed(lambda: model.predict(row), REPEATS)
        yield "Python predict_interval", timed(lambda: model.predict_interval(new))
        yield "Python predict_interval, one row", timed(lambda: model.predict_interval(row, next(levels)), REPEATS)
        yield "Python predict_frame", timed(lambda: model.predict_frame(new))
        yield "Python score", timed(lambda: model.score(new, self.answers["gaussian"]))
        yield "Python sample_y", timed(lambda: model.sample_y(new, 16))
        yield "Python slopes", timed(lambda: model.slopes(new))
        yield "Python explain, 1% of the rows", timed(lambda: model.explain(new[: len(new) // 100]))
        yield "Python suggest", timed(lambda: model.suggest(candidates=new))
        yield "Python update", timed(lambda: model.update(*more, train=(x, y)))
        yield "Python summary, importance", timed(lambda: (model.summary(), model.importance()))
        yield "Python report", timed(model.report)
        yield "Python to_arviz", timed(model.to_arviz)
        yield "Python save", timed(lambda: model.save(self.folder / "saved"))
        yield "Python load", timed(lambda: dhgp.load(self.folder / "saved"))
        yield "Python pickle", timed(lambda: pickle.loads(pickle.dumps(model)))
        yield "Python fit, classes", timed(lambda: classifier.fit(x, self.y["bernoulli"]))
        yield "Python predict_proba", timed(lambda: classifier.predict_proba(new))
        yield "Python fit, four classes", timed(lambda: classifier.fit(x, np.minimum(self.y["poisson"], 3)))
        yield "Python predict_proba, four classes", timed(lambda: classifier.predict_proba(new))
        yield "Python fit, two responses", timed(lambda: model.fit(x, np.column_stack([y, self.y["student"]])))

    def peers(self) -> Iterator[Job]:
        words = list(self.x.select_dtypes(exclude="number"))
        options = {"cat_features": words, "thread_count": 1, "verbose": False, "allow_writing_files": False}
        model, classifier = catboost.CatBoostRegressor(**options), catboost.CatBoostClassifier(**options)
        row = self.new[:1]
        yield "CatBoost fit", timed(lambda: model.fit(self.x, self.y["gaussian"]))
        yield "CatBoost predict", timed(lambda: model.predict(self.new, thread_count=1))
        yield "CatBoost predict, one row", timed(lambda: model.predict(row, thread_count=1), REPEATS)
        yield "CatBoost fit, classes", timed(lambda: classifier.fit(self.x, self.y["bernoulli"]))
        yield "CatBoost predict_proba", timed(lambda: classifier.predict_proba(self.new, thread_count=1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the function and of the rows")
    parser.add_argument("--rows", type=int, default=500, help="that the small table trains on")
    parser.add_argument("--new-rows", type=int, default=10_000, help="that it predicts")
    parser.add_argument("--effort", default="quick")
    parser.add_argument("--only", default="", help="a regular expression for the jobs, with the fits that they need")
    args = parser.parse_args()
    warnings.simplefilter("ignore", dhgp.DHGPWarning)
    costs: dict[str, dict[str, Cost]] = defaultdict(dict)
    for name, shape in SHAPES.items():
        with tempfile.TemporaryDirectory() as folder:
            jobs = Jobs(Path(folder), shape, args)
            for some in [jobs.commands(), jobs.methods(), jobs.peers()]:
                for job, cost in some:
                    if re.search(args.only, job):
                        costs[job][name] = cost()
    print("| Job |", " | ".join(name.title() for name in SHAPES), "|")
    for job, own in costs.items():
        cells = [f"{cost[0]:.2g}" + "".join(f" ({peak:.0f})" for peak in cost[1:]) for cost in own.values()]
        growth = max(max(np.divide(cost, own["small"])) for cost in own.values())
        print(f"| {job} |", " | ".join(cells), "|", *([f"grows {growth:.0f} times"] if growth > GROWTH else []))


if __name__ == "__main__":
    main()
