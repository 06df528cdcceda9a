"""The results that are neither arrays nor frames."""

import html
from dataclasses import dataclass
from typing import Any

import numpy.typing as npt

from ._columns import Floats


class Summary(dict[str, Any]):
    """The fields of `dhgp summary --json`. It prints as that command's text."""

    text = ""

    def __repr__(self) -> str:
        return self.text


@dataclass(eq=False)
class Explanation:
    """The result of `explain` where `shap` is not installed. `shap.Explanation(**vars(this))` converts it."""

    values: Floats
    base_values: Floats
    data: npt.NDArray[Any]
    feature_names: list[str]
    output_names: list[str] | None
    error_std: Floats


def explanation(own: Explanation) -> Any:  # noqa: ANN401
    try:
        import shap
    except ImportError:
        return own
    return shap.Explanation(**vars(own))


class Report:
    """One HTML page, in `html`. A notebook shows it inline."""

    def __init__(self, page: str) -> None:
        self.html = page

    def _repr_html_(self) -> str:
        # The frame keeps the page's styles and the notebook's apart.
        style = "width:100%;height:48em;border:0;background:white"
        return f'<iframe title="dhgp report" sandbox style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'
