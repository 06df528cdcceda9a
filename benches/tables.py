"""Fits a table with dhgp's defaults, LightGBM and GPBoost, one after another, and scores each on the same test rows."""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import gpboost
import lightgbm
import numpy as np
import pandas as pd
from scipy.stats import norm

from program import Floats, dhgp

Figures = dict[str, float]
Peer = Callable[[pd.DataFrame, Floats, pd.DataFrame], tuple[Floats, Floats]]
"""From the training inputs, their responses and the test inputs: the mean and the variance of each test response."""


def boosting(x: pd.DataFrame, y: Floats, new: pd.DataFrame) -> tuple[Floats, Floats]:
    """Stopped early on a tenth of the rows, whose mean square error is also the predictive variance."""
    held = np.random.default_rng(0).permutation(len(y)) < max(len(y) // 10, 1)
    options = {"objective": "l2", "learning_rate": 0.05, "num_leaves": 63, "min_data_in_leaf": 10, "verbose": -1}
    trees = lightgbm.train(
        options,
        lightgbm.Dataset(x[~held], y[~held]),
        num_boost_round=3000,
        valid_sets=[lightgbm.Dataset(x[held], y[held])],
        callbacks=[lightgbm.early_stopping(100, verbose=False)],
    )
    return trees.predict(new), np.full(len(new), np.mean((y[held] - trees.predict(x[held])) ** 2))


def neighbour_gp(approximation: str) -> Peer:
    """GPBoost's Matérn 3/2 process with a range for each input, and its default neighbours and inducing points."""

    def predict(x: pd.DataFrame, y: Floats, new: pd.DataFrame) -> tuple[Floats, Floats]:
        both = pd.get_dummies(pd.concat([x, new])).to_numpy(float)
        both = both[:, both[: len(x)].std(0) > 0]
        known, wanted = np.split((both - both[: len(x)].mean(0)) / both[: len(x)].std(0), [len(x)])
        model = gpboost.GPModel(gp_coords=known, cov_function="matern_ard", cov_fct_shape=1.5, gp_approx=approximation)
        model.fit((y - y.mean()) / y.std())
        got = model.predict(gp_coords_pred=wanted, predict_var=True)
        return y.mean() + y.std() * got["mu"], y.var() * got["var"]

    return predict


PEERS: dict[str, Peer] = {
    "lightgbm": boosting,
    "vecchia": neighbour_gp("vecchia"),
    "full-scale": neighbour_gp("full_scale_vecchia"),
}


def with_peer(peer: Peer, train: pd.DataFrame, test: pd.DataFrame, target: str) -> Figures:
    x = pd.concat([train, test]).drop(columns=target)
    x = x.astype({name: "category" for name in x if not pd.api.types.is_numeric_dtype(x[name])})
    # LightGBM refuses names with punctuation.
    x.columns = [f"x{j}" for j in range(x.shape[1])]
    mean, variance = peer(x[: len(train)], train[target].to_numpy(float), x[len(train) :])
    sd = np.sqrt(variance)
    z = (test[target].to_numpy(float) - mean) / sd
    return {
        "rmse": np.sqrt(np.mean((sd * z) ** 2)),
        "log_density": np.mean(norm.logpdf(z) - np.log(sd)),
        "crps": np.mean(sd * (z * (2 * norm.cdf(z) - 1) + 2 * norm.pdf(z) - np.pi**-0.5)),
        "coverage": np.mean(np.abs(z) <= norm.ppf(0.975)),
    }


def with_dhgp(flags: str, train: pd.DataFrame, test: pd.DataFrame, target: str) -> Figures:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        train.assign(**{target: train.pop(target)}).to_csv(folder / "train.csv", index=False)
        test.to_csv(folder / "test.csv", index=False)
        dhgp(folder, f"fit train.csv --seed 1 {flags}")
        return dict(json.loads(dhgp(folder, "score run test.csv --json")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path, help="a CSV file with a header and no missing values")
    parser.add_argument("test", type=Path, nargs="?", help="without it, a random tenth of the rows are the test")
    parser.add_argument("--target", help="the response; the last column by default")
    parser.add_argument("--only", nargs="+", choices=["dhgp", *PEERS], default=["dhgp", *PEERS])
    parser.add_argument("--fit", default="", help="more flags for dhgp fit")
    args = parser.parse_args()
    train = pd.read_csv(args.train)
    if args.test:
        test = pd.read_csv(args.test)[train.columns]
    else:
        shuffled = train.iloc[np.random.default_rng(0).permutation(len(train))]
        test, train = shuffled[: len(train) // 10], shuffled[len(train) // 10 :]
    target = args.target or train.columns[-1]
    print("method | RMSE | log density | CRPS | 95% covered | seconds")
    for method in args.only:
        start = time.monotonic()
        if method == "dhgp":
            got = with_dhgp(args.fit, train.copy(), test, target)
        else:
            got = with_peer(PEERS[method], train, test, target)
        cells = [f"{got['rmse']:.4g}", f"{got['log_density']:.3f}", f"{got['crps']:.4g}", f"{got['coverage']:.3f}"]
        print(" | ".join([method, *cells, f"{time.monotonic() - start:.0f}"]), flush=True)


if __name__ == "__main__":
    main()
