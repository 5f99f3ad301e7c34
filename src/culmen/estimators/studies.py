"""The studies, for estimators and tables of the user's."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields, replace
from typing import Any

from sklearn.base import clone

from culmen.errors import DataError, warn
from culmen.estimators.base import Classifier
from culmen.estimators.loading import wrap
from culmen.estimators.per_group import PerGroup
from culmen.estimators.results import Evaluation
from culmen.fitting.groups import class_totals, roster, split
from culmen.fitting.inputs import open_source
from culmen.fitting.sources import Memory
from culmen.model.grouped import Fitted
from culmen.model.recipe import make_recipe
from culmen.model.training import training_batch
from culmen.study.folds import are_frequencies
from culmen.study.new_rows import learnt_from, score
from culmen.study.result import Study
from culmen.study.roles import Reviewed, reviewed
from culmen.study.run import rank, study
from culmen.study.separation import Separation, separate
from culmen.tables.batch import Batch
from culmen.tables.convert import scoring_values
from culmen.tables.frames import in_memory, library_of, like, open_table
from culmen.tables.labels import check_weights, encode_labels, subject_names
from culmen.tables.schema import column_name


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


def _reviewed_rows(
    model: Classifier | PerGroup, X: Any, y: Any, weights: Any, groups: Any, keep: Any
) -> tuple[Batch, str | None, Reviewed]:
    """All the columns in memory, with each row's subject; the column `by`; and their review.

    A column that is given by its name is no feature. Naming one, in `keep` or in the model's
    families, insists on it.
    """
    X, y, weights = in_memory(X, y, weights)
    if _grouping(groups):
        X, groups, _ = in_memory(X, groups)
    source = model._source(X, y, weights)
    batch, by = source.collect(), source.layout.by
    families = getattr(getattr(model, "model", model), "families", None)
    named = [keep] if isinstance(keep, str | int) else list(keep)
    named += list(families) if isinstance(families, Mapping) else []
    insisted = {column_name(column, batch.schema.names) for column in named}
    found = reviewed(batch, insisted, by, _name_of(y), groups is not None)
    subjects = subject_names(groups, batch.values.count) if _grouping(groups) else found.subjects
    return replace(batch, subjects=subjects), by, found


def _grouping(groups: Any) -> bool | None:
    """True if groups are given, false if rows are said to be independent, and None if unsaid."""
    return None if groups is None else groups is not False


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
    refit: bool | None = None,
    costs: Any = None,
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
    refit : `False` scores a fitted model, as it is, on new labelled rows. Otherwise only its
        settings are used; unless it is `True`, a model fitted to other rows gets a warning.
    costs : as `decide` takes them. The result then has `threshold` and `costs`.
    """
    _require(model, Classifier, PerGroup)
    if refit not in (None, True, False):
        raise DataError(f"refit must be True, False or None, not {refit!r}.")
    inner = model.model if isinstance(model, PerGroup) else model
    fitted: Fitted | None = getattr(model, "model_", None)
    if refit is None or refit:
        batch, by, columns = _reviewed_rows(model, X, y, sample_weight, groups, keep)
        source = Memory(batch.select(columns.kept), by, inner.n_jobs)
        asked: dict[str, Any] = {"groups": _grouping(groups), "target": _name_of(y)}
        asked.update(select=select, borrow=getattr(model, "borrow", False))
        found = study(source, inner._recipe(), **asked)
        found = replace(found, left_out=columns.left_out, column_notes=columns.notes)
        # Columns without names are found by position, so the estimator must take them all.
        whole = batch.schema if columns.left_out and not batch.schema.named else None
        if refit is None and fitted is not None and not learnt_from(fitted, found):
            warn(
                "The model was fitted to other rows, and is fitted afresh to these. To score it as "
                "it is, give refit=False; to say that you mean this, refit=True."
            )
    elif fitted is None or select is not None:
        raise DataError("refit=False scores a model as it is: give a fitted one, and no select=.")
    else:
        found, whole = _scored(fitted, X, y, sample_weight, groups, inner.n_jobs), None
    found = found.with_costs(costs)
    for note in found.notes:
        warn(note)

    def evaluation(result: Study, fitted: Fitted) -> Evaluation:
        estimator = wrap(fitted)
        if isinstance(estimator, PerGroup):
            estimator.set_params(model=clone(inner), by=model.by, borrow=model.borrow)
        else:
            estimator.n_jobs, estimator._library = inner.n_jobs, library_of(X)
        parts = {key: evaluation(part, part.fitted) for key, part in result.parts.items()}
        given = {field.name: getattr(result, field.name) for field in fields(result)}
        given.update(parts=parts, model=estimator, source=X)
        return Evaluation(**given)

    return evaluation(found, found.fitted if whole is None else found.fitted.widened(whole))


def _scored(fitted: Fitted, X: Any, y: Any, weights: Any, groups: Any, n_jobs: int | None) -> Study:
    if y is None:
        raise DataError("Scoring needs each row's class: give y after the table.")
    X, y, weights = in_memory(X, y, weights)
    if _grouping(groups):
        X, groups, _ = in_memory(X, groups)
    values, (classes, codes) = scoring_values(X, fitted.schema, None, n_jobs), encode_labels(y)
    if len(codes) != values.count:
        raise DataError(f"There are {values.count:,} rows but {len(codes):,} labels.")
    subjects = subject_names(groups, values.count) if _grouping(groups) else None
    if groups is None:
        # The model ignores other columns, so one that cannot be read is no reason to stop.
        with suppress(DataError):
            rows = training_batch(X, y, weights)
            subjects = reviewed(rows, rows.schema.names, None, _name_of(y), False).subjects
    batch = Batch(
        fitted.schema, values, classes, codes, check_weights(weights, len(codes)), subjects
    )
    return score(Memory(batch, None, n_jobs), fitted, _grouping(groups), _name_of(y))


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
    batch, _, columns = _reviewed_rows(model, X, y, sample_weight, groups, keep)
    for note in columns.notes:
        warn(note)
    batch = batch.select(columns.kept)
    ranking = rank(batch, model._recipe(), size, _grouping(groups), model.n_jobs)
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
    source = open_source(table, y, sample_weight, by=by)
    batch, by = source.collect(), source.layout.by
    batches = {key: rows for key, _, rows in split(batch, by)}
    chosen = roster(by, make_recipe("linear"), {key: class_totals(b) for key, b in batches.items()})
    for note in [*chosen.notes, *chosen.left_out]:
        warn(note)
    batches = {key: batches[key] for key in chosen.recipes}
    return replace(separate(batches, by, are_frequencies(batch)), source=X)
