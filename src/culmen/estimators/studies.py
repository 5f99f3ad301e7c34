"""The studies, for estimators and tables of the user's."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sklearn.base import clone

from culmen.errors import DataError, warn
from culmen.estimators.base import Classifier
from culmen.estimators.loading import wrap
from culmen.estimators.per_group import PerGroup, column_name, grouped_batch
from culmen.fitting.inputs import in_memory
from culmen.model.recipe import make_recipe
from culmen.model.training import training_batch
from culmen.study.folds import are_frequencies
from culmen.study.parts import split
from culmen.study.result import Evaluation
from culmen.study.roles import Reviewed, reviewed
from culmen.study.run import rank, study, widened
from culmen.study.separation import Separation, separate
from culmen.tables.batch import Batch
from culmen.tables.frames import library_of, like, open_table


def _require(model: Any, *kinds: type) -> None:
    if isinstance(model, type) and issubclass(model, Classifier):
        raise DataError(f"Give an estimator and not its class: {model.__name__}(), with brackets.")
    if isinstance(model, PerGroup) and PerGroup not in kinds:
        raise DataError("Rank one group's rows at a time, or use evaluate(select=) for them all.")
    if not isinstance(model, kinds):
        raise DataError(
            "The first argument must be one of culmen's estimators, such as LinearDiscriminant(), "
            f"not {model.__name__ if isinstance(model, type) else type(model).__name__}."
        )


def _taken(X: Any, y: Any, weights: Any, groups: Any) -> tuple[Any, Any, Any, Any]:
    """Each as values in memory. A column that is given by its name is no feature."""
    X, y, weights = in_memory(X, y, weights)
    if groups is not False:
        X, groups, _ = in_memory(X, groups)
    return X, y, weights, groups


def _reviewed(
    model: Classifier, batch: Batch, keep: Any, by: str | None, y: Any, groups: Any
) -> Reviewed:
    """Naming a column, in `keep` or in the model's families, insists on it."""
    names, families = batch.schema.names, getattr(model, "families", None)
    named = [keep] if isinstance(keep, str | int) else list(keep)
    named += list(families) if isinstance(families, Mapping) else []
    insisted = {column_name(column, names) for column in named}
    return reviewed(batch, insisted, by, _name_of(y), groups is not None)


def _name_of(y: Any) -> str | None:
    name = getattr(y, "name", None)
    return name if isinstance(name, str) and name else None


def evaluate(
    model: Classifier | PerGroup,
    X: Any,
    y: Any,
    groups: Any = None,
    select: int | str | None = None,
    *,
    sample_weight: Any = None,
    keep: Any = (),
) -> Evaluation:
    """How `model` does on rows that it has not seen. The estimator itself is left as it is.

    Parameters
    ----------
    groups : a value for each row, or the name of a column of X, which is then no feature. Rows
        that share a value (a subject, a season, an observer) are held out together. Without it,
        subjects and copied rows are found in X; `False` says that every row is independent.
    keep : columns to use even if they look like row numbers, dates, subjects or batches, or like
        something computed from the class. Others that do are left out, with a warning.
    select : choose this many columns, or "auto" for any number. The results include the choosing.
    """
    _require(model, Classifier, PerGroup)
    features, y, sample_weight, groups = _taken(X, y, sample_weight, groups)
    if isinstance(model, PerGroup):
        (batch, by), inner = model._batch(features, y, sample_weight), model.model
    else:
        batch, by, inner = model._batch(features, y, sample_weight), None, model
    columns = _reviewed(inner, batch, keep, by, y, groups)
    result = study(
        batch.select(columns.kept) if columns.left_out else batch,
        inner._recipe(),
        by=by,
        groups=groups,
        subjects=columns.subjects,
        select=select,
        target=_name_of(y),
        n_jobs=inner.n_jobs,
    )
    result.left_out, result.column_notes = columns.left_out, columns.notes
    for note in result.notes:
        warn(note)
    for own in (result, *result.parts.values()):
        by_position = own is result and columns.left_out and not batch.schema.named
        own.estimator = wrap(widened(own.fitted, batch.schema) if by_position else own.fitted)
        own.source = X
        getattr(own.estimator, "model", own.estimator).n_jobs = inner.n_jobs
        if isinstance(own.estimator, Classifier):
            own.estimator._library = library_of(X)
    if isinstance(model, PerGroup):
        result.estimator.set_params(model=clone(inner), by=model.by)
    return result


def rank_features(
    model: Classifier,
    X: Any,
    y: Any,
    size: int | None = None,
    *,
    groups: Any = None,
    sample_weight: Any = None,
    keep: Any = (),
) -> Any:
    """A table of subsets of `size` columns, or of any size, by their held-out log loss.

    Its columns are features, size, log_loss, accuracy and method. The top row's figures flatter,
    since it was picked for them: `evaluate(select=)` gives honest ones.
    """
    import polars as pl

    _require(model, Classifier)
    features, y, sample_weight, groups = _taken(X, y, sample_weight, groups)
    batch = model._batch(features, y, sample_weight)
    columns = _reviewed(model, batch, keep, None, y, groups)
    for note in columns.notes:
        warn(note)
    batch = batch.select(columns.kept)
    ranking = rank(batch, model._recipe(), size, groups, columns.subjects, model.n_jobs)
    table = like(ranking.table.with_columns(method=pl.lit(ranking.method)), X)
    if hasattr(table, "iloc"):
        # Lists, unlike arrays, compare and print as a whole.
        table["features"] = ranking.table["features"].to_list()
    return table


def separation(X: Any, y: Any, by: Any = None, *, sample_weight: Any = None) -> Separation:
    """How far apart the classes are on the numeric columns of X.

    With `by`, the name of a column of X or a value for each row, that is found for each group,
    and the groups are ranked.
    """
    X = X.to_frame() if hasattr(X, "to_frame") and len(X.shape) == 1 else X
    table, y, sample_weight = in_memory(X, y, sample_weight)
    if by is None:
        batch = training_batch(table, y, sample_weight)
        return replace(separate({None: batch}, None, are_frequencies(batch)), source=X)
    if hasattr(by, "__len__") and not isinstance(by, str):
        given = open_table(table)
        if len(by) != given.count:
            raise DataError(f"There are {given.count:,} rows but {len(by):,} values in by.")
        table = {name: given.column(j) for j, name in enumerate(given.names)}
        values, by = by, str(getattr(by, "name", None) or "group")
        table[by] = values
    batch, by = grouped_batch(table, y, sample_weight, by)
    cut = split(batch, make_recipe("linear"), by)
    for note in cut.roster.notes:
        warn(note)
    batches: dict[Any, Any] = {part.name: part.batch for part in cut.parts}
    return replace(separate(batches, by, are_frequencies(batch)), source=X)
