"""Messages, signals, threads and forks."""

import os
import re
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from conftest import TINY, command, script
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from dhgp import DHGPRegressor
from dhgp._messages import Listener, reworded

X = np.linspace(0, 1, 30)[:, None]
Y = np.sin(4 * X[:, 0]) + 0.1 * np.cos(997 * X[:, 0])
unix = pytest.mark.skipif(sys.platform == "win32", reason="Windows has neither these signals nor fork")


@pytest.mark.parametrize(
    "parameters, words",
    [
        ({"chains": 0}, "`chains` must be from 1"),
        ({"random_state": -1}, "`random_state`"),
        ({"n_jobs": 5000}, "`n_jobs` must be"),
        ({"effort": "fast"}, "'fast' for `effort`: expected quick or normal"),
        ({"plain": "no"}, "`plain` must be True or False"),
        ({"max_time": "soon"}, "`max_time`: expected a time"),
        ({"depth": (0, 2), "compress": True}, 'compress="yes" needs a single `depth`'),
        ({"ignore": "--z"}, '`ignore`: the table has no column "--z"'),
        ({"categorical": [7]}, "places from 0 to 0, not 7"),
    ],
)
def test_errors_name_parameters(parameters, words):
    with pytest.raises(ValueError, match=re.escape(words)):
        DHGPRegressor(**TINY | parameters).fit(X, Y)


def test_bad_values_are_named_with_their_place():
    with pytest.raises(ValueError, match='row 3, column "x0"'):
        DHGPRegressor(**TINY).fit(np.where(X[2] == X, np.inf, X), Y)
    with pytest.raises(ValueError, match="29 rows"):
        DHGPRegressor(**TINY).fit(X, Y[1:])
    with pytest.raises(ValueError, match="`level` must lie between"):
        DHGPRegressor(**TINY).fit(X, Y).predict_interval(X, 95)


def test_warnings_name_parameters_and_point_at_the_caller():
    with pytest.warns(ConvergenceWarning, match='effort="normal"') as caught:
        DHGPRegressor(**TINY).fit(X, Y)
    assert all(each.filename == __file__ and "--" not in str(each.message) for each in caught)
    assert reworded("Try --knots 64,128 or --depth 0..2, not --noise-column.") == (
        "Try knots=(64, 128) or depth=(0, 2), not `noise_column`."
    )


def test_a_bar_shows_on_request_and_in_a_notebook(capsys, monkeypatch):
    DHGPRegressor(**TINY).fit(X, Y)
    assert capsys.readouterr().err == ""
    monkeypatch.setitem(sys.modules, "ipykernel", sys)
    DHGPRegressor(**TINY).fit(X, Y)
    assert "%" in capsys.readouterr().err
    DHGPRegressor(**TINY, progress=False).fit(X, Y)
    assert capsys.readouterr().err == ""


@unix
def test_another_thread_runs_during_a_fit_and_its_ctrl_c_stops_it(monkeypatch):
    # A shell's background job starts with this signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    begun = threading.Event()
    monkeypatch.setattr(Listener, "progress", lambda *_: begun.set())
    threading.Thread(target=lambda: begun.wait() and os.kill(os.getpid(), signal.SIGINT), daemon=True).start()
    model = DHGPRegressor(**TINY | {"warmup": 1_000_000})
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, Y)
    with pytest.raises(NotFittedError):
        model.predict(X)
    assert model.set_params(warmup=10).fit(X, Y).score(X, Y) > 0.9


@unix
@pytest.mark.parametrize("device", ["auto", "gpu"])
def test_a_forked_process_predicts_and_fits(device):
    same = script(f"""
import multiprocessing, pickle, numpy as np, dhgp
X = np.linspace(0, 1, 30)[:, None]
y = np.sin(4 * X[:, 0]) + 0.1 * np.cos(997 * X[:, 0])
fit = lambda: dhgp.DHGPRegressor(**{TINY | {"device": device, "plain": True, "warmup": 4, "draws": 4}}).fit(X, y)
model = fit()
def work(_):
    copy = pickle.loads(pickle.dumps(model))
    return copy.predict(X).tolist(), fit().predict(X).tolist(), model.summary()["rows"]
expected = work(0)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.map(work, [0]) == [expected])
""")
    assert same == "True"


@unix
def test_the_command_has_its_statuses_and_stops_on_ctrl_c(tmp_path):
    assert "no-such.csv" in command("fit", "no-such.csv", "--out", tmp_path / "none", status=2)
    rows = "x,kind,y\n" + "".join(
        f"{x},{'ab'[row % 2]},{y}\n" for row, (x, y) in enumerate(zip(X[:, 0], Y, strict=True))
    )
    words = [sys.executable, "-m", "dhgp", "fit", "-", "--out", tmp_path / "run", "--warmup=1000000", "--device=cpu"]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as fit:
        fit.stdin.write(rows)
        fit.stdin.close()
        while fit.poll() is None and not (tmp_path / "run/checkpoint.bin").exists():
            threading.Event().wait(0.01)
        fit.send_signal(signal.SIGINT)
        assert "dhgp resume" in fit.stderr.read() and fit.wait() == 1
