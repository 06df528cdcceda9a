"""Arrays and frames as the typed columns that the core reads."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import pandas as pd
from sklearn.utils import check_array

# An array, nested lists, or a frame of pandas or Polars.
Table: TypeAlias = Any
# An array, a list or a series.
Vector: TypeAlias = Any
Floats: TypeAlias = npt.NDArray[np.float64]
# A name, a kind and the values.
Column: TypeAlias = tuple[str, str, object]

MICROSECONDS_A_DAY = 86_400e6


def is_frame(X: Table) -> bool:
    return hasattr(X, "columns") and hasattr(X, "shape")


def checked(X: Table, estimator: object, least_rows: int) -> Table:
    """A frame as it is, and anything else as an array of two dimensions. Nothing large is copied."""
    if hasattr(X, "collect"):
        raise TypeError("X is a lazy frame; call its collect() first")
    if is_frame(X):
        if X.shape[0] < least_rows or not X.shape[1]:
            raise ValueError(f"X has {X.shape[0]} samples of {X.shape[1]} columns, and needs {least_rows} of one")
        return X
    if np.ma.isMaskedArray(X):
        X = np.ma.filled(X.astype(float), np.nan)
    elif isinstance(X, list | tuple):
        # NumPy would turn the numbers among texts into texts.
        X = np.array(X, dtype=object)
    return check_array(X, dtype=None, ensure_all_finite=False, ensure_min_samples=least_rows, estimator=estimator)


def own_names(X: Table) -> list[str] | None:
    """The names of a frame's columns, if they are texts."""
    if not is_frame(X) or not all(isinstance(name, str) for name in X.columns):
        return None
    for name, count in Counter(X.columns).items():
        if count > 1:
            raise ValueError(f"more than one column of X is called {name!r}")
    return list(X.columns)


def numbered(count: int) -> list[str]:
    return [f"x{place}" for place in range(count)]


def unused(name: object, usual: str, taken: Iterable[str]) -> str:
    """A name for one more column: `name` if that is a text, and none that is taken."""
    chosen = name if isinstance(name, str) and name else usual
    while chosen in taken:
        chosen += "_"
    return chosen


def at(X: Table, place: int) -> Vector:
    return X.iloc[:, place] if isinstance(X, pd.DataFrame) else X[:, place]


def series(values: Vector) -> pd.Series:
    if isinstance(values, pd.Series):
        return values
    array = np.asarray(values)
    native = array.dtype.newbyteorder("=") if array.dtype.kind in "fiu" else array.dtype
    return pd.Series(array.astype(native, copy=False), copy=False)


def is_coded(values: Vector) -> bool:
    """Whether they are a category whose levels are numbers or dates."""
    dtype = getattr(values, "dtype", None)
    return isinstance(dtype, pd.CategoricalDtype) and dtype.categories.dtype.kind in "fiuM"


def column(name: str, values: Vector) -> Column:
    values = series(values)
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(object)
    match pd.api.types.infer_dtype(values, skipna=True):
        case "floating" if getattr(values.dtype, "numpy_dtype", values.dtype) in (np.float16, np.float32):
            return name, "float32", _numbers(values, np.float32)
        case "floating" | "integer" | "mixed-integer-float" | "decimal":
            return name, "numbers", _numbers(values, np.float64)
        case "boolean":
            return name, "booleans", values.to_numpy(object, na_value=None).tolist()
        case "string" | "interval":
            return name, "text", [None if gap else str(text) for text, gap in zip(values, values.isna(), strict=True)]
        case "datetime64" | "datetime" | "date":
            return name, "dates", _days(values)
        case "period":
            return name, "dates", _days(pd.Series(pd.PeriodIndex(values).to_timestamp()))
        case "time":
            return name, "dates", _days(values.map(lambda time: pd.Timestamp(f"1970-01-01 {time}"), na_action="ignore"))
        case "timedelta64" | "timedelta":
            return name, "numbers", _numbers(pd.to_timedelta(values).dt.total_seconds(), np.float64)
    present = values.dropna()
    if present.empty:
        return name, "numbers", np.full(len(values), np.nan)
    kinds = " and ".join(sorted({type(value).__name__ for value in present}))
    raise TypeError(
        f"column {name!r} holds values of type {kinds}, but each argument must be a column of strings alone, or of "
        "numbers, booleans or dates alone. Convert it, or name it in `ignore`"
    )


def _numbers(values: pd.Series, dtype: type) -> Floats:
    plain = isinstance(values.dtype, np.dtype) and values.dtype != object
    numbers = values.to_numpy(dtype) if plain else values.astype(object).where(values.notna(), np.nan).to_numpy(dtype)
    return np.asarray(np.require(numbers, requirements="A"))


def _days(values: pd.Series) -> Floats:
    times = pd.to_datetime(values, utc=True).dt.tz_localize(None).to_numpy().astype("datetime64[us]")
    return np.where(np.isnat(times), np.nan, times.view(np.int64) / MICROSECONDS_A_DAY)
