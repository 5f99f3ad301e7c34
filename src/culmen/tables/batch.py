"""Labelled rows, as the engine takes them."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np

from culmen.errors import located
from culmen.kernels.moments import class_weights
from culmen.tables.documents import Documents
from culmen.tables.labels import NO_WEIGHTS, sort_classes
from culmen.tables.schema import Label, Schema, positions
from culmen.tables.values import NOT_GIVEN, Columns, Values, of_sources


@dataclass(frozen=True)
class Batch:
    """Labelled rows, ready for the engine."""

    schema: Schema
    values: Values
    classes: tuple[Label, ...]
    codes: np.ndarray
    """Each row's index into `classes`, as int32; -1 for no label."""
    weights: np.ndarray = field(default_factory=lambda: NO_WEIGHTS)
    subjects: np.ndarray | None = None
    """A value for each row, if rows that share one must not be split between folds."""
    origin: int | np.ndarray = 0
    """Where the rows came from: the number of the first in its table, or the number of each."""

    def located(self) -> AbstractContextManager[None]:
        """Within this, a bad cell is named by its row's origin."""
        return located(self.origin)

    @property
    def origins(self) -> np.ndarray:
        first = self.origin
        return np.arange(first, first + self.values.count) if isinstance(first, int) else first

    def slice(self, start: int, stop: int) -> Batch:
        rows, first = slice(start, stop), self.origin
        origin = first + start if isinstance(first, int) else first[rows]
        return self._of(self.values.slice(start, stop), rows, origin)

    def take(self, rows: np.ndarray) -> Batch:
        """The rows at the given positions."""
        origin = self.origin + rows if isinstance(self.origin, int) else self.origin[rows]
        return self._of(self.values.take(rows), rows, origin)

    def _of(self, values: Values, rows: Any, origin: int | np.ndarray) -> Batch:
        weights = self.weights[rows] if len(self.weights) else self.weights
        subjects = None if self.subjects is None else self.subjects[rows]
        return Batch(self.schema, values, self.classes, self.codes[rows], weights, subjects, origin)

    def column(self, place: int) -> np.ndarray:
        """A copy of one column."""
        return self.values.select(np.array([place])).dense()[:, 0]

    def select(self, columns: Sequence[int]) -> Batch:
        whole = positions(self.values.width)
        if columns is whole or (len(columns) == len(whole) and tuple(columns) == whole):
            return self
        values = self.values.select(np.array(columns, np.int64))
        return replace(self, schema=self.schema.select(columns), values=values)

    def hide(self, rows: np.ndarray) -> Batch:
        """The same rows with some labels removed: a training fold, with no copy of the values."""
        codes = self.codes.copy()
        codes[rows] = -1
        return replace(self, codes=codes)

    def with_classes(self, classes: tuple[Label, ...]) -> Batch:
        """The same rows coded by other classes; a row of a class not among them loses its label."""
        if classes == self.classes:
            return self
        index = {label: c for c, label in enumerate(classes)}
        places = np.array([*(index.get(label, -1) for label in self.classes), -1], np.int32)
        return replace(self, classes=classes, codes=places[self.codes])

    def class_weights(self) -> np.ndarray:
        """The total weight of each class."""
        out = np.empty(len(self.classes))
        class_weights(self.codes, self.weights, out)
        return out

    @property
    def row_weights(self) -> np.ndarray:
        """A weight for every row; 0 for those with no label."""
        return np.where(self.codes >= 0, self.weights if len(self.weights) else 1.0, 0.0)


def compact(batch: Batch) -> tuple[Batch, np.ndarray]:
    """The batch without the classes that have no weight, and where the others were."""
    present = np.flatnonzero(batch.class_weights() > 0)
    if len(present) == len(batch.classes):
        return batch, present
    table = np.full(len(batch.classes) + 1, -1, np.int32)
    table[present] = np.arange(len(present))
    classes = tuple(batch.classes[c] for c in present)
    return replace(batch, classes=classes, codes=table[batch.codes]), present


def conformed(values: Values, source: Schema, target: Schema) -> Values:
    """Rows of one schema as rows of another, which has some of its columns and levels."""
    if source.names != target.names:
        index = {name: j for j, name in enumerate(source.names)}
        values = values.select(np.array([index[name] for name in target.names], np.int64))
    changed = [name for name, levels in target.levels.items() if levels != source.levels[name]]
    if not changed:
        return values
    rows = values.dense()
    for name in changed:
        codes = np.array([*(target.level_code(name, text) for text in source.levels[name]), -1])
        column = rows[:, target.names.index(name)]
        found = codes[np.nan_to_num(column, nan=-1).astype(np.intp)]
        column[:] = np.where(np.isnan(column), column, np.where(found < 0, NOT_GIVEN, found))
    return Columns.of_matrix(rows, values.documents)


def members(codes: np.ndarray, count: int) -> list[np.ndarray]:
    """The rows that hold each code from 0 to `count`; a gap belongs to none."""
    order = np.argsort(codes, kind="stable")
    edges = np.searchsorted(codes[order], np.arange(count + 1))
    return [order[edges[g] : edges[g + 1]] for g in range(count)]


def concatenated(batches: Sequence[Batch]) -> Batch:
    """The rows of parts of one table, with the classes and levels of them all."""
    if len(batches) == 1 and not batches[0].schema.texts:
        return batches[0]
    schema = reduce(Schema.union, (batch.schema for batch in batches))
    classes = sort_classes(label for batch in batches for label in batch.classes)
    cells = np.concatenate([conformed(b.values, b.schema, schema).dense() for b in batches])
    subjects = [batch.subjects for batch in batches if batch.subjects is not None]
    return Batch(
        schema,
        _with_texts(cells, schema, batches) if schema.texts else Columns.of_matrix(cells),
        classes,
        np.concatenate([batch.with_classes(classes).codes for batch in batches]),
        np.concatenate([batch.weights for batch in batches]),
        np.concatenate(subjects) if subjects else None,
        np.concatenate([batch.origins for batch in batches]),
    )


def _with_texts(cells: np.ndarray, schema: Schema, batches: Sequence[Batch]) -> Columns:
    """With documents of their own, so that a few rows do not keep all those of their parts."""
    import polars as pl

    def texts(batch: Batch, j: int) -> pl.Series:
        documents = batch.values.documents or Documents.of([])[0]
        return documents.at(batch.column(j))

    places = [schema.names.index(name) for name in schema.texts]
    columns = {j: pl.concat([texts(batch, j) for batch in batches]) for j in places}
    return of_sources(list(cells.T), len(cells), columns)


def trimmed(batch: Batch) -> Batch:
    """Some rows that are to be kept, without the documents of the rows that are not."""
    return concatenated([batch])


def of_one_class(schema: Schema, values: Values, origin: int | np.ndarray = 0) -> Batch:
    """Rows whose classes are unknown, for code that passes over labelled ones."""
    return Batch(schema, values, (0,), np.zeros(values.count, np.int32), origin=origin)


def widened(chances: np.ndarray, some: Sequence[Label], whole: Sequence[Label]) -> np.ndarray:
    """The probabilities of `some` classes, with a column for each of `whole`. NaN rows stay so."""
    out, index = (
        np.repeat(0 * chances[:, :1], len(whole), axis=1),
        {c: i for i, c in enumerate(some)},
    )
    shared = [c for c, label in enumerate(whole) if label in index]
    out[:, shared] = chances[:, [index[whole[c]] for c in shared]]
    return out
