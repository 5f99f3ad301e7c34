"""One model for each value of a column."""

from __future__ import annotations

import copy
from typing import Any, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.validation import check_is_fitted

from culmen.errors import DataError, warn
from culmen.estimators.base import Classifier
from culmen.estimators.columns import NamedColumns
from culmen.estimators.exports import Exports
from culmen.estimators.results import Explanation, shares_of
from culmen.fitting.fit import fit
from culmen.fitting.scoring import accuracy, interval_ends, scored
from culmen.fitting.sources import Source
from culmen.model.grouped import Grouped
from culmen.model.recipe import user_priors
from culmen.shares.result import Shares
from culmen.tables.cells import is_dask
from culmen.tables.frames import like
from culmen.tables.schema import Schema
from culmen.tables.values import Values


def _likeliest(model: Grouped, values: Values, n_jobs: int | None, objects: bool) -> np.ndarray:
    """`objects` fixes the type in advance, which a lazy result needs."""
    calls = model.likeliest(values, n_jobs)
    labels, lost = model.labels[calls], calls < 0
    return np.where(lost, np.array(None), labels) if objects or lost.any() else np.asarray(labels)


class PerGroup(NamedColumns, Exports, ClassifierMixin, BaseEstimator):
    """A model for each value of a column, such as one for each species or colony.

    A row whose group is missing, or was not seen in training, gets no call.

    Parameters
    ----------
    model : one of culmen's estimators; its settings serve every group
    by : the name or position of the column of X that holds the groups, or a list of several
    borrow : whether the groups share one rule, each at its own size. Unlabelled rows are then
        learnt from too, and a group with no labels gets calls. With `None`, the textbook models
        stay apart and `BayesClassifier` chooses
    """

    model_: Grouped

    def __init__(self, model: Classifier, by: Any, borrow: bool | None = None) -> None:
        self.model = model
        self.by = by
        self.borrow = borrow

    @classmethod
    def _wrap(cls, grouped: Grouped, example: Classifier) -> Self:
        model = clone(example).set_params(priors=user_priors(grouped.recipe))
        by = grouped.by if len(grouped.by_columns) == 1 else list(grouped.by_columns)
        estimator = cls(model, by, True if all(m.size for m in grouped.models) else None)
        estimator.model_ = grouped
        return estimator

    def _source(self, X: Any, y: Any, weights: Any) -> Source:
        if not isinstance(self.model, Classifier):
            raise DataError("PerGroup takes one of culmen's estimators, as in NaiveBayes().")
        if self.by is None:
            raise DataError("by must be the name, or the position, of one of the columns of X.")
        if self.borrow not in (None, True, False):
            raise DataError(f"borrow must be True, False or None, not {self.borrow!r}.")
        return self.model._source(X, y, weights, by=self.by)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn each group's model. A `LazyFrame` or Dask frame is streamed."""
        source = self._source(X, y, sample_weight)
        self.model_ = cast(Grouped, fit(source, self.model._recipe(), self.borrow))
        for note in self.model_.notes:
            warn(note)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    @property
    def _fitted(self) -> Grouped:
        check_is_fitted(self, "model_")
        return self.model_

    @property
    def classes_(self) -> np.ndarray:
        """The classes of all groups together."""
        return self._fitted.labels

    @property
    def models_(self) -> dict[str, Classifier]:
        """Each group's fitted estimator."""
        pairs = zip(self._fitted.groups, self._fitted.models, strict=True)
        return {group: type(self.model)._wrap(model) for group, model in pairs}

    @property
    def _schema(self) -> Schema:
        return self._fitted.schema

    def predict_proba(self, X: Any) -> Any:
        """(rows, classes): 0 for a class that the row's group lacks, NaN for an unseen group."""
        return scored(X, self._fitted, Grouped.posterior, self.model.n_jobs)

    def predict_interval(self, X: Any, level: float = 0.95) -> tuple[Any, Any]:
        """As the estimators' `predict_interval`, laid out as `predict_proba` is."""
        return interval_ends(X, self._fitted, level, self.model.n_jobs)

    def predict(self, X: Any) -> Any:
        """The likeliest class of each row; `None` where its group has no model."""
        return scored(X, self._fitted, _likeliest, self.model.n_jobs, objects=is_dask(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of labelled rows that are called right; a row with no model counts as wrong."""
        return accuracy(self._fitted, X, y, sample_weight, self.model.n_jobs)

    def typicality(self, X: Any) -> Any:
        """As the estimators' `typicality`, laid out as `predict_proba` is."""
        return scored(X, self._fitted, Grouped.typicality, self.model.n_jobs)

    def decide(self, X: Any, certainty: float = 0.0, costs: Any = None) -> Any:
        """As the estimators' `decide`. A row whose group has no model is `no_model`."""
        options = {"certainty": certainty, "costs": costs}
        table = scored(X, self._fitted, Grouped.decide, self.model.n_jobs, **options)
        return like(table, X, rows=True)

    def explain(self, row: Any) -> Explanation:
        """Explain one row, which must hold its group, by that group's model."""
        return Explanation.of(self._fitted.explain(row))

    def contributions(self, X: Any) -> Any:
        """As a single model's, within each row's group. The group's own column has no part."""
        return scored(X, self._fitted, Grouped.contributions, self.model.n_jobs)

    def estimate_shares(self, X: Any, level: float = 0.95) -> Shares:
        """As the estimators' `estimate_shares`, with each group's own under `groups`."""
        return shares_of(X, self._fitted, level, self.model.n_jobs)

    def with_priors(self, priors: Any) -> Self:
        """A copy with other priors in every group. From `estimate_shares`, each gets its own."""
        other = copy.copy(self)
        if isinstance(priors, Shares):
            other.model_ = cast(Grouped, priors.as_priors_of(self._fitted))
            return other
        other.model_ = self._fitted.with_priors(priors)
        other.model = clone(self.model).set_params(priors=priors)
        return other
