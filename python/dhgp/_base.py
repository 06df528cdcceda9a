"""What both estimators do."""

import copy
import json
import logging
import os
from collections.abc import Sequence
from contextlib import closing
from typing import Any, Literal, Self, overload

import numpy as np
import pandas as pd
from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from . import _native
from ._columns import (
    Column,
    Floats,
    Table,
    Vector,
    at,
    checked,
    column,
    is_coded,
    is_frame,
    numbered,
    own_names,
    series,
    unmasked,
    unused,
    vectors,
)
from ._messages import Listener, reworded, reworded_errors, warn
from ._parameters import PREDICTION, Parameters, line, named
from ._results import Explanation, Report, Summary, explanation

ACTIVE_THRESHOLD = 0.005
# The draws among which a `random_state` chooses, at least.
POOL = 200


def _as_validated(X: Table) -> Table:
    """scikit-learn refuses a frame in which only some labels are texts."""
    return X.rename(columns=str) if is_frame(X) and len({isinstance(name, str) for name in X.columns}) > 1 else X


def _several(y: Vector) -> dict[str, Vector] | None:
    """The columns of a y that has several, by names that a list of `--target` can hold."""
    y = y if is_frame(y) or np.ma.isMaskedArray(y) else np.asarray(unmasked(y))
    if len(y.shape) != 2 or y.shape[1] < 2:
        return None
    names = own_names(y)
    if not names or any("," in name or name != name.strip() or not name for name in names):
        names = [f"y{place}" for place in range(y.shape[1])]
    return dict(zip(names, vectors(y), strict=True))


class Estimator(Parameters):
    n_features_in_: int

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "_run" in vars(self)

    def _response(self, name: str, y: Vector) -> tuple[Vector, list[str]]:
        """A response as the core is to have it, and any flags that it needs."""
        raise NotImplementedError

    def fit(self, X: Table, y: Vector, sample_weight: Vector | None = None) -> Self:
        """Samples the posterior. Ctrl-C stops it, and leaves the estimator unfitted.

        Parameters
        ----------
        X : array, or frame of pandas or Polars
            Numbers, booleans, texts, categories and dates, with gaps or without.
        y : array or series
            A row without a response is left out, with a warning. The regressor also takes several columns.
        sample_weight : array, optional
            A row of weight w counts as the mean of w observations, or as w rows of yes or no or of counts.
        """
        self.__dict__.pop("_run", None)
        X = checked(X, self, least_rows=2)
        names = own_names(X) or numbered(X.shape[1])
        validate_data(self, _as_validated(X), y, skip_check_array=True)
        columns, flags = self._training(X, names, y, sample_weight)
        with reworded_errors(), closing(Listener(self.progress)) as listener:
            run = _native.fit(columns, self._flags(names) + flags, listener)
        return self._conclude(run, names, listener)

    def _answered(self, X: Table, y: Vector, weights: Vector | None) -> tuple[Vector, Vector, Vector | None]:
        """The responses that are not missing, their predictions and their weights."""
        answers = series(y if isinstance(y, pd.Series) else column_or_1d(unmasked(y)))
        known = answers.notna().to_numpy()
        predicted = self.predict(X)
        check_consistent_length(known, predicted, weights)
        return answers[known].tolist(), predicted[known], None if weights is None else np.asarray(weights)[known]

    def _column(self, name: str, values: Vector, names: list[str]) -> Column:
        """An ignored column may hold anything."""
        is_ignored = name in named("ignore", self.ignore, names) and name not in named("", self.validate_by, names)
        return column(name, np.broadcast_to(np.nan, len(values)) if is_ignored else values)

    def _training(
        self, X: Table, names: list[str], y: Vector, weights: Vector | None
    ) -> tuple[list[Column], list[str]]:
        columns = [self._column(name, at(X, place), names) for place, name in enumerate(names)]
        flags = [f"--categorical={line([name])}" for place, name in enumerate(names) if is_coded(at(X, place))]
        if weights is not None:
            if self.weights is not None:
                raise ValueError("`sample_weight` and `weights` both give the weights; drop one of the two")
            weights = np.full(X.shape[0], weights) if np.isscalar(weights) else weights
            weights = check_array(unmasked(weights), ensure_2d=False, dtype=float, input_name="sample_weight")
            if weights.ndim != 1 or not weights.any():
                raise ValueError("`sample_weight` must have one weight for each row, and not all may be zero")
            columns.append(column(unused(None, "sample_weight", names), weights))
            flags.append(f"--weights={columns[-1][0]}")
        responses = _several(y) if self.__sklearn_tags__().target_tags.multi_output else None
        if responses is None:
            name = getattr(y, "name", "")
            responses = {name: y if isinstance(y, pd.Series) else column_or_1d(unmasked(y), warn=True)}
        targets = []
        for name, values in responses.items():
            targets.append(unused(name, "y", [own for own, _, _ in columns]))
            values, more = self._response(targets[-1], values)
            columns.append(column(targets[-1], values))
            flags += more
        return columns, [*flags, f"--target={','.join(targets)}"]

    def _labelled(self, X: Table, y: Vector, weights: Vector | None = None) -> list[Column]:
        X = checked(X, self, least_rows=1)
        names = self._names_of(X)
        columns = {name: at(X, place) for place, name in enumerate(names) if name in self._layout["header"]}
        targets, responses = self._layout["targets"], _several(y) or {"": y}
        if len(responses) != len(targets):
            raise ValueError(f"y has {len(responses)} columns, and the fit had {len(targets)}")
        columns |= responses if set(responses) == set(targets) else dict(zip(targets, responses.values(), strict=True))
        if weights is not None:
            if not self._layout["weights"]:
                raise ValueError("the fit had no `sample_weight`, so its update can have none")
            columns[self._layout["weights"]] = weights
        return [self._column(name, values, self._names) for name, values in columns.items()]

    def _conclude(self, run: _native.Fitted, names: list[str], listener: Listener) -> Self:
        summary, kinds = self._adopt(run, names)
        self.notes_ = listener.notes
        for text, kind in zip(summary["warnings"], kinds, strict=True):
            warn(text, kind)
        return self

    def _adopt(self, run: _native.Fitted, names: list[str]) -> tuple[dict[str, Any], list[str]]:
        """Takes a run as its own. Returns its summary, and the kinds of its warnings."""
        fields, _, kinds = run.summary(ACTIVE_THRESHOLD, self._threads(), None)
        summary = json.loads(fields)
        importance = {each["name"]: each["importance"] for each in summary["inputs"]}
        self.feature_importances_ = np.array([importance.get(name, 0.0) for name in names])
        self._names = names
        self._layout = json.loads(run.layout())
        self._run = run
        return summary, kinds

    def _for_output(self, name: object) -> Self:
        """A copy that has only the run of one response or class."""
        check_is_fitted(self)
        own = copy.copy(self)
        with reworded_errors():
            Estimator._adopt(own, self._run.output(str(name)), self._names)
        return own

    def _names_of(self, X: Table) -> list[str]:
        """A frame's columns count by their names, in any order and among others. An array's count by their places."""
        names = own_names(X)
        counted = [str(place) for place in range(X.shape[1])]
        if is_frame(X) and set(names or counted) >= set(self._layout["inputs"]):
            return names or counted
        if names and self._names != numbered(len(self._names)):
            return names
        # The columns of a frame without labels keep their first places as labels when they are moved or dropped.
        if names and all(isinstance(label, int | np.integer) and 0 <= label < len(self._names) for label in X.columns):
            return [f"x{name}" for name in names]
        if names and hasattr(self, "feature_names_in_"):
            return names
        validate_data(self, _as_validated(X), reset=False, skip_check_array=True)
        return self._names

    def _columns(self, X: Table, least_rows: int = 1) -> list[Column]:
        X = checked(X, self, least_rows)
        names = self._names_of(X)
        needed = {*self._layout["inputs"], self._layout["given"]}
        empty = np.broadcast_to(np.nan, X.shape[0])
        columns = [column(name, values) for name, values in zip(names, vectors(X), strict=True) if name in needed]
        # With all the names, the core can list them beside one that it misses.
        return (
            columns
            if set(names) >= set(self._layout["inputs"])
            else columns + [column(name, empty) for name in names if name not in needed]
        )

    def _rows(self, X: Table, *flags: str) -> tuple[list[Column], list[str], Listener]:
        check_is_fitted(self)
        return self._columns(X), [*self._flags(self._names, PREDICTION), *flags], Listener()

    def _table(self, X: Table, *flags: str) -> tuple[list[str], Floats]:
        """The columns of `dhgp predict` under these flags: their names, and their cells by row."""
        rows = self._rows(X, *flags)
        with reworded_errors():
            names, values, doubts = self._run.predict(*rows)
        for text in doubts:
            warn(text)
        return names, np.frombuffer(values).reshape(-1, len(names))

    def _by_output(self, cells: Floats, count: int | None = None) -> Floats:
        """By row, output and column if there are several outputs. By default the outputs are the responses."""
        count = count or len(self._layout["targets"])
        return cells.reshape(len(cells), count, -1) if count > 1 else cells

    def _predicted(self, X: Table, level: float | None, *flags: str) -> Floats:
        """Those cells by output. Without a `level` they are the means alone."""
        names, cells = self._table(X, "--mean-only" if level is None else f"--level={level}", *flags)
        if len(self._layout["targets"]) > 1 and any(name.startswith("class[") for name in names):
            raise ValueError("one of the responses has classes; use predict_frame(), or output() for one response")
        return self._by_output(cells)

    def predict_frame(self, X: Table, level: float = 0.95) -> pd.DataFrame:
        """All the columns of `dhgp predict`, with the index of X.

        `mean`, `sd`, `lower` and `upper` describe the expected response, such as a probability, and `y_sd`, `y_lower`
        and `y_upper` a new observation. The intervals are central, and hold the probability `level`.
        """
        names, cells = self._table(X, f"--level={level}")
        frame = pd.DataFrame(cells, columns=names, index=X.index if isinstance(X, pd.DataFrame) else None)
        for name, levels in self._layout["class_columns"].items():
            frame[name] = pd.Categorical.from_codes(frame[name].fillna(-1).astype(int), levels)
        return frame

    def _interval(self, X: Table, level: float, of: Literal["y", "f"]) -> Floats:
        if of not in ("y", "f"):
            raise ValueError(f'`of` must be "y" or "f", not {of!r}')
        lower = _native.COLUMNS.index("y_lower" if of == "y" else "lower")
        return self._predicted(X, level)[..., lower : lower + 2].copy()

    def _quantiles(self, X: Table, q: Sequence[float]) -> Floats:
        flag = f"--quantiles={','.join(str(float(each)) for each in q)}"
        return self._predicted(X, 0.95, flag)[..., len(_native.COLUMNS) :].copy()

    def sample_y(
        self,
        X: Table,
        n_samples: int = 1,
        random_state: int | np.random.RandomState | None = None,
        of: Literal["f", "y"] = "f",
    ) -> Floats:
        """Joint posterior draws of the expected response, or with `of="y"` of new observations, by row and draw.

        For several responses, or for three or more classes against the rest, they are by row, output and draw.

        They are evenly spaced over the chains unless a `random_state` picks them, and the same functions in every call.
        More than the fit has kept go through its draws again, and draw anew what those leave open.
        """
        rows = self._rows(X, f"--draws-of={of}")
        total = self._layout["draws"]
        if not isinstance(n_samples, int | np.integer) or n_samples < 1:
            raise ValueError(f"`n_samples` must be a whole number from 1, not {n_samples!r}")
        count = int(n_samples if random_state is None else max(min(total, POOL), n_samples))
        with reworded_errors():
            names, values, _ = self._run.draws(*rows, count)
        draws = self._by_output(np.frombuffer(values).reshape(-1, len(names)), len(names) // count)
        if random_state is None:
            return draws
        return draws[..., check_random_state(random_state).permutation(count)[:n_samples]]

    @overload
    def slopes(self, X: Table, return_std: Literal[False] = False) -> pd.DataFrame: ...
    @overload
    def slopes(self, X: Table, return_std: Literal[True]) -> tuple[pd.DataFrame, pd.DataFrame]: ...
    def slopes(self, X: Table, return_std: bool = False) -> pd.DataFrame | tuple[pd.DataFrame, pd.DataFrame]:
        """The posterior mean of the expected response's slope in each numeric input, and on request its sd.

        A date's slope is per day. With several outputs the columns are named as those of `--gradients-out`.
        """
        rows = self._rows(X)
        if not self._layout["numeric"]:
            raise ValueError("slopes need a numeric input, and the fit has none")
        with reworded_errors():
            names, values, _ = self._run.slopes(*rows)
        if not self._layout["has_outputs"]:
            return self._means_and_sds(X, self._layout["numeric"], values, return_std)
        return self._means_and_sds(X, names[::2], values, return_std)

    @staticmethod
    def _means_and_sds(
        X: Table, names: list[str], values: bytearray, return_std: bool
    ) -> pd.DataFrame | tuple[pd.DataFrame, pd.DataFrame]:
        both = np.frombuffer(values).reshape(-1, len(names), 2)
        index = X.index if isinstance(X, pd.DataFrame) else None
        mean, sd = (pd.DataFrame(both[:, :, part], columns=names, index=index) for part in (0, 1))
        return (mean, sd) if return_std else mean

    def explain(self, X: Table) -> Any:  # noqa: ANN401
        """Each input's share of each row's prediction, as Shapley values: a `shap.Explanation` if `shap` is installed.

        Otherwise it is a `dhgp.Explanation` with the same fields. `values` and their sampling errors `error_std` are by
        row and input, and a row's `values` add up with its `base_values` to its prediction or probability. Several
        responses, or three or more classes, add a last axis.
        """
        rows = self._rows(X)
        inputs, outputs = self._layout["inputs"], self._layout["many_classes"] or self._layout["targets"]
        if len(self._layout["targets"]) > 1 and self._layout["class_columns"]:
            raise ValueError("one of the responses has classes; use output() for one response")
        with reworded_errors():
            _, cells, doubts = self._run.explain(*rows)
        for text in doubts:
            warn(text)
        by_output = np.frombuffer(cells).reshape(-1, len(outputs), 1 + 2 * len(inputs)).transpose(0, 2, 1)
        base, values, errors = np.split(by_output if len(outputs) > 1 else by_output[..., 0], [1, 1 + len(inputs)], 1)
        X = checked(X, self, least_rows=1)
        columns = dict(zip(self._names_of(X), vectors(X), strict=True))
        data = pd.DataFrame({name: series(columns[name]).to_numpy() for name in inputs}).to_numpy()
        return explanation(Explanation(values, base[:, 0], data, inputs, outputs if len(outputs) > 1 else None, errors))

    def summary(self, active_threshold: float = ACTIVE_THRESHOLD, *, details: bool = False) -> Summary:
        """How well the fit predicts, what matters and what to doubt, as a dictionary that prints as text.

        With `details` the text also has every input's figures, the members and the sampler's diagnostics.
        """
        check_is_fitted(self)
        with reworded_errors():
            fields, text, _ = self._run.summary(active_threshold, self._threads(), details)
        summary = Summary(json.loads(fields))
        summary["verdict"] = reworded(summary["verdict"])
        for key in ("warnings", "caveats"):
            summary[key] = [reworded(each) for each in summary[key]]
        warnings = [f"warning: {each}" for each in summary["warnings"] if details]
        summary.text = "\n".join([reworded(text).rstrip(), *warnings])
        return summary

    def importance(self, active_threshold: float = ACTIVE_THRESHOLD) -> pd.DataFrame:
        """A row for each input and each group, the most important first.

        `importance` is the total-effect Sobol index, with its 95% interval from `lower` to `upper`. `active` is the
        probability that it exceeds the threshold, `active_error` the Monte Carlo error of that, and `active_prior` its
        value under the prior. `main_effect` is the part without interactions, and `stand_ins` are the inputs that say
        nearly the same.
        """
        check_is_fitted(self)
        with reworded_errors():
            summary = json.loads(self._run.summary(active_threshold, self._threads(), None)[0])
        rows = [
            {
                "input": each["name"],
                "importance": each["importance"],
                "lower": each["importance_interval"][0],
                "upper": each["importance_interval"][1],
                "active": each["active"],
                "active_error": each.get("active_error"),
                "active_prior": each.get("active_prior"),
                "main_effect": each.get("main_effect"),
                "stand_ins": [other["name"] for other in each.get("stand_ins", [])],
            }
            for each in summary["inputs"] + summary["groups"]
        ]
        frame = pd.DataFrame(rows).astype(dict.fromkeys(["active_error", "active_prior", "main_effect"], float))
        frame = frame.set_index("input")
        return frame.sort_values("importance", ascending=False, kind="stable")

    def report(self, path: str | os.PathLike[str] | None = None, active_threshold: float = ACTIVE_THRESHOLD) -> Report:
        """The page of `dhgp report`, which a notebook shows inline.

        With a `path` it is also written there. It replaces only a report that is still as it was written.
        """
        check_is_fitted(self)
        with reworded_errors():
            page = self._run.report(active_threshold, self._threads())
            if path is not None:
                logging.getLogger("dhgp").warning(self._run.write_report(path, page))
        return Report(page)

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Writes a run folder, for `dhgp.load` and for the command line."""
        check_is_fitted(self)
        with reworded_errors():
            self._run.save(path, overwrite)
