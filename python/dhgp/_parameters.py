"""The parameters that both estimators have, and their spelling as flags."""

import csv
import io
import numbers
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import timedelta
from typing import Any, Literal, TypeAlias

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

# Columns by their names, or by their places from 0.
Names: TypeAlias = str | int | Sequence[str | int]
Switch: TypeAlias = Literal["auto", "yes", "no"] | bool

LISTS = {"inputs", "ignore", "categorical", "active"}
SINGLES = {"validate_by", "time", "weights", "noise_column", "offset", "log_offset"}
PAIRS = {"depth": "..", "width": "..", "knots": ",", "tau": ","}
# Those that predictions take too.
PREDICTION = {"device", "adapter", "arithmetic", "n_jobs", "na", "dates"}


@dataclass(repr=False, eq=False, kw_only=True)
class Parameters(BaseEstimator):
    effort: Literal["quick", "normal", "thorough"] = "normal"
    members: int | Literal["auto"] = "auto"
    max_time: float | str | timedelta | None = None
    random_state: int | np.random.RandomState | None = 0
    n_jobs: int | None = None
    progress: bool | None = None

    inputs: Names | None = None
    ignore: Names | None = None
    categorical: Names | None = None
    missing: Literal["auto", "error", "drop"] = "auto"
    na: str | float | Sequence[str | float] | None = None
    dates: Literal["day-first", "month-first"] | None = None
    group: Mapping[str, Names] | None = None
    validate_by: Names | None = None
    time: str | int | None = None
    weights: str | int | None = None

    depth: int | tuple[int, int] | str = "auto"
    width: int | tuple[int, int] | str = "auto"
    knots: int | tuple[int, int] | str = "auto"
    prior: Literal["horseshoe", "exponential", "oracle"] = "horseshoe"
    tau: float | tuple[float, float] | str = "auto"
    active: Names | None = None
    smoothness: float | None = None
    jitter: float | None = None
    alpha: float = 0.9
    scale: Literal["auto", "none"] = "auto"
    reach: float | None = None
    plain: bool = False
    linear: Switch = "auto"
    model_seed: int = 1
    like: str | os.PathLike[str] | None = None

    compress: Switch = "auto"
    chains: int | None = None
    warmup: int | None = None
    draws: int | None = None
    budget: int | None = None
    device: Literal["auto", "cpu", "gpu"] = "auto"
    adapter: str | int | None = None
    arithmetic: Literal["auto", "f64", "f32"] = "auto"
    gpu_search: bool = False

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters by name."""
        return {name: vars(self)[name] for name in self._get_param_names()}

    def _threads(self) -> int | None:
        return None if self.n_jobs is None else int(effective_n_jobs(self.n_jobs))

    def _flags(self, names: Sequence[str], only: set[str] | None = None) -> list[str]:
        """The parameters that differ from their defaults. `names` are those of X's columns."""
        flags = []
        for field in fields(self):
            name, value = field.name, vars(self)[field.name]
            is_default = type(value) is type(field.default) and value == field.default
            if is_default or name == "progress" or (only and name not in only):
                continue
            flag = "--" + name.replace("_", "-")
            if name == "random_state":
                seed = value if isinstance(value, numbers.Integral) else check_random_state(value).randint(2**31 - 1)
                flags.append(f"--seed={seed}")
            elif name == "n_jobs":
                flags.append(f"--threads={self._threads()}")
            elif field.default is False:
                flags += [flag] if truth(name, value) else []
            elif name == "group":
                flags += [f"{flag}={key}={line(named(name, each, names))}" for key, each in dict(value).items()]
            elif name in LISTS:
                flags += [f"{flag}={each if name == 'active' else line([each])}" for each in named(name, value, names)]
            else:
                flags.append(f"{flag}={spelt(name, value, names)}")
        return flags


def truth(parameter: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"`{parameter}` must be True or False, not {value!r}")
    return bool(value)


def listed(value: object) -> list[object]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def line(texts: Iterable[object]) -> str:
    out = io.StringIO()
    csv.writer(out, lineterminator="").writerow(texts)
    return out.getvalue()


def named(parameter: str, value: object, names: Sequence[str]) -> list[str]:
    def name(each: object) -> str:
        if isinstance(each, str):
            return each
        if isinstance(each, int | np.integer) and not isinstance(each, bool) and -len(names) <= each < len(names):
            if str(each) in names and names[int(each)] != str(each):
                raise ValueError(
                    f"`{parameter}`: {each} is one column's label and another's place; pass the label as a text"
                )
            return names[int(each)]
        if isinstance(each, int | np.integer) and str(each) in names:
            return str(each)
        raise ValueError(
            f"`{parameter}` takes columns' names, or their places from 0 to {len(names) - 1}, not {each!r}"
        )

    return [] if value is None else [name(each) for each in listed(value)]


def spelt(parameter: str, value: object, names: Sequence[str]) -> str:
    if parameter in SINGLES:
        return ",".join(named(parameter, value, names))
    if parameter == "na":
        return line(listed(value))
    if parameter in PAIRS:
        return PAIRS[parameter].join(map(str, listed(value)))
    if parameter in ("local", "linear", "compress") and isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, timedelta):
        return str(value.total_seconds())
    return "none" if value is None else str(value)
