"""What every estimator does once it has a model."""

from __future__ import annotations

import copy
import os
import warnings
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import DataConversionWarning, NotFittedError

from culmen.errors import DataError, warn
from culmen.estimators.results import Explanation, shares_of
from culmen.families.recipe import Kind, Recipe
from culmen.fitting.inputs import open_source
from culmen.fitting.scoring import accuracy, interval_ends, scored
from culmen.fitting.sources import Source
from culmen.kernels.threads import thread_count
from culmen.model import describe, file
from culmen.model.model import Model
from culmen.model.recipe import make_recipe, user_priors
from culmen.shares.result import Shares
from culmen.tables.cells import is_dask
from culmen.tables.convert import scoring_values
from culmen.tables.frames import like
from culmen.tables.schema import Schema
from culmen.tables.values import Values

_SETTINGS = ("priors", "estimate", "shrinkage", "pooling", "smoothing", "random_state")


class Classifier(ClassifierMixin, BaseEstimator):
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
        return open_source(X, y, weights, families=families, like=like, by=by, n_jobs=self.n_jobs)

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
        return self.model_.labels

    @property
    def priors_(self) -> np.ndarray:
        return self.model_.priors.copy()

    @property
    def means_(self) -> np.ndarray:
        """(classes, numeric columns)."""
        return describe.means(self.model_)

    @property
    def covariances_(self) -> np.ndarray:
        """(classes, numeric columns, numeric columns)."""
        return describe.covariances(self.model_)

    @property
    def n_features_in_(self) -> int:
        return len(self.model_.schema.names)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not self.model_.schema.named:
            raise AttributeError("The model was fitted on columns without names.")
        return np.array(self.model_.schema.names, object)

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
            return self.model_.posterior(self._values(X), False, self.n_jobs)
        return self._scored(X, Model.posterior)

    def predict_log_proba(self, X: Any) -> Any:
        """The log of `predict_proba`, exact even where the probability rounds to 0."""
        return self._scored(X, Model.posterior, log=True)

    def predict_interval(self, X: Any, level: float = 0.95) -> tuple[Any, Any]:
        """`(low, high)`, each (rows, classes): a credible interval for each probability.

        It says how far the probability might move with other training rows, given the priors.
        """
        return interval_ends(X, self.model_, level, self.n_jobs)

    def predict_joint_log_proba(self, X: Any) -> Any:
        """Log prior plus log likelihood, before they are normalised."""
        return self._scored(X, _joint)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of labelled rows whose likeliest class is the right one."""
        return accuracy(self.model_, X, y, sample_weight, self.n_jobs)

    def typicality(self, X: Any) -> Any:
        """The chance that a true member of each class is at least this far out: (rows, classes)."""
        return self._scored(X, Model.typicality)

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

    def estimate_shares(self, X: Any, level: float = 0.95) -> Shares:
        """What share of these rows is each class, and whether they are a mix of those classes.

        The priors play no part. A `LazyFrame` or a Dask table is streamed.
        """
        return shares_of(X, self.model_, level, self.n_jobs)

    def with_priors(self, priors: Any) -> Self:
        """A copy with other priors, or those that `estimate_shares` found. Nothing is refitted."""
        priors = priors.priors if isinstance(priors, Shares) else priors
        other = copy.copy(self)
        other.priors, other._model = priors, self.model_.with_priors(priors)
        return other

    def sample(self, n: int, random_state: Any = None) -> tuple[Any, np.ndarray]:
        """Draw `n` new rows and their labels: an array, or a frame if columns have names."""
        if not isinstance(n, int | np.integer) or n < 0:
            raise DataError(f"n must be a whole number, 0 or more, not {n!r}.")
        schema = self.model_.schema
        rows, codes = describe.sample(self.model_, n, np.random.default_rng(random_state))
        if not schema.named and not schema.levels:
            return rows, self.classes_[codes]
        import polars as pl

        def column(name: str, values: np.ndarray) -> pl.Series:
            series = pl.Series(name, values, nan_to_null=True)
            if name not in schema.levels:
                return series
            return pl.Series(name, schema.levels[name], pl.String).gather(series.cast(pl.UInt32))

        frame = pl.DataFrame([column(name, rows[:, j]) for j, name in enumerate(schema.names)])
        return like(frame, self._library), self.classes_[codes]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, for `culmen.load` and the command line."""
        file.save(self.model_, path)

    def to_sql(self, table: str, dialect: str = "sqlite") -> str:
        """A query that scores `table`, for "sqlite", "duckdb" or "postgres"."""
        from culmen.export.sql import to_sql

        return to_sql(self.model_, table, dialect)


def _likeliest(model: Model, values: Values, n_jobs: int | None) -> np.ndarray:
    return np.asarray(model.labels[model.likeliest(values, n_jobs)])


def _joint(model: Model, values: Values, n_jobs: int | None) -> np.ndarray:
    scores = model.log_likelihood(values, n_jobs)
    scores += model.log_priors
    return scores
