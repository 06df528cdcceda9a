"""Arrays and frames as the typed columns that the core reads."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime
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
        X = unmasked(X)
    elif isinstance(X, list | tuple):
        X = unmasked([unmasked(row) if np.ma.isMaskedArray(row) else row for row in X])
    return check_array(X, dtype=None, ensure_all_finite=False, ensure_min_samples=least_rows, estimator=estimator)


def unmasked(values: Vector) -> Vector:
    """A list or a masked array as an array that has a gap wherever it was masked. Anything else as it is."""
    if isinstance(values, list | tuple):
        # Without `object`, NumPy would turn the numbers among texts into texts.
        array = np.array(values, dtype=object)
        array[np.vectorize(lambda cell: cell is np.ma.masked, otypes=[bool])(array)] = None
        return array
    if not np.ma.isMaskedArray(values):
        return values
    match values.dtype.kind:
        case "f":
            return values.filled(np.nan)
        case "M" | "m":
            return values.filled(values.dtype.type("NaT"))
    return np.where(np.ma.getmaskarray(values), np.array(None), values.data.astype(object))


def own_names(X: Table) -> list[str] | None:
    """The labels of a frame's columns as texts, unless they only count the columns."""
    if not is_frame(X) or list(X.columns) == list(range(X.shape[1])):
        return None
    names = [str(label) for label in X.columns]
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"more than one column of X is called {name!r}")
    return names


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


def vectors(X: Table) -> Iterable[Vector]:
    """All the columns, which pandas gives sooner than one at a time."""
    if isinstance(X, pd.DataFrame):
        return (values for _, values in X.items())
    return (at(X, place) for place in range(X.shape[1]))


def series(values: Vector) -> pd.Series:
    if isinstance(values, pd.Series):
        return values
    # NumPy drops the zone of a series of Polars, and rounds its integers if it has gaps.
    dtype = getattr(values, "dtype", None)
    if zone := getattr(dtype, "time_zone", None):
        return pd.Series(np.asarray(values)).dt.tz_localize("UTC").dt.tz_convert(zone)
    if hasattr(dtype, "is_integer") and values.dtype.is_integer() and values.has_nulls():
        return pd.Series(values.to_list(), dtype=object)
    array = np.asarray(unmasked(values) if np.ma.isMaskedArray(values) or isinstance(values, list) else values)
    native = array.dtype.newbyteorder("=") if array.dtype.kind in "fiu" else array.dtype
    return pd.Series(array.astype(native, copy=False), copy=False)


def _is_category(values: Vector) -> bool:
    """A category of pandas, or a dictionary of Arrow."""
    dtype = getattr(values, "dtype", None)
    return isinstance(dtype, pd.CategoricalDtype) or hasattr(getattr(dtype, "pyarrow_dtype", None), "index_type")


def is_coded(values: Vector) -> bool:
    """Whether they are a category whose levels are no texts or truths."""
    return _is_category(values) and column("", values)[1] not in ("text", "booleans")


def _is_long(values: pd.Series) -> bool:
    """Whether float64 would round some of these integers."""
    return bool(values.count()) and max(-int(values.dropna().min()), int(values.dropna().max())) > 2**53


def _texts(values: pd.Series) -> list[str | None]:
    return [None if value is None else str(value) for value in values.to_numpy(object, na_value=None).tolist()]


def column(name: str, values: Vector) -> Column:
    if type(values) in (np.ndarray, pd.Series) and isinstance(values.dtype, np.dtype) and values.dtype == np.float64:
        return name, "numbers", np.require(np.asarray(values), requirements="A")
    values = series(values)
    is_category = _is_category(values)
    if is_category:
        values = pd.Series(values.tolist(), dtype=object)
    match pd.api.types.infer_dtype(values, skipna=True):
        case "integer" | "integer-na" if _is_long(values):
            return name, "integers", [None if text is None else int(text) for text in _texts(values)]
        case "floating" if getattr(values.dtype, "numpy_dtype", values.dtype) in (np.float16, np.float32):
            return name, "float32", _numbers(values, np.float32)
        case "floating" | "integer" | "integer-na" | "mixed-integer-float" | "decimal":
            return name, "numbers", _numbers(values, np.float64)
        case "boolean":
            return name, "booleans", values.to_numpy(object, na_value=None).tolist()
        case "string" | "interval":
            return name, "text", _texts(values)
        case "datetime64" | "datetime" | "date":
            return _dates(name, values)
        case "period":
            return _dates(name, pd.Series(pd.PeriodIndex(values).to_timestamp()))
        case "time":
            return _dates(name, values.map(lambda time: pd.Timestamp(f"1970-01-01 {time}"), na_action="ignore"))
        case "timedelta64" | "timedelta":
            return name, "durations", _numbers(pd.to_timedelta(values).dt.total_seconds(), np.float64)
    present = values.dropna()
    if present.empty:
        return name, "numbers", np.full(len(values), np.nan)
    if is_category:
        return name, "text", _texts(values)
    kinds = " and ".join(sorted({type(value).__name__ for value in present}))
    raise TypeError(
        f"column {name!r} holds values of type {kinds}, but each argument must be a column of strings alone, or of "
        "numbers, booleans or dates alone. Convert it, or name it in `ignore`"
    )


def _numbers(values: pd.Series, dtype: type) -> Floats:
    plain = isinstance(values.dtype, np.dtype) and values.dtype != object
    numbers = values.to_numpy(dtype) if plain else values.astype(object).where(values.notna(), np.nan).to_numpy(dtype)
    return np.asarray(np.require(numbers, requirements="A"))


def _zone_name(time: object) -> str | None:
    """The name of a time's zone, or its offset from UTC if the zone has no name."""
    if not isinstance(time, datetime) or time.tzinfo is None:
        return None
    return str(getattr(time.tzinfo, "key", None) or getattr(time.tzinfo, "zone", None) or time.strftime("%z"))


def _dates(name: str, values: pd.Series) -> Column:
    present = values.dropna()
    zones = {_zone_name(time) for time in (present if values.dtype == object else present.head(1))}
    if None in zones and len(zones) > 1:
        raise ValueError(f"column {name!r} has times with a zone and times without; give all of them one")
    times = pd.to_datetime(values, utc=True).dt.tz_localize(None).to_numpy().astype("datetime64[us]")
    days = np.where(np.isnat(times), np.nan, times.view(np.int64) / MICROSECONDS_A_DAY)
    return name, "dates", (days, "several" if len(zones) > 1 else next(iter(zones), None))
