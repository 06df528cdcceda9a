"""The regressor, the classifier, and opening a run folder as one of them."""

import json
import os
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, Literal, Self, overload

import numpy as np
import numpy.typing as npt
import pandas as pd
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted

from . import _native
from ._columns import Floats, Table, Vector, column, numbered, series
from ._design import Designer
from ._messages import reworded_errors, warn
from ._parameters import Switch, line

SHARED = """
    The other parameters are the flags of `dhgp fit` with underscores, and have their defaults.

    Parameters
    ----------
    effort : "quick", "normal" or "thorough"
        How hard to try: "quick" for a first look, "thorough" for several times the usual work.
    members : "auto" or int
        The most independent fits to stack. 1 gives one posterior, as `chains`, `warmup` and `draws` otherwise do.
    max_time : seconds, a text such as "10m", or a timedelta
        Shortens the fit to end in about this time.
    random_state : int, RandomState or None
        The seed of the chains, and of an ensemble's searches.
    n_jobs : int
        CPU threads; one for each core by default.
    progress : bool
        Whether to show a bar; by default in a terminal and in a notebook.
    inputs, ignore, categorical : names of columns, or their places
        The columns to use, those to leave out, and those that are categories though they hold numbers.
    group : dict
        Names for lists of columns, each of which also gets one importance.
    validate_by : a column, or several
        Holds out whole subjects or spans of time of one column, or blocks of space over several numeric ones.
    time : a column
        The one along which later rows will be predicted; by default the only column of dates.
    linear : "auto" or bool
        Whether to add a linear part: trends that go on, random intercepts and seasons.
    depth, width : "auto", int, or (low, high)
        The hidden layers, and the nodes in each. A range is sampled.
    plain : bool
        The paper's model alone, without any extension.
    device : "auto", "cpu" or "gpu"
        `auto` takes a GPU where that is faster.

    Attributes
    ----------
    feature_importances_ : array
        Each column's total-effect Sobol index; 0 for one that was left out. They need not add up to 1.
    notes_ : list of str
        What was made of the table.
    n_features_in_, feature_names_in_
        As in scikit-learn.
"""


class NoAttribute:
    """A parameter that only `get_params` reads: scikit-learn takes whatever has a `transform` for a transformer."""

    def __get__(self, instance: object, owner: type) -> str:
        if instance is None:
            return "auto"
        raise AttributeError('`transform` is a parameter, not a method; read it with get_params()["transform"]')

    def __set__(self, instance: object, value: str) -> None:
        vars(instance)["transform"] = value


@dataclass(repr=False, eq=False, kw_only=True)
class DHGPRegressor(RegressorMixin, Designer):
    __doc__ = f"""Regression with the Deep Horseshoe Gaussian Process: intervals, and the inputs that matter.

    `likelihood`, `transform` and `noise` describe the response, and by default are chosen from the data.
    `noise=0` is for a simulator.{SHARED}"""

    likelihood: Literal["auto", "gaussian", "student", "poisson", "negative-binomial"] = "auto"
    transform: NoAttribute = NoAttribute()
    noise: Literal["auto", "constant", "varying"] | float = "auto"
    noise_column: str | int | None = None
    offset: str | int | None = None
    log_offset: str | int | None = None
    local: Switch = "auto"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _response(self, name: str, y: Vector) -> tuple[Vector, list[str]]:
        if column(name, y)[1] in ("text", "dates"):
            raise ValueError("y must hold numbers; for classes, use DHGPClassifier")
        return y, []

    def output(self, name: str) -> Self:
        """The fit of one of several responses, for `suggest`, `to_arviz` and all else but `update`."""
        return self._for_output(name)

    def predict_quantiles(self, X: Table, q: Sequence[float]) -> Floats:
        """The quantiles `q` of a new observation: by row and quantile, or by row, response and quantile."""
        return self._quantiles(X, q)

    @overload
    def predict(self, X: Table, return_std: Literal[False] = False) -> Floats: ...
    @overload
    def predict(self, X: Table, return_std: Literal[True]) -> tuple[Floats, Floats]: ...
    def predict(self, X: Table, return_std: bool = False) -> Floats | tuple[Floats, Floats]:
        """The posterior mean of the expected response, and on request its sd, which leaves out the noise."""
        table = self._predicted(X, 0.95 if return_std else None)
        return (table[..., 0].copy(), table[..., 1].copy()) if return_std else table[..., 0]

    def score(self, X: Table, y: Vector, sample_weight: Vector | None = None) -> float:
        """R² on the rows that have a response, or its mean over several responses."""
        check_is_fitted(self)
        if len(targets := self._layout["targets"]) > 1:
            answers = {name: values for name, _, values in self._labelled(X, y)}
            return float(np.mean([self.output(name).score(X, answers[name], sample_weight) for name in targets]))
        observed, predicted, weights = self._answered(X, y, sample_weight)
        return float(r2_score(observed, predicted, sample_weight=weights))

    def predict_interval(self, X: Table, level: float = 0.95, of: Literal["y", "f"] = "y") -> Floats:
        """Each row's lower and upper end: for a new observation, or with `of="f"` for the expected response."""
        return self._interval(X, level, of)


@dataclass(repr=False, eq=False, kw_only=True)
class DHGPClassifier(ClassifierMixin, Designer):
    __doc__ = f"""Classes with the Deep Horseshoe Gaussian Process: probabilities, and the inputs that matter.

    For two classes, intervals, draws and slopes are of the probability of `event_`. That is the class `event`, or by
    default the later of `classes_`. For more, they are of each class against the rest.{SHARED}"""

    event: object = None

    def _response(self, name: str, y: Vector) -> tuple[Vector, list[str]]:
        known = np.array(series(y).dropna().tolist())
        kind = type_of_target(known, input_name="y", raise_unknown=True)
        if kind == "continuous":
            raise ValueError("Unknown label type: y is continuous; use DHGPRegressor")
        self.classes_ = np.unique(known)
        if len(self.classes_) < 2:
            raise ValueError(f"y has {len(self.classes_)} class, and needs two")
        if len(self.classes_) > 2:
            return y, [f"--categorical={line([name])}"]
        # An empty event is the usual one. It asks for probabilities, whatever numbers the classes are.
        return y, ["--event="] if self.event is None and not self.like else []

    def _adopt(self, run: _native.Fitted, names: list[str]) -> tuple[dict[str, Any], list[str]]:
        adopted = super()._adopt(run, names)
        if levels := self._layout["many_classes"]:
            self.classes_ = _with_new(self.classes_, levels)
            self._places = [_place(each, levels) for each in self.classes_]
        else:
            event = self._layout["classes"][1]
            self.event_ = next(each for each in self.classes_ if _is_label(each, event))
        return adopted

    def output(self, label: object) -> Self:
        """The fit that tells one of three or more classes from the rest, as a classifier of False and True."""
        levels = self._layout["many_classes"] or []
        place = _place(label, levels)
        own = self._for_output(label if place is None else levels[place])
        own.classes_, own.event_ = np.array([False, True]), True
        return own

    def predict_proba(self, X: Table) -> Floats:
        """The posterior mean of each class's probability, in the order of `classes_`."""
        chance = self._predicted(X, None)
        if self._layout["many_classes"]:
            return np.asarray(chance[:, 1:][:, np.array(self._places)])
        return np.where(self.classes_ == self.event_, chance, 1 - chance)

    def predict(self, X: Table) -> npt.NDArray[Any]:
        """The more probable class."""
        likelier = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likelier])

    def score(self, X: Table, y: Vector, sample_weight: Vector | None = None) -> float:
        """The accuracy on the rows that have a class."""
        observed, predicted, weights = self._answered(X, y, sample_weight)
        return float(accuracy_score(observed, predicted, sample_weight=weights))

    def predict_interval(self, X: Table, level: float = 0.95) -> Floats:
        """Each row's lower and upper end for the probability of `event_`."""
        check_is_fitted(self)
        if self._layout["many_classes"]:
            raise ValueError("there are more than two classes; use output(label).predict_interval(X)")
        return self._interval(X, level, "f")


def _is_label(value: object, label: str | float) -> bool:
    """Whether the core reads a class as this label."""
    if isinstance(label, float):
        return float(str(value)) == label
    return unicodedata.normalize("NFC", str(value)).lower().split() == label.lower().split()


def _place(value: object, levels: list[str]) -> int | None:
    """The index of the level that the core reads a class as."""
    if str(value) in levels:
        return levels.index(str(value))
    for place, level in enumerate(levels):
        number = pd.to_numeric(level, errors="coerce")
        if _is_label(value, level) if isinstance(value, str) else number == value:
            return place
    return None


def _with_new(classes: npt.NDArray[Any], levels: list[str]) -> npt.NDArray[Any]:
    """The classes that the core has as `levels`. Rows may have been left out, and an update may have added some."""
    known = {_place(each, levels): each for each in classes.tolist()}
    is_numeric = classes.dtype.kind in "iuf"
    return np.unique(
        [known.get(place, pd.to_numeric(level) if is_numeric else level) for place, level in enumerate(levels)]
    )


def load(path: str | os.PathLike[str]) -> DHGPRegressor | DHGPClassifier:
    """Opens a run folder as a fitted estimator: a classifier if the run predicts a probability.

    Its parameters are the defaults. `summary()["flags"]` has those of the fit.
    """
    with reworded_errors():
        run = _native.Fitted.open(path)
    layout = json.loads(run.layout())
    if layout["outdated"]:
        warn(f"the fit in {path} has not finished, so this is the last run that was saved there")
    model = DHGPClassifier() if layout["classes"] or layout["many_classes"] else DHGPRegressor()
    if levels := layout["many_classes"]:
        is_whole = all(level.removeprefix("-").isdecimal() and str(int(level)) == level for level in levels)
        model.classes_ = np.unique([int(level) for level in levels] if is_whole else levels)
    elif layout["classes"]:
        truths = {"false": False, "true": True}
        labels = (
            [truths[each] for each in layout["classes"]] if set(layout["classes"]) == set(truths) else layout["classes"]
        )
        model.classes_ = np.sort(pd.Series(labels).convert_dtypes().tolist())
    # A fit of an array has all of its columns first, also those that it left out.
    pairs = zip(layout["header"], numbered(len(layout["header"])), strict=True)
    names = [name for name, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)]
    if not set(names) >= set(layout["inputs"]):
        names = layout["inputs"]
        model.feature_names_in_ = np.array(names, dtype=object)
    model.n_features_in_ = len(names)
    model.notes_ = []
    model._adopt(run, names)
    return model
