"""One model for each value of a column."""

from __future__ import annotations

import copy
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
from msgspec.structs import replace
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.validation import check_is_fitted

from culmen.errors import DataError, warn
from culmen.estimators.base import Classifier
from culmen.families.registry import CATEGORICAL
from culmen.fitting.inputs import in_memory, is_dask, open_source
from culmen.fitting.scoring import accuracy, scored
from culmen.model import file
from culmen.model.explain import Explanation
from culmen.model.grouped import Grouped
from culmen.model.recipe import user_priors
from culmen.model.training import Families, training_batch
from culmen.study.parts import learn_groups
from culmen.tables.batch import Batch
from culmen.tables.frames import like, open_table
from culmen.tables.schema import find
from culmen.tables.values import Values

if TYPE_CHECKING:
    from culmen.fitting.parts import Roles, Source


def column_name(column: Any, names: Sequence[str]) -> str:
    if isinstance(column, int | np.integer) and -len(names) <= column < len(names):
        return names[int(column)]
    if not isinstance(column, str):
        raise DataError(f"{column!r} is not the name, or the position, of one of the columns of X.")
    return names[find(column, names)]


def _likeliest(model: Grouped, values: Values, n_jobs: int | None, objects: bool) -> np.ndarray:
    """`objects` fixes the type in advance, which a lazy result needs."""
    calls = model.likeliest(values, n_jobs)
    labels, lost = model.labels[calls], calls < 0
    return np.where(lost, np.array(None), labels) if objects or lost.any() else np.asarray(labels)


def grouped_batch(
    X: Any, y: Any, weights: Any, by: Any, families: Families = None, n_jobs: int | None = None
) -> tuple[Batch, str]:
    """A batch in which the column `by`, a name or a position, is categorical; and its name."""
    X, y, weights = in_memory(X, y, weights)
    names = open_table(X).names
    by = column_name(by, names)
    asked = families if isinstance(families, Mapping) else dict.fromkeys(names, families)
    chosen = {name: own for name, own in asked.items() if own} | {by: CATEGORICAL.name}
    return training_batch(X, y, weights, families=chosen, n_jobs=n_jobs), by


class PerGroup(ClassifierMixin, BaseEstimator):
    """A separate model for each value of a column, such as one for each species.

    A row whose group is missing, or was not seen in training, gets no call.

    Parameters
    ----------
    model : one of culmen's estimators; its settings serve every group
    by : the name or position of the column of X that holds the groups
    """

    model_: Grouped

    def __init__(self, model: Classifier, by: str | int) -> None:
        self.model = model
        self.by = by

    @classmethod
    def _wrap(cls, grouped: Grouped, example: Classifier) -> Self:
        estimator = cls(clone(example).set_params(priors=user_priors(grouped.recipe)), grouped.by)
        estimator.model_ = grouped
        return estimator

    @property
    def _families(self) -> Families:
        if not isinstance(self.model, Classifier):
            raise DataError("PerGroup takes one of culmen's estimators, as in NaiveBayes().")
        return getattr(self.model, "families", None)

    def _batch(self, X: Any, y: Any, weights: Any = None) -> tuple[Batch, str]:
        return grouped_batch(X, y, weights, self.by, self._families, self.model.n_jobs)

    def _streamed(self, source: Source, roles: Roles) -> Grouped:
        from culmen.fitting.fit import fit_source

        names = tuple(roles.features)
        by, families = column_name(self.by, names), roles.families
        if not (features := [name for name in names if name != by]):
            raise DataError(f"There is no column to learn from besides {by!r}.")
        if isinstance(families, Mapping):
            # Positions count the column `by`, which is no feature of any group's model.
            families = {column_name(key, names): own for key, own in families.items()}
            families.pop(by, None)
        roles = roles._replace(features=features, by=by, families=families)
        fitted = fit_source(source, roles, self.model._recipe(), self.model.n_jobs)
        return replace(cast(Grouped, fitted.model), columns=names)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn each group's model from its own rows. A `LazyFrame` or Dask frame is streamed."""
        parts = open_source(X, y, sample_weight, self._families, self.model.n_jobs)
        if parts is not None and parts[1].named:
            self.model_ = self._streamed(*parts)
        else:
            batch, by = self._batch(X, y, sample_weight)
            self.model_ = learn_groups(batch, self.model._recipe(), by, self.model.n_jobs)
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
    def n_features_in_(self) -> int:
        return len(self._fitted.schema.names)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not self._fitted.schema.named:
            raise AttributeError("The model was fitted on columns without names.")
        return np.array(self._fitted.schema.names, object)

    def predict_proba(self, X: Any) -> Any:
        """(rows, classes): 0 for a class that the row's group lacks, NaN for an unseen group."""
        return scored(X, self._fitted, Grouped.posterior, self.model.n_jobs)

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
        return self._fitted.explain(row)

    def with_priors(self, priors: Any) -> Self:
        """A copy with other priors in every group. Nothing is refitted."""
        other = copy.copy(self)
        other.model_ = self._fitted.with_priors(priors)
        other.model = clone(self.model).set_params(priors=priors)
        return other

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write every group's model to one JSON file."""
        file.save(self._fitted, path)

    def to_sql(self, table: str, dialect: str = "sqlite") -> str:
        """A query that scores `table`, for "sqlite", "duckdb" or "postgres"."""
        from culmen.export.sql import to_sql

        return to_sql(self._fitted, table, dialect)
