"""Results that show themselves in a notebook."""

import html
from typing import Any


class Summary(dict[str, Any]):
    """The fields of `dhgp summary --json`. It prints as that command's text."""

    text = ""

    def __repr__(self) -> str:
        return self.text


class Report:
    """One HTML page, in `html`. A notebook shows it inline."""

    def __init__(self, page: str) -> None:
        self.html = page

    def _repr_html_(self) -> str:
        # The frame keeps the page's styles and the notebook's apart.
        style = "width:100%;height:48em;border:0;background:white"
        return f'<iframe title="dhgp report" sandbox style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'
