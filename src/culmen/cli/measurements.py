"""The columns of a table in files that a model reads."""

from collections.abc import Sequence

import polars as pl

from culmen.errors import DataError
from culmen.files.chunk import Chunk
from culmen.files.source import Files
from culmen.tables.convert import Mismatches, scoring_values
from culmen.tables.schema import Schema, match
from culmen.tables.values import Values


class Measurements:
    """The model says what kind each column is."""

    def __init__(self, schema: Schema, source: Files) -> None:
        self.schema, self.source = schema, source
        self.columns = _columns(schema, source.names)
        """The table's name for each of the model's columns that it has."""
        self.numbers = {column for name, column in self.columns.items() if schema.is_number(name)}
        for name, repeats in source.repeats.items():
            if schema.named and set(repeats).intersection(self.columns.values()):
                raise DataError(
                    f"{source.name}: the column name {name!r} is repeated, and the model needs "
                    "that column. Rename the ones that it should not read."
                )

    def of(self, chunk: Chunk) -> pl.DataFrame:
        frame = pl.DataFrame(
            {
                name: chunk.numbers(column) if column in self.numbers else chunk.text(column)
                for name, column in self.columns.items()
            }
        )
        self.source.note(chunk.notes)
        return frame

    def values(self, chunk: Chunk, noted: Mismatches) -> Values:
        with chunk.places.naming():
            return scoring_values(self.of(chunk), self.schema, noted)


def _columns(schema: Schema, names: Sequence[str]) -> dict[str, str]:
    places: Sequence[int | None] = match(schema.names, names)
    if not schema.named and None in places:
        if len(names) != len(schema.names):
            raise DataError(
                f"The model was fitted on {len(schema.names)} columns without names, and the table "
                f"has {len(names)}. Give exactly those, in order, or name them x0, x1 and so on."
            )
        places = range(len(names))
    elif None in places:
        # The engine refuses a near miss, which it can see only among all of the table's names.
        scoring_values(pl.DataFrame(schema=dict.fromkeys(names, pl.Null)), schema, Mismatches())
    return {name: names[j] for name, j in zip(schema.names, places, strict=True) if j is not None}
