"""The columns of a table in files that a model reads."""

from collections.abc import Collection, Iterator, Sequence

import polars as pl

from culmen.errors import DataError, listing
from culmen.files.chunk import Chunk
from culmen.files.source import Files
from culmen.files.spelling import SEX_INITIALS
from culmen.model.grouped import Fitted
from culmen.tables.categories import Levels, are_sexes, spelling_key
from culmen.tables.cells import level_text
from culmen.tables.convert import Mismatches, scoring_values
from culmen.tables.schema import Label, Schema, find, match
from culmen.tables.values import Values


class _Unlabelled:
    """Picks the rows in which a column names none of a model's classes."""

    def __init__(self, column: str, source: Files, classes: Sequence[Label]) -> None:
        self._column = source.names[find(column, source.names)]
        names = [level_text(label) for label in classes]
        self._source, self._initials = source, SEX_INITIALS if are_sexes(names) else {}
        self._classes = Levels(self._column, list(map(self._spelt_out, names)))
        self._noted = False

    def _spelt_out(self, text: str) -> str:
        return self._initials.get(spelling_key(text).casefold(), text)

    def of(self, chunk: Chunk) -> Chunk:
        cells = chunk.text(self._column)
        typed = set(cells.drop_nulls().unique())
        known = [text for text in typed if self._classes.code(self._spelt_out(text)) >= 0]
        if (others := sorted(typed.difference(known))) and not self._noted:
            self._noted = True
            self._source.note([f"No class of the model's, and so unlabelled: {listing(others)}."])
        kept = ~cells.is_in(known).fill_null(False)
        places = chunk.places._replace(lines=chunk.places.lines[kept.to_numpy()])
        return chunk._replace(frame=chunk.frame.filter(kept), places=places)


class Measurements:
    """The model says what kind each column is."""

    def __init__(self, model: Fitted, source: Files, unlabelled: str | None = None) -> None:
        """With `unlabelled`, only the rows that have no class in that column are read."""
        self.schema, self.source = (schema := model.schema), source
        self._unlabelled = _Unlabelled(unlabelled, source, model.classes) if unlabelled else None
        self.columns = _columns(schema, source.names)
        """The table's name for each of the model's columns that it has."""
        self.numbers = {column for name, column in self.columns.items() if schema.is_number(name)}
        for name, repeats in source.repeats.items():
            if schema.named and set(repeats).intersection(self.columns.values()):
                raise DataError(
                    f"{source.name}: the column name {name!r} is repeated, and the model needs "
                    "that column. Rename the ones that it should not read."
                )

    def chunks(self, numbers: Collection[str] = ()) -> Iterator[Chunk]:
        found = self.source.chunks(numbers)
        return found if self._unlabelled is None else map(self._unlabelled.of, found)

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
