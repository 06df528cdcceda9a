"""What a study of the model needs: its hidden nodes, its draws for ArviZ, and comparisons of fits."""

import json
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, Literal, overload

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from . import _native
from ._base import Estimator
from ._columns import Table
from ._messages import reworded_errors, warn


class Researcher(Estimator):
    @overload
    def hidden(self, X: Table, return_std: Literal[False] = False) -> pd.DataFrame: ...
    @overload
    def hidden(self, X: Table, return_std: Literal[True]) -> tuple[pd.DataFrame, pd.DataFrame]: ...
    def hidden(self, X: Table, return_std: bool = False) -> pd.DataFrame | tuple[pd.DataFrame, pd.DataFrame]:
        """The posterior mean of each live hidden node, and on request its sd.

        The nodes have the summary's names. In every draw each is standardised over the training rows.
        """
        rows = self._rows(X)
        with reworded_errors():
            names, values, _ = self._run.hidden(*rows)
        return self._means_and_sds(X, names[::2], values, return_std)

    def to_arviz(
        self, with_rows: bool | None = None, *, train: tuple[Table, ...] | None = None, member: int = 1
    ) -> Any:  # noqa: ANN401
        """The draws of `dhgp export`: an `xarray.DataTree` for ArviZ 1, and an `InferenceData` for an earlier one.

        Parameters
        ----------
        with_rows : bool, optional
            Whether to add `observed_data`, `log_likelihood` and `posterior_predictive`. By default they are there if
            the fit holds its rows, as one of up to 2,000 does, or if `train` is given.
        train : tuple, optional
            The arguments that `fit` had.
        member : int
            Which of an ensemble's members, from 1 and in falling order of weight.
        """
        check_is_fitted(self)
        try:
            import arviz
            import xarray
        except ImportError as error:
            raise ImportError("to_arviz() needs ArviZ: pip install arviz") from error
        with reworded_errors():
            rows = self._labelled(*train) if train else None
            variables = self._run.variables(self._threads(), member, with_rows, rows)
        groups: dict[str, dict[str, Any]] = defaultdict(dict)
        for group, name, dtype, coordinates, values in variables:
            array = np.frombuffer(values).reshape([len(labels) for _, labels in coordinates])
            groups[group][name] = xarray.DataArray(array.astype(dtype, copy=False), coords=coordinates)
        attributes = self._layout["attributes"][member - 1]
        datasets = {name: xarray.Dataset(each, attrs=attributes) for name, each in groups.items()}
        return (
            arviz.InferenceData(**datasets)
            if arviz.__version__.startswith("0.")
            else xarray.DataTree.from_dict(datasets)
        )


def compare(fits: Mapping[str, Estimator]) -> pd.DataFrame:
    """The table of `dhgp compare` for some named fits of the same responses, the best first."""
    for each in fits.values():
        check_is_fitted(each)
    with reworded_errors():
        found = json.loads(_native.Fitted.compare([(str(name), each._run) for name, each in fits.items()]))
    for note in found["notes"]:
        warn(note)
    return pd.DataFrame(found["runs"]).assign(rows=found["rows"]).set_index("name")
