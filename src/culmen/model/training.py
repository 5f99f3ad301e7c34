"""From a user's table and labels to a batch, with a family for each column."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from culmen import limits
from culmen.errors import DataError, listing, warn
from culmen.families.family import Family
from culmen.families.recipe import Kind
from culmen.families.registry import CATEGORICAL, FAMILIES, MULTINOMIAL, NORMAL, TEXT, families_of
from culmen.tables import cells
from culmen.tables.batch import Batch
from culmen.tables.convert import training_values
from culmen.tables.documents import are_prose
from culmen.tables.frames import Table, open_table
from culmen.tables.labels import check_weights, encode_labels
from culmen.tables.schema import Schema, find
from culmen.tables.values import SparseRows, as_columns

Families: TypeAlias = str | Mapping[Any, str] | None

JUDGED = 200
"""The rows by which strings are told from sentences."""
_SENTENCE = 12
_REMEDIES = {
    "dates or times": "To use one, turn it into numbers, such as the day of the year.",
    "sentences": (
        "To learn from its words, give BayesClassifier or NaiveBayes families={name: 'text'}."
    ),
}
_DENSE_COLUMNS = 300
"""Past this, the default model takes a sparse table with no negative value for counts of words."""


def training_batch(
    X: Any,
    y: Any,
    weights: Any = None,
    *,
    families: Families = None,
    kind: Kind | None = None,
    grouping: int = 0,
    like: Schema | None = None,
    n_jobs: int | None = None,
) -> Batch:
    """Check and convert training data. With `like`, columns and families are that schema's."""
    if y is None:
        raise DataError("Fitting requires y to be passed, but the target y is None.")
    table = open_table(X, like.names if like else ())
    require_columns(table)
    classes, codes = encode_labels(y, n_jobs)
    if len(codes) != table.count:
        raise DataError(f"There are {table.count:,} rows but {len(codes):,} labels.")
    schema, guessed = (like, set()) if like else choose_families(table, families, kind, grouping)
    schema, values = training_values(table, schema, guessed, n_jobs)
    if isinstance(values, SparseRows) and NORMAL.columns(schema):
        remedy = "Use fewer rows, or counts that are never negative, as with alternate_sign=False."
        limits.require(
            values.count * values.width, limits.TABLE_CELLS, "cells to make dense", remedy
        )
        values = as_columns(values)
    return Batch(schema, values, classes, codes, check_weights(weights, table.count))


def require_columns(table: Table) -> None:
    if not table.names:
        shape = f"0 feature(s) (shape=({table.count}, 0))"
        raise DataError(f"The table has {shape} while a minimum of 1 is required.")


def choose_families(
    table: Table, asked: Families, kind: Kind | None = None, grouping: int = 0
) -> tuple[Schema, set[str]]:
    """A schema with no levels yet, and the strings that were merely assumed to be categories.

    `grouping` is how many of the columns only name groups.
    """
    if not isinstance(asked, str | Mapping | None):
        raise DataError("families must be one family's name, or map columns to such names.")
    usual = _family(asked) if isinstance(asked, str) else NORMAL
    given = _by_column(table, asked) if isinstance(asked, Mapping) else {}
    if isinstance(table.numbers, SparseRows):
        usual = _of_sparse(table.numbers, usual, kind if asked is None else None)
    guessed, dates = set(), []
    if table.numbers is None and not isinstance(asked, str):
        for j, name in enumerate(table.names):
            holds = "number" if j in given else cells.kind_of(table.column(j))
            if holds == "other" and table.named and cells.holds_dates(table.column(j)):
                dates.append(name)
            elif holds == "other":
                raise cells.unusable(table.column(j), name)
            elif holds != "number":
                given[j] = CATEGORICAL
                guessed |= {name} if holds == "strings" else set()
    prose = [name for name in guessed if kind and _is_prose(table.column(table.names.index(name)))]
    dropped = {"dates or times": dates, "sentences": sorted(prose)}
    alone = len(prose) + len(dates) + grouping == len(table.names)
    if alone and kind and TEXT.name in families_of(kind):
        given |= {table.names.index(name): TEXT for name in dropped.pop("sentences")}
    kept = _without(table, dropped) if dates or prose else range(len(table.names))
    guessed.difference_update(prose)
    if kind and (barred := {f.name for f in (usual, *given.values())} - {*families_of(kind)}):
        raise DataError(f"Only NaiveBayes takes the family {listing(sorted(barred))}.")
    if not (given or dates or usual.has_levels):
        return usual.schema(table.names, table.named), guessed
    chosen = {table.names[j]: given.get(j, usual) for j in kept}
    levels: dict[str, tuple[str, ...]] = {k: () for k, f in chosen.items() if f.has_levels}
    texts = tuple(name for name, family in chosen.items() if family.is_text)
    families = tuple(family.name for family in chosen.values())
    return Schema(tuple(chosen), families, levels, table.named, (), texts), guessed


def _of_sparse(rows: SparseRows, usual: Family, kind: Kind | None) -> Family:
    if kind == "auto":
        counts = rows.width > _DENSE_COLUMNS and not (rows.csr()[2] < 0).any()
        return MULTINOMIAL if counts else NORMAL
    if not usual.support.discrete:
        raise DataError(
            "A sparse matrix is taken as counts: use NaiveBayes(families='multinomial'), or "
            "BayesClassifier(). If it holds measurements, pass X.toarray()."
        )
    return usual


def _without(table: Table, dropped: Mapping[str, list[str]]) -> list[int]:
    """The places of the other columns."""
    kept = [j for j, name in enumerate(table.names) if not any(name in d for d in dropped.values())]
    for what, names in dropped.items():
        if names and not kept:
            raise DataError(f"No column is left to learn from: all are {what}. {_REMEDIES[what]}")
        if names:
            warn(f"Left out, since it holds {what}: {listing(names)}. {_REMEDIES[what]}")
    return kept


def _is_prose(column: Any) -> bool:
    """The first few cells rule out most columns, and spare small fits the rest."""
    first = column[:10].to_list() if hasattr(column, "to_list") else list(column[:10])
    texts = [cell for cell in first if isinstance(cell, str) and cell]
    if texts and max(map(len, texts)) < _SENTENCE:
        return False
    return are_prose(cells.as_strings(column[:JUDGED]).to_list())


def _family(name: Any) -> Family:
    known = list(FAMILIES)
    return FAMILIES[known[find(str(name), known, "family")]]


def _by_column(table: Table, asked: Mapping[Any, str]) -> dict[int, Family]:
    given = {}
    for key, family in asked.items():
        by_place = isinstance(key, int | np.integer) and table.named and 0 <= key < len(table.names)
        name = key if isinstance(key, str) else f"x{key}"
        given[int(key) if by_place else find(name, table.names)] = _family(family)
    return given
