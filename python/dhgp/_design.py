"""Sequential design: what to run next, and adding the results."""

import copy
from collections.abc import Iterable, Mapping
from contextlib import closing
from typing import Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from ._columns import MICROSECONDS_A_DAY, Floats, Table, Vector, at, checked, series
from ._messages import Listener, reworded_errors, warn
from ._parameters import line, listed
from ._research import Researcher


class Designer(Researcher):
    def suggest(
        self,
        goal: str = "min",
        count: int = 1,
        *,
        bounds: Mapping[str, object] | None = None,
        subject_to: str | Iterable[str] = (),
        target: str | None = None,
        candidates: Table | None = None,
        pending: Table | None = None,
        random_state: int = 0,
    ) -> pd.DataFrame:
        """The rows to run next: their inputs, then `acquisition`, `mean` and `sd`.

        For an optimum, `attrs["best"]` has the inputs of the training row that is best by the model.

        Parameters
        ----------
        goal : "min", "max", "learn", or a text such as "contour=0.5"
        count : int
            The size of the batch.
        bounds : dict
            For some inputs `(low, high)`, one value, a list of levels, or a set of numbers. The others keep to their
            training ranges. An input of whole numbers stays so, unless its bounds are floats.
        subject_to : str or list of str
            Linear constraints on the inputs, as in "a+2*b<=10" or "a+b=1", and bounds on responses, as in "cost<=5".
        target : str
            Which of several responses, or which class's probability.
        candidates : like X
            The only rows that may be suggested. The result has their index.
        pending : like X
            Rows that are being run already.
        """
        check_is_fitted(self)
        names = self._layout["inputs"]
        flags = [f"--goal={goal}", f"--count={count}", f"--seed={random_state}"]
        for name, values in (bounds or {}).items():
            is_range = name in self._layout["numeric"] and not isinstance(values, set) and len(listed(values)) <= 2
            joint = ".." if is_range else "|"
            flags.append(f"--bounds={line([f'{name}={joint.join(map(str, listed(values)))}'])}")
        flags += [f"--subject-to={constraint}" for constraint in listed(subject_to)]
        flags += [] if target is None else [f"--target={target}"]
        flags += self._flags(self._names, {"n_jobs", "na", "dates"})
        offered, running = (
            None if rows is None else self._columns(rows, least_rows=0) for rows in (candidates, pending)
        )
        with reworded_errors():
            numbers, best = self._run.suggest(offered, running, flags, Listener())
        found = np.frombuffer(numbers).reshape(-1, len(names) + 4)
        if len(found) < count:
            warn(f"only {len(found)} rows are left to suggest")
        if candidates is None:
            rows = pd.DataFrame({name: self._values(j, found[:, j + 1]) for j, name in enumerate(names)})
        else:
            table = checked(candidates, self, least_rows=0)
            whole = pd.DataFrame({name: series(at(table, place)) for place, name in enumerate(self._names_of(table))})
            rows = whole.iloc[found[:, 0].astype(int)]
        rows = pd.concat([rows, pd.DataFrame(found[:, -3:], rows.index, ["acquisition", "mean", "sd"])], axis=1)
        if best is not None:
            rows.attrs["best"] = {
                name: next(iter(self._values(j, np.array(best[j : j + 1])))) for j, name in enumerate(names)
            }
        return rows

    def _values(self, place: int, values: Floats) -> Vector:
        name = self._layout["inputs"][place]
        if levels := self._layout["levels"][place]:
            return [levels[int(value)] for value in values]
        if name in self._layout["dates"]:
            times = pd.DatetimeIndex(np.round(values * MICROSECONDS_A_DAY).astype("datetime64[us]"))
            zone = self._layout["zones"].get(name)
            return times.tz_localize("UTC").tz_convert("UTC" if zone == "unknown" else zone) if zone else times
        return values.astype(bool) if name in self._layout["booleans"] else values

    def update(
        self, X: Table, y: Vector, sample_weight: Vector | None = None, *, train: tuple[Table, ...] | None = None
    ) -> Self:
        """A new estimator of this one's rows and some more, which on many rows starts from its chains.

        This one stays as it is. Rows that it already has are not added again. A fit of over 2,000 rows does not hold
        them, and needs `train`: the arguments that `fit` had.
        """
        check_is_fitted(self)
        more = self._labelled(X, y, sample_weight)
        flags = self._flags(self._names, {"n_jobs"})
        with reworded_errors(), closing(Listener(self.progress)) as listener:
            run = self._run.update(more, self._labelled(*train) if train else None, flags, listener)
        return copy.copy(self)._conclude(run, self._names, listener)
