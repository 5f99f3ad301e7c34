"""What one pass makes of a table in parts: counts, a summary of each group, and a sample."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from operator import add
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
import polars as pl

from culmen import limits
from culmen.errors import CellError
from culmen.families.normal.em import Guide, run_rounds
from culmen.families.normal.joint import JointMoments
from culmen.families.recipe import Kind
from culmen.fitting.parts import Part, Roles, Source
from culmen.fitting.sample import Draw, Sample
from culmen.model.grouped import members
from culmen.model.indicators import Indicators
from culmen.model.summarize import summarize
from culmen.model.summary import Summary
from culmen.tables import cells
from culmen.tables.batch import Batch
from culmen.tables.labels import sort_classes
from culmen.tables.schema import Label, Schema

HELD_BYTES = 64 << 20
"""The budget for rows with gaps that wait for EM, over all groups."""

Group: TypeAlias = str | None
"""A value of the `by` column as text; `None` if it is missing, or there is no such column."""
Summarizer: TypeAlias = Callable[[Batch, int | None], Any]
K = TypeVar("K")
V = TypeVar("V")


def _joined(first: Mapping[K, V], second: Mapping[K, V], merge: Callable[[V, V], V]) -> dict[K, V]:
    return dict(first) | {k: merge(first[k], v) if k in first else v for k, v in second.items()}


class Reader(NamedTuple):
    """Turns any part into batches with the same kinds of column."""

    roles: Roles
    schema: Schema
    text: tuple[str, ...]
    """The features whose type is text."""
    n_jobs: int | None

    def groups(self, frame: pl.DataFrame) -> Iterator[tuple[Group, np.ndarray | None]]:
        """Each group and the positions of its rows; `None` stands for all of them."""
        if self.roles.by is None:
            yield None, None
            return
        found = cells.distinct(frame[self.roles.by], self.n_jobs)
        texts = [None if cells.is_gap(value) else cells.level_text(value) for value in found.values]
        index = {key: code for code, key in enumerate(dict.fromkeys(texts))}
        self.check_groups(len(index.keys() - {None}))
        codes = found.codes(np.array([index[text] for text in texts], np.int32))
        # NumPy sorts 16-bit numbers in linear time.
        yield from zip(index, members(codes.astype(np.int16), len(index)), strict=True)

    def check_groups(self, count: int) -> None:
        what = f"groups in column {self.roles.by!r}"
        limits.require(count, limits.CLASSES, what, "Is it an identifier or a measurement?")

    def each(
        self, part: Part, work: Callable[[Group, np.ndarray | None, Batch], V]
    ) -> dict[Group, V]:
        """`work` on each group that has weight in the part. A bad cell is named for the table."""
        results = {}
        for key, rows in self.groups(part.frame):
            try:
                frame = part.frame if rows is None else part.frame[rows]
                batch = _weighty(self.roles.batch(frame, self.schema, self.n_jobs))
                if batch.classes:
                    results[key] = work(key, rows, batch)
            except CellError as error:
                row = error.row if rows is None else int(rows[error.row])
                row = part.frame[self.roles.line][row] if self.roles.line else part.start + row
                weight = error.column == "sample_weight" and error.column not in self.schema.names
                column = self.roles.weights if weight else None
                raise CellError(row, column or error.column, error.problem) from None
        return results


def _weighty(batch: Batch) -> Batch:
    """The batch with no label on rows of weight 0, and without classes that have no others."""
    if not len(batch.weights) or batch.weights.all():
        return batch
    present = batch.class_weights() > 0
    renumbered = np.append(np.cumsum(present) - 1, -1).astype(np.int32)
    classes = tuple(batch.classes[c] for c in np.flatnonzero(present))
    codes = renumbered[np.where(batch.weights > 0, batch.codes, -1)]
    return replace(batch, classes=classes, codes=codes)


class Tally(NamedTuple):
    """The result of a pass, or of some of its parts."""

    rows: int
    strata: dict[tuple[Group, Label], np.ndarray]
    """The number of rows, and their weight, for each group and class."""
    summaries: dict[Group, Any]
    sample: Sample | None


class Pass(NamedTuple):
    """One pass: it summarises the groups that have a summarizer, and samples if it has a draw."""

    reader: Reader
    summarizers: Mapping[Group, Summarizer] | Summarizer
    draw: Draw | None
    budget: int

    def over(self, source: Source) -> Tally:
        tally = source.fold(self.tally, self.merge, placed=self.draw is not None)
        return tally._replace(sample=tally.sample and tally.sample.thinned())

    def tally(self, part: Part) -> Tally:
        strata: dict[tuple[Group, Label], np.ndarray] = {}
        codes = np.full(part.frame.height, -1, np.int32)

        def work(key: Group, rows: np.ndarray | None, batch: Batch) -> Any:
            grouped = key is not None or self.reader.roles.by is None
            if self.draw is not None and grouped:
                own = np.where(batch.codes < 0, -1, batch.codes + len(strata))
                codes[slice(None) if rows is None else rows] = own
            plain = replace(batch, weights=batch.weights[:0])
            totals = np.array([plain.class_weights(), batch.class_weights()]).T
            strata.update(zip([(key, label) for label in batch.classes], totals, strict=True))
            if not grouped:
                return None
            given = self.summarizers
            summarizer = given.get(key) if isinstance(given, Mapping) else given
            if summarizer is not None:
                return summarizer(batch, self.reader.n_jobs)
            # A bad cell is met here, where its row is known, and not later in the sample.
            summarize(batch, "naive", self.reader.n_jobs)
            return None

        summaries = {k: v for k, v in self.reader.each(part, work).items() if v is not None}
        sample = self.draw and self.draw.sample(part, codes, list(strata))
        return Tally(part.frame.height, strata, self._bounded(summaries), sample)

    def merge(self, first: Tally, second: Tally) -> Tally:
        strata = _joined(first.strata, second.strata, add)
        if len(strata) > len(first.strata):
            self.reader.check_groups(len({key for key, _ in strata} - {None}))
            sort_classes(label for _, label in strata)
        summaries = _joined(first.summaries, second.summaries, lambda a, b: a.merge(b))
        sample = first.sample and second.sample and first.sample.merge(second.sample)
        return Tally(first.rows + second.rows, strata, self._bounded(summaries), sample)

    def _bounded(self, summaries: dict[Group, Any]) -> dict[Group, Any]:
        """Keep the held rows within the budget, at the cost of the groups that hold the most."""
        sizes = {key: summary.held_bytes for key, summary in summaries.items()}
        if sum(sizes.values()) <= self.budget:
            return summaries
        for key, summary in summaries.items():
            if isinstance(summary, Summary) and (block := summary.open_moments):
                summaries[key] = summary.with_moments(block.compressed())
                sizes[key] = summaries[key].held_bytes
        # Room is left, so that the next part does not compress everything again.
        while sum(sizes.values()) > 0.75 * self.budget:
            key = max(sizes, key=sizes.__getitem__)
            summary, sizes[key] = summaries[key], 0
            if isinstance(summary, Summary) and (block := summary.open_moments):
                summaries[key] = summary.with_moments(block.without_rows())
            else:
                summaries[key] = summary.settled()
        return summaries


def settle_by_passes(
    source: Source, reader: Reader, kind: Kind, summaries: Mapping[Group, Any]
) -> dict[Group, Any]:
    """The summaries, with EM run over the source for those that let their rows with gaps go."""
    rounds = {
        key: block.rounds()
        for key, summary in summaries.items()
        if isinstance(summary, Summary) and (block := summary.open_moments) and block.lacks_rows
    }

    def expect(guides: dict[Group, Guide]) -> dict[Group, JointMoments]:
        asked = {
            key: (summaries[key].classes, summaries[key].indicators, guide)
            for key, guide in guides.items()
        }
        work = partial(_expected, reader, kind, asked)
        return source.fold(work, partial(_joined, merge=JointMoments.merge))

    settled = run_rounds(rounds, expect)
    return {k: v.with_moments(settled[k]) if k in settled else v for k, v in summaries.items()}


def _expected(
    reader: Reader,
    kind: Kind,
    asked: Mapping[Group, tuple[tuple[Label, ...], Indicators, Guide]],
    part: Part,
) -> dict[Group, JointMoments]:
    """One E-step over the rows with gaps in a part."""

    def work(key: Group, rows: np.ndarray | None, batch: Batch) -> JointMoments | None:
        if key not in asked:
            return None
        classes, coding, guide = asked[key]
        summary = summarize(batch, kind, reader.n_jobs)
        block = summary.over(summary.schema, classes).coded_as(coding).open_moments
        return block.expectation(reader.n_jobs)(guide) if block and block.held else None

    return {key: found for key, found in reader.each(part, work).items() if found is not None}
