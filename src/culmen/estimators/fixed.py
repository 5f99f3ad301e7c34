"""The three textbook models."""

from __future__ import annotations

import copy
from multiprocessing.reduction import ForkingPickler
from typing import Any, Self

from msgspec.structs import replace

from culmen.errors import DataError, warn
from culmen.estimators.base import Classifier
from culmen.families.base import named
from culmen.families.recipe import Recipe
from culmen.families.registry import FAMILIES, NORMAL
from culmen.fitting.fit import summarize_source
from culmen.model import indicators
from culmen.model.estimate import estimate
from culmen.model.given import from_params
from culmen.model.model import Model
from culmen.model.summary import Summary
from culmen.model.training import Families
from culmen.tables.frames import library_of
from culmen.tables.labels import encode_labels, sort_classes
from culmen.tables.schema import Schema


class _Learning:
    """A summary that may grow, and its model, which is estimated only when someone asks."""

    def __init__(
        self, summary: Summary, recipe: Recipe, n_jobs: int | None, model: Model | None = None
    ) -> None:
        self.summary, self.recipe, self.n_jobs, self._model = summary, recipe, n_jobs, model

    @property
    def model(self) -> Model:
        if self._model is None:
            self._model = estimate(self.summary, self.recipe, partial=True, n_jobs=self.n_jobs)
            for note in self._model.notes:
                warn(note)
        return self._model

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle gets moments, as a model file does, and not the rows with gaps held for EM."""
        model = self._model
        if model is None and self.summary.counts.any():
            model = estimate(self.summary, self.recipe, partial=True, n_jobs=self.n_jobs)
        return self._with((model and model.summary) or self.summary.settled(self.n_jobs))

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # Learning more makes a new one.

    def _with(self, summary: Summary) -> tuple[Any, ...]:
        return _Learning, (summary, self.recipe, self.n_jobs, self._model)


# What passes between a program's own processes is never stored, and must still merge exactly.
ForkingPickler.register(_Learning, lambda learning: learning._with(learning.summary))


def _merged(first: Summary, second: Summary) -> Summary:
    """Both summaries as one, unless gaps that were filled for good would mislead the result."""
    merged = first.merge(second)
    whole = merged.open_moments
    if whole is None or not (first.counts.any() and second.counts.any()):
        return merged
    if (misled := whole.misled()).any():
        columns = indicators.inputs(merged.schema, merged.indicators)[0]
        shown = named([merged.schema.names[j] for j in columns], misled)
        raise DataError(
            f"A saved or pickled model had {shown} measured too seldom to be combined with these "
            "rows, since its gaps are filled for good. Learn from all the parts before saving, or "
            "fit a LazyFrame of them."
        )
    return merged


class FixedClassifier(Classifier):
    """A model whose shape is given, so that it can learn in parts."""

    _learning: _Learning

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from a table. Weights are frequencies; rows with no label are left out.

        `X` may be a Polars `LazyFrame`, or a Dask frame or array, of any size. `y` and
        `sample_weight` may name columns of `X`, which are then no features.
        """
        source, recipe, lost = self._begin(X, y, sample_weight)
        summary = summarize_source(source, recipe)
        model = estimate(summary, recipe, partial=bool(lost), n_jobs=self.n_jobs)
        model = replace(model, weightless=lost) if lost else model
        self._learning = _Learning(summary, recipe, self.n_jobs, model)
        return self._adopt(model)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from more rows, as if all had come in one `fit`.

        New classes may arrive at any time; `classes` only reserves their columns in advance.
        """
        before = self._summary() if self.__sklearn_is_fitted__() else None
        summary = self._summarize(X, y, sample_weight, before.schema if before else None)
        if classes is not None:
            reserved = sort_classes(summary.classes + encode_labels(classes)[0])
            summary = summary.over(summary.schema, reserved)
        return self._continue(summary if before is None else _merged(before, summary))

    def merge(self, other: Self) -> Self:
        """A new estimator, with this one's settings, that has learnt from the rows of both."""
        if type(other) is not type(self):
            raise DataError(f"A {type(self).__name__} cannot merge with a {type(other).__name__}.")
        return copy.copy(self)._continue(_merged(self._summary(), other._summary()))

    def _summarize(self, X: Any, y: Any, weights: Any, like: Schema | None = None) -> Summary:
        self._library = library_of(X)
        return summarize_source(self._source(X, y, weights, like), self._recipe())

    def _summary(self) -> Summary:
        summary = self._learning.summary if "_learning" in vars(self) else self.model_.summary
        if summary is None:
            what = "that borrows its rule" if self.model_.size else "made by from_params"
            raise DataError(f"A model {what} has no rows to add to. Fit one on data.")
        return summary

    def _continue(self, summary: Summary) -> Self:
        self._learning = _Learning(summary, self._recipe(), self.n_jobs)
        self.__dict__.pop("_model", None)
        return self

    @property
    def model_(self) -> Model:
        state = vars(self)
        return (
            self._learning.model
            if "_model" not in state and "_learning" in state
            else super().model_
        )

    def __sklearn_is_fitted__(self) -> bool:
        return "_learning" in vars(self) or "_model" in vars(self)

    @classmethod
    def from_params(
        cls, *, means: Any, sds: Any = None, covariances: Any = None, priors: Any = None
    ) -> Self:
        """A model from known parameters, each a mapping from class to values.

        Give `sds` or `covariances`; one value serves all classes. Means given as mappings from
        column name to value name the model's columns. Priors default to equal.
        """
        return cls._wrap(
            from_params(cls().set_params(priors=priors)._recipe(), means, sds, covariances)
        )


class NaiveBayes(FixedClassifier):
    """Columns that are independent within each class.

    Parameters
    ----------
    priors : None (class frequencies), "uniform", a mapping by class, or a sequence
    estimate : "unbiased" (divisor n-1), "mle" (divisor n) or "predictive" (Student-t)
    families : a name such as "lognormal", "poisson" or "multinomial", or a mapping by column
    smoothing : the count added to every level of a categorical or multinomial column
    n_jobs : threads; by default every core that the process may use
    """

    kind = "naive"

    def __init__(
        self,
        *,
        priors: Any = None,
        estimate: str = "unbiased",
        families: Families = None,
        smoothing: float = 1.0,
        n_jobs: int | None = None,
    ) -> None:
        self.priors = priors
        self.estimate = estimate
        self.families = families
        self.smoothing = smoothing
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if isinstance(self.families, str) and (family := FAMILIES.get(self.families)):
            tags.input_tags.sparse = family.support.discrete and not (
                family.has_levels or family.is_text
            )
            tags.input_tags.positive_only = family.support.least >= 0
        return tags

    @classmethod
    def _wrap(cls, model: Model) -> Self:
        estimator, schema = super()._wrap(model), model.schema
        if len(schema.groups) > 1:
            estimator.families = dict(zip(schema.names, schema.families, strict=True))
        elif not NORMAL.columns(schema):
            estimator.families = schema.families[0]
        return estimator


class QuadraticDiscriminant(FixedClassifier):
    """A multivariate normal for each class.

    Parameters
    ----------
    priors : None (class frequencies), "uniform", a mapping by class, or a sequence
    estimate : "unbiased" (divisor n-1), "mle" (divisor n) or "predictive" (Student-t)
    shrinkage : from 0 to 1; moves correlations toward zero. "auto" sets it from the rows
    pooling : from 0 to 1; moves each class's covariance toward the shared one
    n_jobs : threads; by default every core that the process may use
    """

    kind = "quadratic"

    def __init__(
        self,
        *,
        priors: Any = None,
        estimate: str = "unbiased",
        shrinkage: float | str = 0.0,
        pooling: float = 0.0,
        n_jobs: int | None = None,
    ) -> None:
        self.priors = priors
        self.estimate = estimate
        self.shrinkage = shrinkage
        self.pooling = pooling
        self.n_jobs = n_jobs
