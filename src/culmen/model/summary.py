"""All that a fixed model needs to know of some rows. Summaries merge, whatever their classes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import field
from msgspec.structs import replace

from culmen.families.base import placed
from culmen.families.normal.em import OpenMoments
from culmen.families.normal.joint import JointMoments
from culmen.families.registry import NORMAL, blocks
from culmen.families.summary import Placement
from culmen.model import indicators
from culmen.model.calibration import Calibration
from culmen.model.extent import Extent, Extremes
from culmen.model.indicators import Indicators
from culmen.model.reserve import Reserve
from culmen.tables.labels import sort_classes
from culmen.tables.schema import Label, Record, Schema


def _old_places(new: Sequence[Any], old: Sequence[Any]) -> np.ndarray:
    index = {value: place for place, value in enumerate(old)}
    return np.array([index.get(value, -1) for value in new], np.int64)


class Summary(Record, frozen=True):
    """The weight of each class, and a `BlockSummary` for each family in the schema."""

    schema: Schema
    classes: tuple[Label, ...]
    counts: np.ndarray
    blocks: dict[str, Any]
    indicators: Indicators = field(default_factory=dict)
    """The categories whose 0/1 columns follow the numbers in the joint `moments`."""
    extremes: Extremes | None = None
    extent: Extent | None = None
    """What `settled` has made of extremes."""
    slack: np.ndarray | None = None
    """By class, the sum of w(1 - w) over the weights below 1, if there are any."""
    reserve: Reserve | None = None
    calibration: Calibration | None = None
    """What an earlier model made of its own reserve."""

    @property
    def cases(self) -> np.ndarray | None:
        """Kish's effective number of rows, where weights below 1 make `counts` too few."""
        if self.slack is None:
            return None
        squares = np.maximum(self.counts - self.slack, 1e-12 * self.counts)
        return np.asarray(self.counts * (self.counts / np.where(squares > 0, squares, 1.0)))

    def over(self, schema: Schema, classes: tuple[Label, ...]) -> Summary:
        """The same summary over other classes and levels."""
        if classes == self.classes and (
            schema is self.schema or schema.levels == self.schema.levels
        ):
            return self
        names = [schema.names[j] for j in schema.categories]
        levels = [_old_places(schema.levels[name], self.schema.levels[name]) for name in names]
        placement = Placement(_old_places(classes, self.classes), levels)
        blocks = {family: block.place(placement) for family, block in self.blocks.items()}
        counts = placed(self.counts, placement.classes)
        extremes = self.extremes and self.extremes.place(placement.classes)
        slack = None if self.slack is None else placed(self.slack, placement.classes)
        checked = self.calibration
        return replace(
            self,
            calibration=checked and checked.of_other_classes()
            if classes != self.classes
            else checked,
            schema=schema,
            classes=classes,
            counts=counts,
            blocks=blocks,
            extremes=extremes,
            slack=slack,
        )

    def coded_as(self, new: Indicators) -> Summary:
        """The same summary with fewer categories as 0/1 columns, or more levels of them."""
        if new == self.indicators:
            return self
        numeric, blocks = len(NORMAL.columns(self.schema)), dict(self.blocks)
        joint = blocks.pop(NORMAL.name)
        if numeric or new:
            blocks[NORMAL.name] = joint.recoded(indicators.recoding(numeric, self.indicators, new))
        return replace(self, blocks=blocks, indicators=new)

    def merge(self, other: Summary) -> Summary:
        """The summary of both sets of rows."""
        schema = self.schema if self.schema is other.schema else self.schema.union(other.schema)
        same = self.classes == other.classes
        classes = self.classes if same else sort_classes(self.classes + other.classes)
        coding = indicators.union(self.indicators, other.indicators)
        first, second = (part.over(schema, classes).coded_as(coding) for part in (self, other))
        blocks = {
            family: block.opened().merge(second.blocks[family].opened())
            for family, block in first.blocks.items()
        }
        extremes, extent = _both(first.extremes, second.extremes), _both(self.extent, other.extent)
        counts, slacks = first.counts + second.counts, (first.slack, second.slack)
        slack = np.sum(some, axis=0) if (some := [s for s in slacks if s is not None]) else None
        checks = _both(self.reserve, other.reserve), _both(first.calibration, second.calibration)
        return Summary(schema, classes, counts, blocks, coding, extremes, extent, slack, *checks)

    def pruned(self, least: float = 0.0) -> Summary:
        """Without the classes that have no weight, and the levels that have at most `least`."""
        classes = tuple(
            label for label, count in zip(self.classes, self.counts, strict=True) if count
        )
        schema = self.schema
        if schema.levels:
            names = [schema.names[j] for j in schema.categories]
            levels = {
                name: tuple(
                    schema.levels[name][i] for i in np.flatnonzero(table.sum(axis=0) > least)
                )
                for name, table in zip(names, self.level_counts, strict=True)
            }
            schema = replace(schema, levels=levels)
        return self.over(schema, classes)

    @property
    def moments(self) -> Any:
        """The normal columns' block."""
        return self.blocks[NORMAL.name]

    @property
    def level_counts(self) -> Sequence[np.ndarray]:
        """The weight by (class, level) of each of `schema.categories`."""
        return [table for block in self.blocks.values() for table in block.level_counts]

    @property
    def open_moments(self) -> OpenMoments | None:
        """The block that may hold rows with gaps, if there is one."""
        block: OpenMoments | None = self.blocks.get(NORMAL.name)
        return block if block is not None and block.is_open else None

    def with_moments(self, block: OpenMoments | JointMoments) -> Summary:
        return replace(self, blocks={**self.blocks, NORMAL.name: block})

    def _bounds(self) -> np.ndarray:
        """The lowest and highest value of each continuous column."""
        found = [pair for pair in blocks(self.schema) if not pair[0].support.discrete]
        parts = [self.blocks[family.name].bounds[:, : len(group)] for family, group in found]
        if len(parts) < 2:
            return parts[0] if parts else np.empty((2, 0))
        return np.hstack(parts)[:, np.argsort(np.concatenate([group for _, group in found]))]

    def settled(self, n_jobs: int | None = None) -> Summary:
        """With EM run, so that it holds moments and no rows, nor their extremes."""
        block = self.open_moments
        kept = {family: part.settled() for family, part in self.blocks.items()}
        summary = replace(self, blocks=kept, reserve=None)
        summary = summary if block is None else summary.with_moments(block.settle(n_jobs))
        if not (width := (bounds := summary._bounds()).shape[1]):
            return summary
        if Extremes.affordable(len(self.classes), width) and (self.extremes or self.extent):
            extent = _both(self.extent, self.extremes and self.extremes.settle()[0])
            if self.extent and self.extremes:
                extent = extent.narrowed(float(self.counts.sum()))
        else:
            extent = Extent.of_bounds(bounds, float(self.counts.sum()))
        if self.extremes and self.extremes.sampled:
            extent = extent.reaching(bounds)
        return replace(summary, extremes=None, extent=extent)


def _both(first: Any, second: Any) -> Any:
    return first.merge(second) if first and second else first or second
