"""What the core says, in Python's terms: exceptions, warnings and a progress bar that name parameters."""

import logging
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from sklearn.exceptions import ConvergenceWarning
from tqdm import tqdm


class DHGPWarning(UserWarning):
    """A reason to doubt a fit or a prediction, or something that was left out of it."""


class MixingWarning(DHGPWarning, ConvergenceWarning):
    """The chains were too short, or did not agree."""


MIXING = {
    "ChainsDisagree",
    "FewEffectiveDraws",
    "NoiseMixing",
    "QuickFit",
    "TimeLimit",
    "UncertainDepth",
    "UncertainInputs",
}
NAMES = {"seed": "random_state", "threads": "n_jobs", "weights": "sample_weight", "target": "y", "out": "path"}
PHRASES = {
    "`dhgp resume`": "a new fit",
    "`dhgp summary --json`": "summary()",
    "`dhgp score`": "score()",
    "; --target chooses the column": "",
    "pass --overwrite": "pass overwrite=True",
    "has only one level": "has only one class",
}
WORDS = (
    "auto|yes|no|none|all|log|cpu|gpu|f32|f64|quick|normal|thorough|gaussian|student|bernoulli|poisson|"
    "negative-binomial|constant|varying|horseshoe|exponential|oracle|drop|day-first|month-first"
)
NUMBER = r"-?\d+(?:\.\d+)?(?:e-?\d+)?"
FLAG = re.compile(
    r'"(?:\\.|[^"\\\n])*"'  # A user's own text stays as it is.
    rf"|(?<![\w-])(?P<quote>['`]?)--(?P<name>[a-z][a-z-]*[a-z])"
    rf"(?: <[^>]*>| (?:(?P<word>{WORDS})\b|(?P<numbers>{NUMBER}(?:(?:,|\.\.){NUMBER})?)))?(?P=quote)"
)


def _parameter(match: re.Match[str]) -> str:
    if not match["name"]:
        return match[0]
    name = NAMES.get(match["name"], match["name"].replace("-", "_"))
    if match["word"]:
        return f'{name}="{match["word"]}"'
    if match["numbers"]:
        first, *second = re.split(r",|\.\.", match["numbers"])
        return f"{name}=({first}, {second[0]})" if second else f"{name}={first}"
    return f"`{name}`"


def reworded(text: str) -> str:
    for old, new in PHRASES.items():
        text = text.replace(old, new)
    return FLAG.sub(_parameter, text)


@contextmanager
def reworded_errors() -> Iterator[None]:
    try:
        yield
    except (ValueError, RuntimeError) as error:
        if type(error) not in (ValueError, RuntimeError):
            raise
        raise type(error)(reworded(str(error))) from None


def warn(text: str, kind: str = "") -> None:
    """Warns at the first line outside this package."""
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__package__") == "dhgp":
        level += 1
        frame = frame.f_back
    warnings.warn(reworded(text), MixingWarning if kind in MIXING else DHGPWarning, stacklevel=level)


class Bar(tqdm):
    # Its watching thread would outlive the fit.
    monitor_interval = 0


class Listener:
    """Hears a call's events. With `show=None` its bar shows in a terminal or a notebook."""

    def __init__(self, show: bool | None = False) -> None:
        self.notes: list[str] = []
        self.show = ("ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())) if show is None else show
        self.bar: Bar | None = None

    def note(self, text: str) -> None:
        self.notes.append(reworded(text))
        logging.getLogger("dhgp").info(self.notes[-1])
        if re.search("(is|are) left out|^left out as an identifier|no training row had|have empty results", text):
            warn(text)

    def warning(self, kind: str, text: str) -> None:
        warn(text, kind)

    def progress(self, fraction: float, text: str) -> None:
        if self.show:
            self.bar = self.bar or Bar(
                total=1, leave=False, miniters=0, bar_format="{bar:30} {percentage:3.0f}%  {desc}"
            )
            self.bar.set_description_str(text, refresh=False)
            self.bar.update(fraction - self.bar.n)

    def close(self) -> None:
        if self.bar:
            self.bar.close()
