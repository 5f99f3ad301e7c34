"""What a source of evidence provides."""

from __future__ import annotations

from typing import Any, Self

from msgspec.structs import replace

from culmen.model.basis import Basis
from culmen.model.summary import Summary
from culmen.model.term import Term
from culmen.tables.batch import Batch
from culmen.tables.schema import Record, Schema
from culmen.tables.values import Columns


class Component(Record, frozen=True):
    """Its fields stand in the model file in place of its terms, so they must give no row away."""

    basis: Basis

    @property
    def cells(self) -> int:
        """About how many numbers its summary holds. Chunks of rows are made large beside that."""
        return 0

    def summarize(self, inputs: Columns, batch: Batch) -> Any:
        """Something that has `merge(other)`, of the labelled rows of a batch. It may have none.

        `inputs` are those rows in the basis.
        """
        raise NotImplementedError

    @property
    def summary(self) -> Any:
        """Of the rows that it has learnt from, as far as its fields tell."""
        raise NotImplementedError

    def having(self, summary: Any) -> Self:
        """The same shape, learnt from the rows of `summary` instead."""
        raise NotImplementedError

    def terms(self, plain: Summary) -> list[Term]:
        """`plain` is the naive model's summary of the same rows."""
        raise NotImplementedError

    def check(self, classes: int, schema: Schema) -> None:
        """Raise `ValueError` unless the fields, read from a file, are safe to make terms of."""
        raise NotImplementedError

    def over(self, old: Schema, new: Schema) -> Self:
        """For a table with other levels."""
        basis = self.basis.over(old, new)
        return self if basis is self.basis else replace(self, basis=basis)
