"""Bayesian regression with the Deep Horseshoe Gaussian Process, as scikit-learn estimators."""

import importlib
import os
import sys
from typing import TYPE_CHECKING

from ._native import VERSION

if TYPE_CHECKING:
    from ._public import (
        DHGPClassifier,
        DHGPRegressor,
        DHGPWarning,
        Explanation,
        MixingWarning,
        Report,
        Summary,
        compare,
        load,
    )

__all__ = [
    "DHGPClassifier",
    "DHGPRegressor",
    "DHGPWarning",
    "Explanation",
    "MixingWarning",
    "Report",
    "Summary",
    "compare",
    "load",
]
__version__ = VERSION

# Mesa's device-selection layer looks for a display and prints an error where there is no desktop session.
if sys.platform == "linux" and "XDG_RUNTIME_DIR" not in os.environ:
    os.environ.setdefault("NODEVICE_SELECT", "1")

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # The command would otherwise wait a second for scikit-learn.
        if name in __all__:
            return getattr(importlib.import_module("._public", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
