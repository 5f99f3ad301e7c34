"""From a model, or its file, to an estimator."""

import os

from culmen.estimators.auto import BayesClassifier
from culmen.estimators.base import Classifier
from culmen.estimators.fixed import NaiveBayes, QuadraticDiscriminant
from culmen.estimators.linear import LinearDiscriminant
from culmen.estimators.per_group import PerGroup
from culmen.model import file
from culmen.model.grouped import Fitted, Grouped
from culmen.model.model import Model

_ESTIMATORS: tuple[type[Classifier], ...] = (
    BayesClassifier,
    NaiveBayes,
    LinearDiscriminant,
    QuadraticDiscriminant,
)


def wrap(model: Fitted) -> Classifier | PerGroup:
    """The fitted estimator of a model's kind."""
    if isinstance(model, Grouped):
        return PerGroup._wrap(model, _single(model.models[0]))
    return _single(model)


def _single(model: Model) -> Classifier:
    return next(
        estimator for estimator in _ESTIMATORS if estimator.kind == model.recipe.kind
    )._wrap(model)


def load(path: str | os.PathLike[str]) -> Classifier | PerGroup:
    """Open a model file that `save` or `culmen fit -o` wrote."""
    return wrap(file.load(path))
