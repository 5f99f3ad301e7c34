"""culmen: a Bayesian classifier for tables of measurements.

Names load on first use, so that importing culmen, and its command line, start quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from culmen import forks  # noqa: F401  It must be watching before any thread imports the rest.
from culmen.errors import DataError, DataWarning
from culmen.version import __version__ as __version__

if TYPE_CHECKING:
    from culmen import plot as plot
    from culmen.data import penguins as penguins
    from culmen.estimators.auto import BayesClassifier as BayesClassifier
    from culmen.estimators.fixed import NaiveBayes as NaiveBayes
    from culmen.estimators.fixed import QuadraticDiscriminant as QuadraticDiscriminant
    from culmen.estimators.linear import LinearDiscriminant as LinearDiscriminant
    from culmen.estimators.loading import load as load
    from culmen.estimators.per_group import PerGroup as PerGroup
    from culmen.estimators.studies import evaluate as evaluate
    from culmen.estimators.studies import rank_features as rank_features
    from culmen.estimators.studies import separation as separation
    from culmen.files.reader import read as read


_HOMES = {
    "BayesClassifier": "estimators.auto",
    "LinearDiscriminant": "estimators.linear",
    "NaiveBayes": "estimators.fixed",
    "PerGroup": "estimators.per_group",
    "QuadraticDiscriminant": "estimators.fixed",
    "evaluate": "estimators.studies",
    "load": "estimators.loading",
    "penguins": "data",
    "rank_features": "estimators.studies",
    "read": "files.reader",
    "separation": "estimators.studies",
}

__all__ = ["DataError", "DataWarning", "plot", *_HOMES]  # noqa: PLE0604


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module("culmen.plot")
    if name not in _HOMES:
        raise AttributeError(f"module 'culmen' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"culmen.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
