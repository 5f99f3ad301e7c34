"""What every estimator does once it has a model."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Callable
from itertools import compress
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import DataConversionWarning, NotFittedError

from culmen.errors import DataError, listing, warn
from culmen.estimators.columns import NamedColumns
from culmen.estimators.exports import Exports
from culmen.estimators.results import Explanation, shares_of
from culmen.families.recipe import Kind, Recipe
from culmen.fitting.inputs import open_source
from culmen.fitting.scoring import accuracy, interval_ends, scored
from culmen.fitting.sources import Source
from culmen.kernels.threads import thread_count
from culmen.model import describe
from culmen.model.grouped import narrowed
from culmen.model.model import Model
from culmen.model.recipe import make_recipe, set_priors, user_priors
from culmen.shares.result import Shares
from culmen.tables.cells import is_dask
from culmen.tables.convert import scoring_values
from culmen.tables.frames import library_of, like
from culmen.tables.labels import sort_classes
from culmen.tables.schema import Label, Schema
from culmen.tables.values import Values

_SETTINGS = ("priors", "estimate", "shrinkage", "pooling", "smoothing", "random_state")
NEVER = -1e300
"""The score of an impossible class. scikit-learn's metrics refuse an infinite one."""


class Classifier(NamedColumns, Exports, ClassifierMixin, BaseEstimator):
    """The members that all of culmen's estimators share."""

    kind: ClassVar[Kind]
    priors: Any
    n_jobs: int | None
    _model: Model
    _library: Any = None
    """An empty frame of the library that the training table came in."""

    def _recipe(self) -> Recipe:
        thread_count(self.n_jobs)
        settings = vars(self)
        return make_recipe(
            self.kind, **{name: settings[name] for name in _SETTINGS if name in settings}
        )

    def _source(
        self, X: Any, y: Any, weights: Any, like: Schema | None = None, by: Any = None
    ) -> Source:
        """The training rows, whatever form they came in."""
        if getattr(y, "ndim", 1) == 2 and not is_dask(y) and y.shape[1] == 1:
            message = "A column-vector y was passed when a 1d array was expected."
            warnings.warn(message, DataConversionWarning, stacklevel=4)
        families = getattr(self, "families", None)
        asked: dict[str, Any] = {"families": families, "kind": self.kind, "like": like, "by": by}
        return open_source(X, y, weights, **asked, n_jobs=self.n_jobs)

    def _begin(self, X: Any, y: Any, weights: Any) -> tuple[Source, Recipe, tuple[Label, ...]]:
        """The rows and settings of a new fit, and the classes whose rows all weigh 0."""
        recipe, source = self._recipe(), self._source(X, y, weights)
        self._library = library_of(X)
        self.__dict__.pop("_names_in", None)
        if weights is None or not source.small:
            return source, recipe, ()
        classes, totals = (batch := source.collect()).classes, batch.class_weights()
        if totals.all() or not totals.any():
            return source, recipe, ()
        lost = tuple(compress(classes, totals == 0))
        if len(lost) == len(classes) - 1:
            warn(f"Every row of class {listing(lost)} weighs 0, so only one class is ever called.")
        if len(recipe.priors) == len(classes):
            recipe = narrowed(recipe, classes, tuple(compress(classes, totals)))
        return source, recipe, lost

    def _by_class(self, array: Any, fill: float, axis: int = 1) -> Any:
        """In the order of `classes_`, with `fill` for those that had no weight."""
        if not (model := self.model_).weightless:
            return array
        index = {label: c for c, label in enumerate(model.classes)}
        places = [index.get(label, len(index)) for label in self.classes_.tolist()]
        filled = np.full_like(np.take(array, [0], axis), fill)
        return np.take(np.concatenate([array, filled], axis), places, axis)

    def _adopt(self, model: Model) -> Self:
        self._model = model
        for note in model.notes:
            warn(note)
        return self

    @classmethod
    def _wrap(cls, model: Model) -> Self:
        """An estimator around a model, with the parameters that would fit it again."""
        estimator = cls()
        settings = {
            name: getattr(model.recipe, name) for name in _SETTINGS if name in vars(estimator)
        }
        if model.recipe.auto_shrinkage:
            settings["shrinkage"] = "auto"
        estimator.set_params(**settings | {"priors": user_priors(model.recipe)})
        estimator._model = model
        return estimator

    @property
    def model_(self) -> Model:
        """The engine's model, for culmen's own functions."""
        try:
            return self._model
        except AttributeError:
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted yet: call fit."
            ) from None

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    @property
    def classes_(self) -> np.ndarray:
        model = self.model_
        lost = model.weightless
        return np.array(sort_classes(model.classes + lost)) if lost else model.labels

    @property
    def priors_(self) -> np.ndarray:
        return np.asarray(self._by_class(self.model_.priors.copy(), 0.0, 0))

    @property
    def means_(self) -> np.ndarray:
        """(classes, numeric columns)."""
        return np.asarray(self._by_class(describe.means(self.model_), np.nan, 0))

    @property
    def covariances_(self) -> np.ndarray:
        """(classes, numeric columns, numeric columns)."""
        return np.asarray(self._by_class(describe.covariances(self.model_), np.nan, 0))

    @property
    def _schema(self) -> Schema:
        return self.model_.schema

    def _values(self, X: Any) -> Values:
        return scoring_values(X, self.model_.schema, None, self.n_jobs)

    def _scored(self, X: Any, score: Callable[..., Any], **options: Any) -> Any:
        """`score(model, values, n_jobs=, ...)` of the rows: now, or lazily for a Dask table."""
        return scored(X, self.model_, score, self.n_jobs, **options)

    def predict(self, X: Any) -> Any:
        """The likeliest class of each row. It never abstains; `decide` can."""
        return self._scored(X, _likeliest)

    def predict_proba(self, X: Any) -> Any:
        """The posterior probability of each class, as (rows, classes); lazy for a Dask table."""
        if type(X) is np.ndarray:  # One row is scored in microseconds, so every call counts.
            return self._by_class(self.model_.posterior(self._values(X), False, self.n_jobs), 0.0)
        return self._by_class(self._scored(X, Model.posterior), 0.0)

    def predict_log_proba(self, X: Any) -> Any:
        """The log of `predict_proba`, exact even where the probability rounds to 0."""
        return self._by_class(self._scored(X, Model.posterior, log=True), -np.inf)

    def decision_function(self, X: Any) -> Any:
        """The log odds of the second class; or with more than two, a score for each."""
        scores = self._by_class(self._scored(X, self._decisions), NEVER)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    @staticmethod
    def _decisions(model: Model, values: Values, n_jobs: int | None) -> np.ndarray:
        return np.asarray(np.maximum(model.posterior(values, True, n_jobs), NEVER))

    def predict_interval(self, X: Any, level: float = 0.95) -> tuple[Any, Any]:
        """`(low, high)`, each (rows, classes): a credible interval for each probability.

        It says how far the probability might move with other training rows, given the priors.
        """
        low, high = interval_ends(X, self.model_, level, self.n_jobs)
        return self._by_class(low, 0.0), self._by_class(high, 0.0)

    def predict_joint_log_proba(self, X: Any) -> Any:
        """Log prior plus log likelihood, before they are normalised."""
        return self._by_class(self._scored(X, _joint), -np.inf)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of labelled rows whose likeliest class is the right one."""
        return accuracy(self.model_, X, y, sample_weight, self.n_jobs)

    def typicality(self, X: Any) -> Any:
        """The chance that a true member of each class is at least this far out: (rows, classes)."""
        return self._by_class(self._scored(X, Model.typicality), 0.0)

    def decide(self, X: Any, certainty: float = 0.0, costs: Any = None) -> Any:
        """A table of decision, status, likeliest, probability, typicality and p_<class>.

        A row is `called` unless it falls short of `certainty` (`undecided`), does not fit its
        likeliest class (`atypical`), or has nothing measured (`no_data`). Calls are right at least
        as often as `certainty`, so a model of few rows needs a higher probability than that. With
        `costs[truth][call]`, the decision is the call with the least expected cost.
        """
        return like(self._scored(X, Model.decide, certainty=certainty, costs=costs), X, rows=True)

    def explain(self, row: Any) -> Explanation:
        """Prior, likelihood and posterior after each measurement of one row, in the order given."""
        return Explanation.of(self.model_.explain(row))

    def contributions(self, X: Any) -> Any:
        """Each column's part of the evidence, as (rows, columns, classes), in the training order.

        Between two classes, the parts and the log prior odds add up to the log odds.
        """
        return self._by_class(self._scored(X, Model.contributions), 0.0, 2)

    def estimate_shares(self, X: Any, level: float = 0.95) -> Shares:
        """What share of these rows is each class, and whether they are a mix of those classes.

        The priors play no part. A `LazyFrame` or a Dask table is streamed.
        """
        return shares_of(X, self.model_, level, self.n_jobs)

    def with_priors(self, priors: Any) -> Self:
        """A copy with other priors, or those that `estimate_shares` found. Nothing is refitted."""
        priors = priors.priors if isinstance(priors, Shares) else priors
        other = copy.copy(self)
        model, own = self.model_, priors
        if model.weightless and len((recipe := set_priors(model.recipe, priors)).priors) == len(
            self.classes_
        ):
            own = user_priors(narrowed(recipe, self.classes_.tolist(), model.classes))
        other.priors, other._model = priors, model.with_priors(own)
        return other

    def sample(self, n: int, random_state: Any = None) -> tuple[Any, np.ndarray]:
        """Draw `n` new rows and their labels: an array, or a frame if columns have names."""
        if not isinstance(n, int | np.integer) or n < 0:
            raise DataError(f"n must be a whole number, 0 or more, not {n!r}.")
        schema = self.model_.schema
        rows, codes = describe.sample(self.model_, n, np.random.default_rng(random_state))
        if not schema.named and not schema.levels:
            return rows, self.model_.labels[codes]
        import polars as pl

        def column(name: str, values: np.ndarray) -> pl.Series:
            series = pl.Series(name, values, nan_to_null=True)
            if name not in schema.levels:
                return series.cast(pl.String) if name in schema.texts else series
            return pl.Series(name, schema.levels[name], pl.String).gather(series.cast(pl.UInt32))

        frame = pl.DataFrame([column(name, rows[:, j]) for j, name in enumerate(schema.names)])
        return like(frame, self._library), self.model_.labels[codes]

    @property
    def _fitted(self) -> Model:
        return self.model_


def _likeliest(model: Model, values: Values, n_jobs: int | None) -> np.ndarray:
    return np.asarray(model.labels[model.likeliest(values, n_jobs)])


def _joint(model: Model, values: Values, n_jobs: int | None) -> np.ndarray:
    scores = model.log_likelihood(values, n_jobs)
    scores += model.log_priors
    return scores
