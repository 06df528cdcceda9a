"""What goes in."""

import datetime
import decimal
import pickle
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from conftest import TINY, script

import dhgp
from dhgp import DHGPClassifier, DHGPRegressor, DHGPWarning


def test_every_kind_of_frame_gives_the_same_bits(raw):
    X, y = raw
    expected = DHGPRegressor(**TINY).fit(X, y).predict(X)
    dates = [None if pd.isna(day) else day.date() for day in X["day"]]
    lists = X.to_dict("list") | {"day": dates}
    frames = [
        X.convert_dtypes(),
        X.astype(object),
        X.assign(day=X["day"].dt.tz_localize("UTC").dt.tz_convert(datetime.timezone(datetime.timedelta(hours=9)))),
        X.assign(dose=[decimal.Decimal(repr(dose)) for dose in X["dose"]], day=X["day"].dt.to_period("D")),
        pl.DataFrame(lists).with_columns(pl.col("soil").cast(pl.Categorical), pl.col("idle").fill_nan(None)),
        [list(row) for row in zip(*lists.values(), strict=True)],
    ]
    for frame in frames:
        assert np.array_equal(DHGPRegressor(**TINY).fit(frame, pl.Series(y.tolist())).predict(frame), expected)


def test_every_layout_of_an_array_gives_the_same_bits():
    X = np.random.default_rng(0).integers(0, 50, (40, 2))
    y = X[:, 0] ** 0.5
    fitted = DHGPRegressor(**TINY).fit(X, y)
    forms = [
        np.asfortranarray(X, float),
        X.astype(">f8"),
        X.astype("f4"),
        X.astype("u1"),
        np.repeat(X * 1.0, 2, 1)[:, ::2],
    ]
    for form in forms:
        assert np.array_equal(fitted.predict(form), fitted.predict(X))
    assert np.array_equal(fitted.predict(X[::-1] * 1.0), fitted.predict(X)[::-1])
    assert np.array_equal(fitted.predict(np.ma.masked_less(X, 9)), fitted.predict(np.where(X < 9, np.nan, X)))


def test_columns_count_by_name_and_a_missing_one_is_named(raw, model):
    X, y = raw
    shuffled = X[X.columns[::-1]].assign(note=[{"a": 1}] * len(X), y=y)
    assert np.array_equal(model.predict(shuffled), model.predict(X))
    with pytest.raises(ValueError, match='no column "dose"'):
        model.predict(X.drop(columns="dose"))


def test_gaps_and_new_levels_are_predicted_with_more_doubt(raw, model):
    rows = raw[0].iloc[[1, 1, 1]].astype({"soil": object})
    rows.iloc[1, 0], rows.iloc[2, 3] = np.nan, "peat"
    with pytest.warns(DHGPWarning, match="1 of 3 rows have a level that no training row had"):
        _, sd = model.predict(rows, return_std=True)
    assert sd[1] > 5 * sd[0] and sd[2] > 5 * sd[0]


def test_what_is_left_out_is_warned_of_and_has_no_importance(raw):
    X = raw[0].assign(key=[f"k{row}" for row in range(160)], junk=[{}] * 160, code=pd.Categorical([1, 2, 3, 4] * 40))
    with pytest.warns(DHGPWarning, match='"key" looks like an identifier'):
        fitted = DHGPRegressor(**TINY, ignore=["junk", 1]).fit(X, raw[1])
    importance = dict(zip(X.columns, fitted.feature_importances_, strict=True))
    assert importance["key"] == importance["junk"] == importance["idle"] == 0 and importance["dose"] > 0.5
    assert fitted.summary()["inputs"][-1]["levels"] == ["1", "2", "3", "4"]


@pytest.mark.parametrize("labels", [["no", "yes"], ["Yes", "no"], ["b", "a"], [True, False], [-1, 1], ["10", "9"]])
@pytest.mark.parametrize("event", [None, 0])
def test_each_class_gets_its_own_probability(labels, event):
    X = np.linspace(0, 1, 40)[:, None]
    y = np.repeat(labels, 20)
    fitted = DHGPClassifier(**TINY, event=None if event is None else labels[event]).fit(X, y)
    assert fitted.predict([[0.1], [0.9]]).tolist() == labels
    low, high = fitted.predict_interval([[0.1]])[0]
    assert (low > 0.5) if fitted.event_ == labels[0] else (high < 0.5)
    assert event is None or fitted.event_ == labels[event]


@pytest.mark.skipif(sys.platform != "linux", reason="the units of the peak differ between systems")
def test_a_large_array_goes_in_with_one_copy_beside_the_table():
    copies = script("""
import resource, numpy as np, dhgp
peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
model = dhgp.DHGPRegressor(group={"g": "no such column"})
X = np.random.default_rng(0).random((1_000_000, 20))
y = X[:, 0] + X[:, 1]
before = peak()
try:
    model.fit(X, y)
except ValueError as error:
    assert "no such column" in str(error), error
print((peak() - before) / (X.nbytes + y.nbytes))
""")
    assert 1 < float(copies) < 2.5


@pytest.mark.parametrize("labels", [[10, 20], [1, 0], [0, 1], [0.5, "b"], [("a", 1), ("a", 2)]])
def test_columns_count_by_labels_that_are_no_texts_also_after_saving(labels, tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).random((40, 2)), columns=labels)
    fitted = DHGPRegressor(**TINY).fit(X, 5 * X.iloc[:, 0])
    fitted.save(tmp_path / "run")
    for model in (fitted, dhgp.load(tmp_path / "run")):
        assert np.array_equal(model.predict(X.iloc[:, ::-1]), fitted.predict(X))
        with pytest.raises(ValueError, match=r"no column|expecting 2 features"):
            model.predict(X.iloc[:, 1:])


@pytest.mark.filterwarnings("ignore::dhgp.DHGPWarning")
def test_a_masked_response_is_missing():
    X = np.linspace(0, 1, 40)[:, None]
    hidden = np.arange(40) % 8 == 0
    for kind, y in [(DHGPRegressor, np.arange(40) // 2), (DHGPClassifier, np.arange(40) // 20)]:
        masked = np.ma.array(np.where(hidden, 999, y), mask=hidden)
        expected = kind(**TINY).fit(X[~hidden], y[~hidden])
        for form in (masked, masked.astype(float), list(masked)):
            fitted = kind(**TINY).fit(X, form)
            assert fitted.predict_frame(X).equals(expected.predict_frame(X))
            assert fitted.score(X, form) == expected.score(X[~hidden], y[~hidden])
        assert expected.update(X + 0.001, masked).summary()["rows"] == 70


def test_every_kind_of_category_keeps_its_levels():
    level = np.arange(40) % 4
    long = 10**17 + level
    forms = [
        pd.Categorical(long),
        pd.array(pa.array(long).dictionary_encode(), pd.ArrowDtype(pa.dictionary(pa.int32(), pa.int64()))),
        pd.array(
            pa.array(level.astype(str)).dictionary_encode(), pd.ArrowDtype(pa.dictionary(pa.int32(), pa.string()))
        ),
        pd.Categorical([[1, "a", 2.5, (1, 2)][each] for each in level]),
        pd.Categorical(pd.to_timedelta(level, "h")),
        pd.Categorical(pd.period_range("2024-01", periods=4, freq="M")[level]),
    ]
    y = 3.0 * level + 0.1 * np.sin(np.arange(40))
    for form in forms:
        X = pd.DataFrame({"code": form})
        fitted = DHGPRegressor(**TINY).fit(X, y)
        assert len(fitted.summary()["inputs"][0]["levels"]) == 4 and np.abs(fitted.predict(X) - y).max() < 1
    gap = [*long[:-1].tolist(), None]
    fitted = DHGPRegressor(**TINY, categorical="code").fit(pl.DataFrame({"code": gap}), y)
    assert np.abs(fitted.predict(pd.DataFrame({"code": long[:4]})) - y[:4]).max() < 1


def test_a_time_without_a_zone_is_in_that_of_the_training_rows():
    times = pd.date_range("2024-03-01", periods=60, freq="13h", tz="Europe/Berlin")
    X, y = pd.DataFrame({"t": times}), np.sin(np.arange(60) / 9) + 0.1 * np.sin(np.arange(60) ** 2)
    local = pd.DataFrame({"t": times.tz_localize(None)})
    for frame in (X, pl.from_pandas(X)):
        fitted = DHGPRegressor(**TINY).fit(frame, y)
        assert np.array_equal(fitted.predict(local), fitted.predict(X))
    suggested = fitted.suggest("max")
    assert fitted.predict(suggested[["t"]]) == pytest.approx(suggested["mean"])
    with pytest.raises(ValueError, match="time zone"):
        DHGPRegressor(**TINY).fit(local, y).predict(X)


@pytest.mark.filterwarnings("ignore::dhgp.DHGPWarning")
def test_an_update_brings_a_category_back_that_no_pickle_holds():
    X = pd.DataFrame({"kind": [f"secret{row % 7}" for row in range(40)], "x": np.linspace(0, 1, 40)})
    y = np.arange(40) % 7 + X["x"]
    fitted = DHGPRegressor(**TINY).fit(X[:8], y[:8])
    assert b"secret" not in pickle.dumps(fitted)
    updated = fitted.update(X, y).summary()
    assert updated["rows"] == 40 and {each["name"] for each in updated["inputs"]} == {"kind", "x"}
