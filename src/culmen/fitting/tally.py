"""What one pass makes of a table in parts: counts, a summary of each group, and a sample."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from operator import add
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from culmen.families.normal.em import Guide, run_rounds
from culmen.families.normal.joint import JointMoments
from culmen.families.recipe import Kind
from culmen.fitting.groups import Key, check_groups, class_totals, split
from culmen.fitting.sample import Sample
from culmen.fitting.sources import Part, Source
from culmen.model.indicators import Indicators
from culmen.model.summarize import summarize
from culmen.tables.batch import Batch
from culmen.tables.labels import sort_classes
from culmen.tables.sampling import Draw
from culmen.tables.schema import Label

HELD_BYTES = 64 << 20
"""The budget for rows with gaps that wait for EM, over all groups."""

Summarizer: TypeAlias = Callable[[Batch, int | None], Any]
K = TypeVar("K")
V = TypeVar("V")


def joined(first: Mapping[K, V], second: Mapping[K, V], merge: Callable[[V, V], V]) -> dict[K, V]:
    return dict(first) | {k: merge(first[k], v) if k in first else v for k, v in second.items()}


class Tally(NamedTuple):
    """The result of a pass, or of some of its parts."""

    rows: int
    totals: dict[Key, dict[Label, np.ndarray]]
    summaries: dict[Key, Any]
    sample: Sample | None


class Pass(NamedTuple):
    """One pass: it summarises the groups that have a summarizer, and may count and sample."""

    by: str | None
    n_jobs: int | None
    summarizers: Mapping[Key, Summarizer] | Summarizer
    columns: Mapping[Key, Sequence[str]] | None = None
    """The only ones that each group's model takes."""
    counted: bool = False
    draw: Draw | None = None
    budget: int = 0

    def over(self, source: Source) -> Tally:
        bounded = self._replace(budget=HELD_BYTES)  # Workers may have another value of it.
        return source.fold(bounded._tally, bounded._merge, placed=self.draw is not None)

    def groups(self, batch: Batch) -> Iterator[tuple[Key, Batch]]:
        for key, _, rows in split(batch, self.by):
            if self.columns is not None and key in self.columns:
                rows = rows.select([rows.schema.names.index(name) for name in self.columns[key]])
            yield key, rows

    def _tally(self, part: Part) -> Tally:
        totals, summaries, given = {}, {}, self.summarizers
        for key, batch in self.groups(part.batch):
            if self.counted:
                totals[key] = class_totals(batch)
            if key is None and self.by is not None:
                continue
            summarizer = given.get(key) if isinstance(given, Mapping) else given
            with batch.located():
                if summarizer is not None:
                    summaries[key] = summarizer(batch, self.n_jobs)
        sample = self.draw and Sample.of(part, self.by, self.draw)
        return Tally(part.batch.values.count, totals, summaries, sample)

    def _merge(self, first: Tally, second: Tally) -> Tally:
        totals = joined(first.totals, second.totals, partial(joined, merge=add))
        check_groups(self.by, len(totals.keys() - {None}))
        sort_classes(label for key in second.totals for label in totals[key])
        summaries = joined(first.summaries, second.summaries, lambda a, b: a.merge(b))
        sample = first.sample and second.sample and first.sample.merge(second.sample)
        return Tally(first.rows + second.rows, totals, _bounded(summaries, self.budget), sample)

    def settled(self, source: Source, kind: Kind, summaries: Mapping[Key, Any]) -> dict[Key, Any]:
        """The summaries, with EM run over the source for those that let their rows with gaps go."""
        rounds = {
            key: block.rounds()
            for key, summary in summaries.items()
            if (block := summary.open_moments) and block.lacks_rows
        }

        def expect(guides: dict[Key, Guide]) -> dict[Key, JointMoments]:
            asked = {
                key: (summaries[key].classes, summaries[key].indicators, guide)
                for key, guide in guides.items()
            }
            work = partial(self._expected, kind, asked)
            return source.fold(work, partial(joined, merge=JointMoments.merge))

        settled = run_rounds(rounds, expect)
        return {k: v.with_moments(settled[k]) if k in settled else v for k, v in summaries.items()}

    def _expected(
        self,
        kind: Kind,
        asked: Mapping[Key, tuple[tuple[Label, ...], Indicators, Guide]],
        part: Part,
    ) -> dict[Key, JointMoments]:
        """One E-step over the rows with gaps in a part."""
        found = {}
        for key, batch in self.groups(part.batch):
            if key in asked:
                classes, coding, guide = asked[key]
                summary = summarize(batch, kind, self.n_jobs)
                block = summary.over(summary.schema, classes).coded_as(coding).open_moments
                if block and block.held:
                    found[key] = block.expectation(self.n_jobs)(guide)
        return found


def _bounded(summaries: dict[Key, Any], budget: int) -> dict[Key, Any]:
    """Keep the held rows within the budget, at the cost of the groups that hold the most."""
    blocks = {key: block for key, summary in summaries.items() if (block := summary.open_moments)}
    if sum(block.held_bytes for block in blocks.values()) <= budget:
        return summaries
    blocks = {key: block.compressed() for key, block in blocks.items()}
    # Room is left, so that the next part does not compress everything again.
    excess = sum(block.held_bytes for block in blocks.values()) - 0.75 * budget
    for key in sorted(blocks, key=lambda key: -blocks[key].held_bytes):
        if excess > 0:
            excess, blocks[key] = excess - blocks[key].held_bytes, blocks[key].without_rows()
    return summaries | {key: summaries[key].with_moments(block) for key, block in blocks.items()}
