"""`culmen predict`."""

import sys
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from culmen.cli import arguments, console
from culmen.errors import DataError, listing
from culmen.files import writers
from culmen.files.chunk import Chunk, Options, Places
from culmen.files.features import pick
from culmen.files.source import Files, ahead
from culmen.fitting.cluster import map_parts
from culmen.model import file
from culmen.model.decide import STATUSES
from culmen.model.grouped import Fitted
from culmen.tables.convert import Mismatches, scoring_values
from culmen.tables.schema import Schema, match
from culmen.text.words import counted


class Settings(NamedTuple):
    certainty: float
    priors: str | None
    costs: str | None
    keep: Sequence[str] | None
    scheduler: str | None


def run(
    path: Path, tables: Sequence[str], options: Options, settings: Settings, output: Path | None
) -> None:
    model = file.load(path)
    if settings.priors is not None:
        model = model.with_priors(arguments.priors(settings.priors, model.classes))
    with Files(tables, options, model.schema.names) as source:
        writers.check_outputs([output], [path, *source.paths])
        scoring = _Scoring(model, source, settings)
        watched = output is None and sys.stdout.isatty()
        with console.progress(not source.small and not watched) as source.progress:
            # A small table is checked to its end before its first row is written.
            frames = list(scoring.frames()) if source.small else ahead(scoring.frames())
            if output is not None:
                writers.write(frames, output, scoring.numbers)
            else:
                for data in writers.csv_blocks(frames, scoring.numbers):
                    console.emit(data)
    console.note([*source.notes, *scoring.mismatches.messages()])
    counts = scoring.statuses
    found = ", ".join(f"{counts[status]:,} {status}" for status in STATUSES if counts[status])
    rows = f"{counted(counts.total(), 'row')}{f': {found}' if found else ''}."
    if output is not None:
        console.tell(f"Wrote {output}. {rows}")
    elif counts["atypical"] or not counts:
        console.tell(rows)


def _decide(
    model: Fitted, certainty: float, costs: Any, part: tuple[pl.DataFrame, Places]
) -> tuple[pl.DataFrame, Mismatches]:
    frame, places = part
    noted = Mismatches()
    with places.naming():
        values = scoring_values(frame, model.schema, noted)
        return model.decide(values, certainty, costs), noted


class _Scoring:
    """A table's rows beside their decisions. The model says what kind each column is."""

    def __init__(self, model: Fitted, source: Files, settings: Settings) -> None:
        self.source, self.scheduler = source, settings.scheduler
        self.mismatches = Mismatches()
        self.statuses: Counter[str] = Counter()
        self.levels = model.schema.levels
        self.columns = _columns(model.schema, source.names)
        self.numbers = {column for name, column in self.columns.items() if name not in self.levels}
        for name, repeats in source.repeats.items():
            if model.schema.named and set(repeats).intersection(self.columns.values()):
                raise DataError(
                    f"{source.name}: the column name {name!r} is repeated, and the model needs "
                    "that column. Rename the ones that it should not read."
                )
        kept = source.names if settings.keep is None else pick(settings.keep, source.names)
        self.kept = source.with_repeats(kept) if settings.keep else list(kept)
        costs = arguments.costs(settings.costs, model.classes)
        self.work = partial(_decide, model, settings.certainty, costs)

    def frames(self) -> Iterator[pl.DataFrame]:
        waiting: deque[pl.DataFrame] = deque()

        def parts() -> Iterator[tuple[pl.DataFrame, Places]]:
            for chunk in self.source.chunks():
                waiting.append(chunk.frame.select(map(chunk.frame.get_column, self.kept)))
                yield self._measurements(chunk), chunk.places

        for calls, noted in map_parts(self.work, parts(), self.scheduler):
            self.mismatches.merge(noted)
            self.statuses.update(dict(calls["status"].value_counts().iter_rows()))
            kept = waiting.popleft()
            yield self._renamed(kept, calls.columns).hstack(calls) if kept.width else calls

    def _measurements(self, chunk: Chunk) -> pl.DataFrame:
        frame = pl.DataFrame(
            {
                name: chunk.text(column) if name in self.levels else chunk.numbers(column)
                for name, column in self.columns.items()
            }
        )
        self.source.note(chunk.notes)
        return frame

    def _renamed(self, kept: pl.DataFrame, taken: Sequence[str]) -> pl.DataFrame:
        """The input's columns give way, so that `decision` and the rest always mean the same."""
        clashes = {}
        for name in set(kept.columns).intersection(taken):
            clashes[name] = f"{name}_input"
            while clashes[name] in kept.columns or clashes[name] in taken:
                clashes[name] += "_input"
        if clashes:
            self.source.note([f"The input's {listing(sorted(clashes))} got the ending _input."])
        return kept.rename(clashes) if clashes else kept


def _columns(schema: Schema, names: Sequence[str]) -> dict[str, str]:
    """The table's name for each of the model's columns that it has."""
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
