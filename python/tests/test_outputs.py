"""Several responses, three or more classes, and the law of a new observation."""

import numpy as np
import pandas as pd
import pytest

import dhgp

QUICK = {"effort": "quick", "device": "cpu", "n_jobs": 1, "progress": False}
pytestmark = pytest.mark.filterwarnings("ignore::dhgp.DHGPWarning")
X = pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (120, 2)), columns=["a", "b"])


def test_classes_keep_their_labels_whatever_the_order_of_their_texts(tmp_path):
    y = np.array([2, 10, -1])[np.digitize(X.a, [-0.3, 0.3])]
    model = dhgp.DHGPClassifier(**QUICK).fit(X, y)
    assert model.classes_.tolist() == [-1, 2, 10] and model.score(X, y) > 0.9
    assert np.array_equal(model.predict_frame(X)["class"].astype(int), model.predict(X))
    assert model.output(10).predict(X[y == 10]).mean() > 0.8 and model.sample_y(X, 2).shape == (120, 3, 2)
    model.save(tmp_path / "run")
    assert np.array_equal(dhgp.load(tmp_path / "run").predict(X), model.predict(X))
    later = model.update(X[:5] + 3, np.full(5, 7))
    assert later.classes_.tolist() == [-1, 2, 7, 10] and later.predict(X[:1] + 3).tolist() == [7]


def test_several_responses_with_gaps_give_a_column_each():
    noise = 0.1 * np.random.default_rng(1).standard_normal((120, 2))
    y = pd.DataFrame({"u": 2 * X.a, "v": X.b**2}) + noise
    y.loc[::4, "u"] = np.nan
    model = dhgp.DHGPRegressor(**QUICK).fit(X, y)
    means, quantiles = model.predict(X), model.predict_quantiles(X, [0.1, 0.9])
    assert np.array_equal(means[:, 1], model.output("v").predict(X)) and model.score(X, y) > 0.85
    assert np.all((quantiles[..., 0] < means) & (means < quantiles[..., 1]))
    assert model.sample_y(X, 50, of="y").std(axis=2).mean() == pytest.approx(0.1, rel=0.3)
    assert model.slopes(X)["slope[a][u]"].mean() == pytest.approx(2, rel=0.1)
