"""Labelled rows, as the engine takes them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from culmen.kernels.moments import class_weights
from culmen.tables.labels import NO_WEIGHTS
from culmen.tables.schema import Label, Schema, positions
from culmen.tables.values import Values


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
    """A number for each row, if rows that share one must not be split between folds."""

    def slice(self, start: int, stop: int) -> Batch:
        values, codes = self.values.slice(start, stop), self.codes[start:stop]
        return Batch(self.schema, values, self.classes, codes, self.weights[start:stop])

    def take(self, rows: np.ndarray) -> Batch:
        """The rows at the given positions."""
        weights = self.weights[rows] if len(self.weights) else self.weights
        subjects = None if self.subjects is None else self.subjects[rows]
        values = self.values.take(rows)
        return Batch(self.schema, values, self.classes, self.codes[rows], weights, subjects)

    def select(self, columns: Sequence[int]) -> Batch:
        if len(columns) == self.values.width and tuple(columns) == positions(len(columns)):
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
