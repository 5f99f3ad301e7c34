"""The default model's plan: what the search chose, to be fitted on every row."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace as replace_fields

from culmen.errors import DataError
from culmen.families.categorical import LevelCounts
from culmen.families.normal.regularised import NormalMoments, Parts, Shape
from culmen.families.offset import Offset
from culmen.families.recipe import Recipe
from culmen.kernels.threads import serial_blas, spans
from culmen.model.estimate import estimate, require_classes
from culmen.model.model import Model
from culmen.model.recipe import resolve_priors
from culmen.model.summarize import merge_chunks, summarize
from culmen.model.summary import Summary
from culmen.model.term import Term
from culmen.tables.batch import Batch
from culmen.tables.schema import Label, Schema
from culmen.tuning.account import account, note_copies
from culmen.tuning.guard import Reach, guard_shape
from culmen.tuning.histograms import Histograms, smoothed
from culmen.tuning.judge import Judge
from culmen.tuning.sample import tuning_sample
from culmen.tuning.search import search
from culmen.tuning.sorter import Clusters, Filled, Filler, moments_of, scaled
from culmen.tuning.trials import Bench, Trial
from culmen.tuning.views import View

_PIECE_CELLS = 1 << 18
_Wanted = tuple[Trial, Shape, float, Reach | None]


class _Lens(NamedTuple):
    """A view, how to fill its gaps, and each way of splitting its classes into parts."""

    view: View
    full: bool
    filler: Filler | None
    splits: list[Clusters | None]


class _Source(NamedTuple):
    """A density, and where its moments are."""

    lens: int
    split: int
    shape: Shape
    weight: float
    reach: Reach | None = None


class _Seen(NamedTuple):
    """What some rows look like through a lens."""

    moments: list[NormalMoments]
    lost: np.ndarray | None

    def merge(self, other: _Seen) -> _Seen:
        pairs: Iterable[tuple[Any, Any]] = zip(self.moments, other.moments, strict=True)
        lost = [own for own in (self.lost, other.lost) if own is not None]
        return _Seen([a.merge(b) for a, b in pairs], np.sum(lost, axis=0) if lost else None)


@dataclass(frozen=True)
class TunedSummary:
    """The naive model's summary, the moments of each lens's splits, and the binned counts."""

    plain: Summary
    seen: list[_Seen]
    bins: LevelCounts | None
    open_moments = None
    """It never holds rows."""

    def merge(self, other: TunedSummary) -> TunedSummary:
        seen = [a.merge(b) for a, b in zip(self.seen, other.seen, strict=True)]
        bins = self.bins and other.bins and self.bins.merge(other.bins)
        return TunedSummary(self.plain.merge(other.plain), seen, bins)


@dataclass(frozen=True)
class TunedPlan:
    """Sources of evidence with their weights. It holds no rows."""

    recipe: Recipe
    schema: Schema
    classes: tuple[Label, ...]
    lenses: list[_Lens]
    sources: list[_Source]
    histograms: Histograms | None
    offset: np.ndarray
    account: str
    notes: tuple[str, ...]
    scale: float
    """What weights are multiplied by, so that a usual row counts as at least one."""

    def summarize(self, batch: Batch, n_jobs: int | None = None) -> TunedSummary:
        batch = batch.with_classes(self.classes)
        if self.scale != 1.0:
            batch = replace(batch, weights=batch.row_weights * self.scale)
        views = [lens.view.over(self.schema, batch.schema) for lens in self.lenses]

        def look(part: Batch) -> TunedSummary:
            seen = [self._look(part, *pair) for pair in zip(self.lenses, views, strict=True)]
            bins, view = None, self.histograms and self.histograms.bins
            if view and view.columns:
                rows = part.codes, part.weights, len(self.classes), view.bin_counts
                bins = LevelCounts.of_rows(view.of(part.values), *rows)
            return TunedSummary(nothing, seen, bins)

        # The plain summary goes first, since it names any bad cell.
        plain, nothing = summarize(batch, "naive", n_jobs), summarize(batch.slice(0, 0), "naive")
        cells = sum(
            len(self._sizes(split)) * len(lens.view.columns) ** (1 + lens.full)
            for lens in self.lenses
            for split in lens.splits
        )
        # A lens makes several copies of its rows, so it takes a chunk in small pieces.
        size = max(max(_PIECE_CELLS, 8 * cells) // batch.values.width, 64)

        def work(part: Batch) -> TunedSummary:
            pieces = spans(part.values.count, size) or [(0, 0)]
            return reduce(TunedSummary.merge, (look(part.slice(*span)) for span in pieces))

        return replace(merge_chunks(batch, work, cells, n_jobs), plain=plain)

    def _sizes(self, split: Clusters | None) -> np.ndarray:
        return np.ones(len(self.classes), np.int64) if split is None else split.sizes

    def _look(self, batch: Batch, lens: _Lens, view: View) -> _Seen:
        filled = Filled(view.of(batch.values), None)
        if lens.filler is not None:
            filled = lens.filler.fill(filled.values, batch.codes, batch.row_weights)
        rows = scaled(filled.values, view.units) if any(lens.splits) else np.empty((0, 0))
        moments = [
            moments_of(
                filled.values,
                batch.codes if split is None else split.assign(rows, batch.codes),
                batch.weights,
                int(self._sizes(split).sum()),
                lens.full,
            )
            for split in lens.splits
        ]
        return _Seen(moments, filled.lost)

    def estimate(self, summary: TunedSummary, n_jobs: int | None = None) -> Model:
        plain = estimate(summary.plain, self.recipe)
        if plain.classes != self.classes:
            raise DataError("The rows changed between the two passes over them. Fit again.")
        schema, terms = plain.schema, []
        for source in self.sources:
            lens = self.lenses[source.lens]
            view, sizes = (
                lens.view.over(self.schema, schema),
                self._sizes(lens.splits[source.split]),
            )
            moments, lost = summary.seen[source.lens]
            parts = Parts(moments[source.split], sizes, view.units, lost)
            components = parts.components(source.shape)
            components = source.reach.applied(components) if source.reach else components
            if components.joint and not components.joint.is_definite:
                raise DataError(
                    "No covariance fits these values and weights. Check both for typos, or use "
                    "the naive model."
                )
            density = parts.mixed(components)
            terms.append(
                Term(view.columns, density, view.transforms, source.weight, bool(source.reach))
            )
        terms += self._histogram_terms(summary, schema)
        categories = schema.categories
        terms += [replace_fields(t, weight=0.0) for t in plain.terms if t.columns[0] in categories]
        columns = tuple(sorted({j for term in terms if term.weight for j in term.columns}))
        if columns and self.offset.any():
            shares = np.outer(self.offset, np.full(len(columns), 1 / len(columns)))
            terms.append(Term(columns, Offset(shares), describes=False))
        return replace_fields(
            plain,
            counts=plain.counts / self.scale,
            terms=tuple(terms),
            account=self.account,
            notes=(*plain.notes, *self.notes),
            learned=None,
        )

    def _histogram_terms(self, summary: TunedSummary, schema: Schema) -> list[Term]:
        if self.histograms is None:
            return []
        categories, bins, evidence = self.histograms
        tallies: list[np.ndarray] = []
        if categories:
            counts = summary.plain.level_counts
            tallies = [counts[schema.categories.index(j)] for j in categories]
        terms = []
        for columns, transforms, tables, weights in [
            (categories, None, tallies, evidence[: len(categories)]),
            (
                bins.columns,
                bins.transforms,
                summary.bins.counts if summary.bins else (),
                evidence[len(categories) :],
            ),
        ]:
            if len(kept := np.flatnonzero(weights).tolist()):
                density = smoothed(LevelCounts(tuple(tables[i] for i in kept)), weights[kept])
                own = transforms and tuple(transforms[i] for i in kept)
                terms.append(Term(tuple(columns[i] for i in kept), density, own, describes=False))
        return terms


def tune(recipe: Recipe, batch: Batch, n_jobs: int | None = None) -> TunedPlan:
    """Search a bounded sample of `batch` for the default model's shape."""
    plain = summarize(batch, "naive", n_jobs)
    require_classes(plain.classes, plain.counts)
    resolve_priors(recipe, plain.classes, plain.counts)
    batch, seed = batch.with_classes(plain.classes), recipe.random_state
    with serial_blas():
        judge = Judge(tuning_sample(batch, seed), seed, n_jobs)
        choice, notes = search(judge, seed), note_copies(judge.sample)
        wanted: list[_Wanted] = [(r.trial, r.shape, weight, None) for r, weight in choice.densities]
        if choice.guard is not None:
            wanted.append((choice.guard[0], guard_shape(choice.guard[0]), 0.0, choice.guard[1]))
        lenses, sources = _arrange(wanted)
    scale = (
        max(1.0, np.count_nonzero(batch.row_weights) / plain.counts.sum())
        if len(batch.weights)
        else 1.0
    )
    return TunedPlan(
        recipe,
        batch.schema,
        plain.classes,
        lenses,
        sources,
        choice.histograms,
        choice.offset,
        account(choice),
        notes,
        scale,
    )


def _arrange(
    wanted: list[_Wanted],
) -> tuple[list[_Lens], list[_Source]]:
    """Let densities share the work of a view, and the moments of a split."""
    benches: dict[Bench, list[Trial]] = {}
    sources = []
    for trial, shape, weight, reach in wanted:
        trials = benches.setdefault(trial.bench, [])
        trials += [trial] * (trial not in trials)
        sources.append(
            _Source(list(benches).index(trial.bench), trials.index(trial), shape, weight, reach)
        )
    lenses = []
    for bench, trials in benches.items():
        judge, codes = bench.judge, bench.judge.sample.codes
        filler = bench.filler(codes) if bench.full else None
        splits: list[Clusters | None] = [None] * len(trials)
        if clustered := [i for i, trial in enumerate(trials) if trial.sizes.max() > 1]:
            rows = scaled(bench.fill(codes).values, bench.unit) if bench.gaps else bench.scaled[0]
            # The rows as `TunedPlan` will sort them, which fills even a few gaps by class.
            final = bench.view.of(judge.sample.values)
            if filler is not None:
                final = filler.fill(final, codes, judge.weights).values
            for i in clustered:
                splits[i] = Clusters.learn(
                    rows, codes, judge.weights, trials[i].sizes, trials[i].seed
                ).recounted(scaled(final, bench.unit), codes)
        lenses.append(_Lens(bench.view, bench.full, filler, splits))
    return lenses, sources
