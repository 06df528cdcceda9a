"""Sequential design."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import TINY

from dhgp import DHGPClassifier, DHGPRegressor


def cost(X):
    return (X["x"] - 1.3) ** 2 + (X["n"] - 4) ** 2 / 10 + (X["kind"] == "b")


def test_a_loop_finds_a_minimum_beyond_the_first_rows():
    X = pd.DataFrame({"x": np.linspace(0.05, 0.95, 8), "n": [1, 7, 3, 6, 2, 5, 0, 7], "kind": list("abbaabab")})
    first = model = DHGPRegressor(effort="quick", noise=0, depth=0).fit(X, cost(X))
    for _ in range(4):
        rows = model.suggest("min", 3, bounds={"x": (0, 2), "kind": ["a", "b"]})
        assert list(rows) == ["x", "n", "kind", "acquisition", "mean", "sd"] and (rows["n"] % 1 == 0).all()
        model = model.update(rows, cost(rows))
        X = pd.concat([X, rows[X.columns]])
    assert cost(X).min() < 0.01 and not X.duplicated().any()
    assert (first.summary()["rows"], model.summary()["rows"]) == (8, 20)


def test_candidates_keep_their_index_and_pending_ones_are_passed_over(raw, model):
    candidates = raw[0].set_axis(range(1000, 1160))
    best = model.suggest("max", 2, candidates=candidates)
    assert (best["soil"] == "loam").all() and best["dose"].equals(candidates.loc[best.index, "dose"])
    assert best.index[0] not in model.suggest("max", 2, candidates=candidates, pending=best[:1]).index
    dated = model.suggest("learn", bounds={"day": (pd.Timestamp("2024-03-01"), "2024-03-09"), "watered": True})
    assert dated["day"][0].month == 3 and dated["watered"][0]
    with pytest.raises(ValueError, match='`bounds`: no input is called "z"'):
        model.suggest(bounds={"z": (0, 1)})


def test_a_large_fit_is_updated_with_its_own_rows():
    X = np.random.default_rng(0).random((2100, 1))
    y = np.where(X[:, 0] + 0.2 * np.sin(997 * X[:, 0]) > 0.5, "yes", "no")
    model = DHGPClassifier(**TINY).fit(X[:2050], y[:2050])
    with pytest.raises(ValueError, match="pass them with `train`"):
        model.update(X[2050:], y[2050:])
    updated = model.update(X[2050:], y[2050:], train=(X[:2050], y[:2050]))
    assert updated.summary()["rows"] == 2100 and updated.predict([[0.1], [0.9]]).tolist() == ["no", "yes"]


@pytest.mark.skipif(sys.platform == "win32", reason="the example is a shell script")
def test_the_example_finds_the_cheapest_can(tmp_path):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    example = Path(__file__).parents[2] / "examples/optimise.sh"
    done = subprocess.run([example], cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    *_, ribs, metal, found = done.stdout.strip().split(",")
    # The least cost is 257.6, and the first designs' is 322.
    assert (ribs, metal) == ("3", "aluminium") and float(found) < 1.02 * 257.6
