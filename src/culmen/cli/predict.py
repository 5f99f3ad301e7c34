"""`culmen predict`."""

import sys
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from culmen.cli import arguments, console
from culmen.cli.measurements import Measurements
from culmen.errors import listing
from culmen.files import writers
from culmen.files.chunk import Options, Places
from culmen.files.features import pick
from culmen.files.source import Files, ahead
from culmen.fitting.cluster import map_parts
from culmen.model import file
from culmen.model.decide import STATUSES
from culmen.model.grouped import Fitted
from culmen.tables.convert import Mismatches, scoring_values
from culmen.text.words import counted, percent, series


class Settings(NamedTuple):
    certainty: float
    interval: float | None
    priors: str | None
    costs: str | None
    keep: Sequence[str] | None
    scheduler: str | None
    reasons: int
    unlabelled: str | None


def run(
    path: Path, tables: Sequence[str], options: Options, settings: Settings, output: Path | None
) -> None:
    model = file.load(path)
    estimated = (settings.priors or "").strip().lower() == "estimate"
    if settings.priors is not None and not estimated:
        model = model.with_priors(arguments.priors(settings.priors, model.classes))
    with Files(tables, options, model.schema.names) as source:
        writers.check_outputs([output], [path, *source.paths])
        measurements = Measurements(model, source, settings.unlabelled)
        if estimated:
            model = _with_own_shares(model, measurements, settings.scheduler)
        scoring = _Scoring(model, measurements, settings)
        watched = output is None and sys.stdout.isatty()
        with console.progress(not source.small and not watched) as source.progress:
            # A small table is checked to its end before its first row is written.
            frames = list(scoring.frames()) if source.small else ahead(scoring.frames())
            if output is not None:
                writers.write(frames, output, measurements.numbers)
            else:
                for data in writers.csv_blocks(frames, measurements.numbers):
                    console.emit(data)
    console.note([*source.notes, *scoring.mismatches.messages()])
    counts = scoring.statuses
    found = ", ".join(f"{counts[status]:,} {status}" for status in STATUSES if counts[status])
    rows = f"{counted(counts.total(), 'row')}{f': {found}' if found else ''}."
    if output is not None:
        console.tell(f"Wrote {output}. {rows}")
    elif counts["atypical"] or not counts:
        console.tell(rows)


def _with_own_shares(model: Fitted, measurements: Measurements, scheduler: str | None) -> Fitted:
    from culmen.cli.shares import shares_in

    found = shares_in(model, measurements, 0.95, scheduler)[0]
    shown = series(
        [
            f"{label} {percent(share)}"
            for label, share in zip(found.classes, found.share, strict=True)
        ],
        8,
    )
    within = f", within each {found.by}" if found.by else ""
    console.note([f"The priors are this table's estimated shares{within}: {shown}."])
    if not found.is_mix:
        console.note([found.verdict])
    return found.as_priors_of(model)


def _decide(
    model: Fitted, settings: Settings, costs: Any, part: tuple[pl.DataFrame, Places]
) -> tuple[pl.DataFrame, Mismatches]:
    frame, places = part
    noted = Mismatches()
    with places.naming():
        values = scoring_values(frame, model.schema, noted)
        calls = model.decide(values, settings.certainty, costs)
        if settings.interval is not None:
            chances = calls[:, -len(model.classes) :].fill_null(0.0).to_numpy()
            ends = model.intervals(values, settings.interval)[
                np.arange(len(calls)), chances.argmax(axis=1)
            ]
            for name, end in zip(("low", "high"), ends.T, strict=True):
                calls.insert_column(
                    calls.get_column_index("typicality"), pl.Series(name, end, nan_to_null=True)
                )
        if settings.reasons:
            found = enumerate(model.reasons(values, settings.reasons).T.tolist(), 1)
            calls = calls.hstack([pl.Series(f"reason_{i}", one, pl.String) for i, one in found])
        return calls, noted


class _Scoring:
    """A table's rows beside their decisions. The model says what kind each column is."""

    def __init__(self, model: Fitted, measurements: Measurements, settings: Settings) -> None:
        self.source, self.scheduler = (source := measurements.source), settings.scheduler
        self.mismatches = Mismatches()
        self.statuses: Counter[str] = Counter()
        self.measurements = measurements
        kept = source.names if settings.keep is None else pick(settings.keep, source.names)
        self.kept = source.with_repeats(kept) if settings.keep else list(kept)
        costs = arguments.costs(settings.costs, model.classes)
        self.work = partial(_decide, model, settings, costs)

    def frames(self) -> Iterator[pl.DataFrame]:
        waiting: deque[pl.DataFrame] = deque()

        def parts() -> Iterator[tuple[pl.DataFrame, Places]]:
            for chunk in self.measurements.chunks():
                waiting.append(chunk.frame.select(map(chunk.frame.get_column, self.kept)))
                yield self.measurements.of(chunk), chunk.places

        for calls, noted in map_parts(self.work, parts(), self.scheduler):
            self.mismatches.merge(noted)
            self.statuses.update(dict(calls["status"].value_counts().iter_rows()))
            kept = waiting.popleft()
            yield self._renamed(kept, calls.columns).hstack(calls) if kept.width else calls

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
