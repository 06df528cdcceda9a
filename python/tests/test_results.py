"""What comes out, and the way to and from the command line."""

import html
import io
import json
import runpy
from pathlib import Path

import arviz
import numpy as np
import pandas as pd
import pytest
from conftest import TINY, TINY_FLAGS, command

import dhgp
from dhgp import DHGPClassifier, DHGPRegressor

ROOT = Path(__file__).parents[2]


def predictions(run, rows):
    return pd.read_csv(io.StringIO(command("predict", run, rows)))


@pytest.mark.parametrize("kind", [DHGPRegressor, DHGPClassifier])
def test_the_command_line_gives_the_same_and_runs_go_both_ways(raw, tmp_path, kind):
    X, y = raw
    y = y if kind is DHGPRegressor else (y > y.median()).map({True: "yes", False: "no"})
    table = tmp_path / "table.csv"
    X.join(y).to_csv(table, index=False)
    command("fit", table, "--out", tmp_path / "theirs", "--seed", 3, *TINY_FLAGS)
    fitted = kind(**TINY, random_state=3).fit(X, y)
    fitted.save(tmp_path / "ours")
    expected = predictions(tmp_path / "theirs", table)
    assert predictions(tmp_path / "ours", table).equals(expected)
    pd.testing.assert_frame_equal(fitted.predict_frame(X), expected, rtol=1e-9)
    loaded = dhgp.load(tmp_path / "theirs")
    assert type(loaded) is kind and np.array_equal(loaded.predict(X), fitted.predict(X))

    command("resume", tmp_path / "ours", "--draws", 12, "--train", table)
    assert dhgp.load(tmp_path / "ours").summary()["draws"] == 12
    with pytest.raises(ValueError, match="pass overwrite=True"):
        fitted.save(tmp_path / "ours")


def test_a_saved_fit_of_an_array_takes_the_same_array(tmp_path):
    X = np.column_stack([np.full(30, np.nan), np.linspace(0, 1, 30)])
    fitted = DHGPRegressor(**TINY).fit(X, X[:, 1] ** 2, sample_weight=np.arange(1, 31))
    fitted.save(tmp_path / "run")
    assert np.array_equal(dhgp.load(tmp_path / "run").predict(X), fitted.predict(X))


def test_a_run_of_the_first_format_opens():
    folder = ROOT / "tests/fixtures/format-1"
    found = dhgp.load(folder / "run").predict_frame(pd.read_csv(folder / "new.csv"))
    pd.testing.assert_frame_equal(found, predictions(folder / "run", folder / "new.csv"), rtol=1e-9)
    with pytest.raises(FileNotFoundError, match="not a run folder"):
        dhgp.load(folder / "nothing")


def test_intervals_draws_and_slopes_describe_the_truth(raw, model):
    X, y = raw
    low, high = model.predict_interval(X, 0.9).T
    assert 0.83 < np.mean((low < y) & (y < high)) < 0.99
    assert np.all(np.ptp(model.predict_interval(X, 0.9, of="f"), axis=1) < high - low)
    mean, sd = model.predict(X, return_std=True)
    draws = model.sample_y(X, 60)
    assert np.all(np.abs(draws.mean(axis=1) - mean) < sd) and 0.8 < np.median(draws.std(axis=1) / sd) < 1.25
    assert np.allclose(model.sample_y(X[:2], 60), draws[:2]) and np.all(np.abs(model.sample_y(X)[:, 0] - mean) < 6 * sd)
    assert not np.array_equal(model.sample_y(X, 2, random_state=0), model.sample_y(X, 2, random_state=1))
    slopes, sds = model.slopes(X, return_std=True)
    assert list(slopes) == ["dose", "idle", "day"]
    assert np.mean(np.abs(slopes["dose"] - 3 * np.cos(X["dose"])) < 3 * sds["dose"]) > 0.9


def test_importance_summary_and_report(model, tmp_path):
    importance = model.importance()
    assert list(importance.index[:2]) == ["dose", "soil"] and importance.loc["idle", "active"] < 0.1
    model.save(tmp_path / "run")
    assert model.summary().keys() == json.loads(command("summary", tmp_path / "run", "--json")).keys()
    assert "yield from 5 inputs" in str(model.summary()) and "--" not in str(model.summary())
    report = model.report(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text(encoding="utf-8") == report.html and "<svg" in report.html
    assert html.escape(report.html) in report._repr_html_()


def test_the_draws_in_memory_are_those_of_the_export(model, tmp_path):
    model.save(tmp_path / "run")
    command("export", tmp_path / "run", "--out", tmp_path / "draws.csv")
    exported = pd.read_csv(tmp_path / "draws.csv").sort_values([".chain", ".iteration"])
    draws = model.to_arviz()
    assert np.allclose(draws.posterior["noise_sd"].values.ravel(), exported["noise_sd"])
    assert np.allclose(draws.posterior["importance"].sel(input="soil").values.ravel(), exported["importance[soil]"])
    assert draws.sample_stats["diverging"].dtype == bool
    assert arviz.summary(draws, var_names=["noise_sd"])["ess_bulk"].astype(float).item() > 1


def test_the_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples/deliveries.py"), run_name="__main__")
    assert "within their 90% intervals" in capsys.readouterr().out and (tmp_path / "report.html").exists()


def test_more_joint_draws_than_the_fit_kept(raw, model):
    X = raw[0][1:4]
    mean, sd = model.predict(X, return_std=True)
    count = 3 * model.summary()["chains"] * model.summary()["draws"] + 1
    for draws in (model.sample_y(X, count), model.sample_y(X, count, random_state=0)):
        assert draws.shape == (3, count) and np.all(np.abs(draws.mean(axis=1) - mean) < 0.5 * sd)


def test_a_report_replaces_only_its_own_page(model, tmp_path, caplog):
    path = tmp_path / "report.html"
    model.report(path)
    model.report(path)
    assert "training rows" in caplog.text
    path.write_text("x,y\n1,2\n")
    with pytest.raises(ValueError, match="would overwrite"):
        model.report(path)
    assert path.read_text() == "x,y\n1,2\n"


def test_hidden_nodes_and_comparisons():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(-1, 1, (150, 3)), columns=list("abc"), index=range(5, 155))
    y = np.sin(4 * (X.a + X.b)) + rng.normal(0, 0.05, 150)
    short = {"plain": True, "warmup": 80, "draws": 40, "chains": 2, "device": "cpu"}
    deep = DHGPRegressor(depth=1, width=1, knots=16, **short).fit(X, y)
    mean, sd = deep.hidden(X, return_std=True)
    assert list(mean) == ["h1.1"] and mean["h1.1"].corr(X.a + X.b) > 0.98
    # A lone row in a corner may lie on either side of a wave, so only the usual row is sure.
    assert 0 < sd["h1.1"].median() < 0.2
    shallow = DHGPRegressor(depth=0, knots=8, **short).fit(X, y)
    with pytest.raises(ValueError, match="no hidden node"):
        shallow.hidden(X)
    assert list(dhgp.compare({"shallow": shallow, "deep": deep}).index) == ["deep", "shallow"]

    draws = {"deep": deep.to_arviz(), "shallow": shallow.to_arviz(train=(X, y))}
    assert np.array_equal(draws["deep"].observed_data["y"], y) and "observed_data" not in deep.to_arviz(False).groups()
    loo = arviz.loo(draws["deep"])
    assert abs(loo.elpd_loo - 150 * deep.summary()["validation"]["log_density"]) < loo.se
    assert arviz.compare(draws).index[0] == "deep"
    assert arviz.plot_ppc(draws["deep"], num_pp_samples=5).get_lines()


def test_explanations_add_up_and_have_the_fields_of_shap(raw, model):
    X, y = raw
    found = model.explain(X[:3])
    assert found.values.shape == found.error_std.shape == found.data.shape == (3, len(found.feature_names))
    assert np.allclose(found.base_values + found.values.sum(axis=1), model.predict(X[:3]), rtol=1e-9)
    classifier = DHGPClassifier(**TINY).fit(X, pd.qcut(y, 3, labels=["a", "b", "c"]))
    found = classifier.explain(X[:2])
    assert found.output_names == ["a", "b", "c"]
    assert np.allclose(found.base_values + found.values.sum(axis=1), classifier.predict_proba(X[:2]), rtol=1e-9)
