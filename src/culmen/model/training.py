"""From a user's table and labels to a batch, with a family for each column."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from culmen.errors import DataError
from culmen.families.family import Family
from culmen.families.registry import CATEGORICAL, FAMILIES, NORMAL
from culmen.tables import cells
from culmen.tables.batch import Batch
from culmen.tables.convert import training_values
from culmen.tables.frames import Table, open_table
from culmen.tables.labels import check_weights, encode_labels
from culmen.tables.schema import Schema, find
from culmen.tables.values import SparseRows

Families: TypeAlias = str | Mapping[Any, str] | None


def training_batch(
    X: Any,
    y: Any,
    weights: Any = None,
    *,
    families: Families = None,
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
    schema, guessed = (like, set()) if like else choose_families(table, families)
    schema, values = training_values(table, schema, guessed, n_jobs)
    return Batch(schema, values, classes, codes, check_weights(weights, table.count))


def require_columns(table: Table) -> None:
    if not table.names:
        shape = f"0 feature(s) (shape=({table.count}, 0))"
        raise DataError(f"The table has {shape} while a minimum of 1 is required.")


def choose_families(table: Table, asked: Families) -> tuple[Schema, set[str]]:
    """A schema with no levels yet, and the text that was merely assumed to be categories."""
    if not isinstance(asked, str | Mapping | None):
        raise DataError("families must be one family's name, or map columns to such names.")
    usual = _family(asked) if isinstance(asked, str) else NORMAL
    given = _by_column(table, asked) if isinstance(asked, Mapping) else {}
    if isinstance(table.numbers, SparseRows) and not usual.support.discrete:
        raise DataError(
            "A sparse matrix is taken as counts: use NaiveBayes(families='multinomial'). "
            "If it holds measurements, pass X.toarray()."
        )
    guessed = set()
    if table.numbers is None and not isinstance(asked, str):
        for j, name in enumerate(table.names):
            kind = "number" if j in given else cells.kind_of(table.column(j))
            if kind == "other":
                raise cells.unusable(table.column(j), name)
            if kind != "number":
                given[j] = CATEGORICAL
            if kind == "text":
                guessed.add(name)
    if not given and not usual.has_levels:
        return usual.schema(table.names, table.named), guessed
    chosen = [given.get(j, usual) for j in range(len(table.names))]
    levels: dict[str, tuple[str, ...]] = {
        name: () for name, family in zip(table.names, chosen, strict=True) if family.has_levels
    }
    return Schema(table.names, tuple(f.name for f in chosen), levels, table.named), guessed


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
