"""The public names. Pickles and messages know them by the package's own, wherever they are defined."""

from ._estimators import DHGPClassifier, DHGPRegressor, load
from ._messages import DHGPWarning, MixingWarning
from ._research import compare
from ._results import Explanation, Report, Summary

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

for _name in __all__:
    globals()[_name].__module__ = "dhgp"
