"""Learning rows under a default model's shape, whether that is new or comes from a file."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from msgspec import structs

from culmen.errors import DataError, listing
from culmen.families.categorical import LevelCounts
from culmen.families.recipe import Recipe
from culmen.families.registry import CATEGORICAL, NORMAL
from culmen.kernels.threads import spans
from culmen.model.calibration import Calibration
from culmen.model.components.blend import Blend
from culmen.model.estimate import estimate
from culmen.model.extent import by_name, rounded_outward
from culmen.model.model import Model
from culmen.model.summarize import merge_chunks, summarize
from culmen.model.summary import Summary
from culmen.model.term import blank_columns
from culmen.model.veil import FEWEST_KEPT, Veil
from culmen.tables.batch import Batch
from culmen.tables.schema import Label, Schema

_PIECE_CELLS = 1 << 18
"""A component copies its rows several times, so it takes a chunk in pieces of about this size."""


class TunedSummary(NamedTuple):
    """The naive model's summary, and that of each component."""

    plain: Summary
    components: list[Any]
    levels: Summary | None = None
    """Of the categories alone, by rows and not by weight."""

    @property
    def open_moments(self) -> None:
        """It never holds rows."""
        return None

    def merge(self, other: TunedSummary) -> TunedSummary:
        pairs = zip(self.components, other.components, strict=True)
        levels = self.levels and other.levels and self.levels.merge(other.levels)
        return TunedSummary(self.plain.merge(other.plain), [a.merge(b) for a, b in pairs], levels)


@dataclass(frozen=True)
class TunedPlan:
    """Sources of evidence with their weights. It holds no rows."""

    recipe: Recipe
    schema: Schema
    classes: tuple[Label, ...]
    blend: Blend
    account: str
    calibration: Calibration | None
    veil: Veil | None = None

    @staticmethod
    def of(model: Model) -> tuple[TunedPlan, TunedSummary]:
        """The plan of a fitted model, and the summary of what it has learnt."""
        if (blend := model.blend) is None:
            raise DataError(
                "This model does not hold what it needs to learn more: it is from a file of "
                "format 1, its columns were selected by position, or it borrows its rule. Fit it "
                "again."
            )
        plain = structs.replace(
            model.summary_of(blend.plain), counts=model.counts * blend.scale, slack=None
        )
        plan = TunedPlan(
            model.recipe, model.schema, model.classes, blend, model.account, model.calibration
        )
        parts = [part.summary for part in blend.components]
        return plan, TunedSummary(plain, parts, _known_levels(model.schema))

    def summarize(self, batch: Batch, n_jobs: int | None = None) -> TunedSummary:
        levels = _level_rows(batch, n_jobs)
        if self.veil is not None:
            batch = self.veil.over(batch)
        if self.blend.scale != 1.0:
            batch = replace(batch, weights=batch.row_weights * self.blend.scale)
        # The plain summary goes first, since it names any bad cell.
        plain, nothing = summarize(batch, "naive", n_jobs), summarize(batch.slice(0, 0), "naive")
        if new := [label for label in plain.classes if label not in self.classes]:
            raise DataError(
                f"The model's shape was chosen without the class {listing(new)}. Fit it again, on "
                "rows that do not change and hold every class."
            )
        batch, parts = batch.with_classes(self.classes), self.blend.components
        bases = [part.basis.over(self.schema, batch.schema) for part in parts]
        cells = sum(part.cells for part in parts)
        size = max(max(_PIECE_CELLS, 8 * cells) // batch.values.width, 64)
        if not any(basis.columns for basis in bases):
            size = max(batch.values.count, 1)

        def of_piece(piece: Batch) -> TunedSummary:
            each = zip(parts, bases, strict=True)
            return TunedSummary(nothing, [a.summarize(b.of(piece.values), piece) for a, b in each])

        def of_chunk(chunk: Batch) -> TunedSummary:
            pieces = spans(chunk.values.count, size) or [(0, 0)]
            return reduce(TunedSummary.merge, (of_piece(chunk.slice(*span)) for span in pieces))

        found = merge_chunks(batch, of_chunk, cells, n_jobs)
        return found._replace(plain=structs.replace(plain, reserve=None), levels=levels)

    def estimate(self, summary: TunedSummary, n_jobs: int | None = None) -> Model:
        if summary.plain.classes != self.classes:
            raise DataError("The rows changed between the two passes over them. Fit again.")
        plain = _without_cells(_without_rare_levels(summary))
        plain = structs.replace(plain, blocks={k: b.settled() for k, b in plain.blocks.items()})
        pairs = zip(self.blend.components, summary.components, strict=True)
        parts = tuple(part.having(found).over(self.schema, plain.schema) for part, found in pairs)
        blend = structs.replace(self.blend, components=parts, plain=plain.blocks)
        terms = blend.terms(plain)
        if any((joint := term.density.unmixed.joint) and not joint.is_definite for term in terms):
            raise DataError(
                "No covariance fits these values and weights. Check both for typos, or use "
                "the naive model."
            )
        naive = estimate(summary.plain, self.recipe, telling=blank_columns(terms))
        return structs.replace(
            naive,
            schema=plain.schema,
            counts=naive.counts / blend.scale,
            terms=terms,
            ranges=rounded_outward(naive.ranges, naive.ranges),
            limits=rounded_outward(naive.limits, naive.ranges),
            account=self.account,
            notes=(*naive.notes, *blend.notes),
            learned=None,
            calibration=self.calibration,
            blend=blend,
        )


def _level_rows(batch: Batch, n_jobs: int | None) -> Summary | None:
    """A whole weight is so many rows, as in a table of counts. Any other is one row's."""
    if not (categories := batch.schema.categories):
        return None
    weights = batch.row_weights
    counts = np.where(weights % 1 == 0, weights, 1.0)
    rows = replace(batch, classes=(0,), codes=np.minimum(batch.codes, 0), weights=counts)
    return structs.replace(summarize(rows.select(categories), "naive", n_jobs), reserve=None)


def _known_levels(schema: Schema) -> Summary | None:
    """As `_level_rows`, with just enough rows of each level that a model has."""
    if not schema.categories:
        return None
    schema = schema.select(schema.categories)
    tables = [np.full((1, len(schema.levels[name])), FEWEST_KEPT * 1.0) for name in schema.names]
    return Summary(schema, (0,), np.ones(1), {CATEGORICAL.name: LevelCounts(tuple(tables))})


def _without_rare_levels(summary: TunedSummary) -> Summary:
    plain, schema = summary.plain, summary.plain.schema
    if summary.levels is None:
        return plain
    every, common = (
        summary.levels.schema.levels,
        summary.levels.pruned(FEWEST_KEPT - 1).schema.levels,
    )
    pruned = tuple(name for name in every if name in schema.pruned or every[name] != common[name])
    schema = structs.replace(schema, levels=common, pruned=pruned)
    return structs.replace(plain.over(schema, plain.classes), schema=schema)


def _without_cells(plain: Summary) -> Summary:
    """With round numbers for the lowest and highest value of each column."""
    if not (columns := NORMAL.columns(plain.schema)):
        return plain
    names, bounds = [plain.schema.names[j] for j in columns], plain.moments.bounds
    ends = rounded_outward(exact := by_name(names, *bounds), exact)
    blurred = [ends.get(name, pair) for name, pair in zip(names, bounds.T, strict=True)]
    return plain.with_moments(structs.replace(plain.moments, bounds=np.array(blurred).T))
