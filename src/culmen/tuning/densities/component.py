"""The densities that were chosen, to be fitted to every row."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from culmen.errors import DataError
from culmen.families.normal.imputation import Imputer
from culmen.families.normal.regularised import ComponentMoments, Shape, moments_of
from culmen.model.summary import Summary
from culmen.model.term import Term
from culmen.tables.batch import Batch
from culmen.tuning.bases import Basis
from culmen.tuning.densities import account
from culmen.tuning.densities.clusters import Clusters, scaled
from culmen.tuning.densities.shapes import Candidate, FoldedBasis, ShapeSearch
from culmen.tuning.densities.typicality import TailFit
from culmen.tuning.learner import Component


class Chosen(NamedTuple):
    """A density, while it still holds the tuning sample."""

    search: ShapeSearch
    shape: Shape
    weight: float
    tail_fit: TailFit | None = None
    """Only the describing density has one."""


class _Projection(NamedTuple):
    """A basis, how to fill its gaps, and each way of splitting its classes into clusters."""

    basis: Basis
    full: bool
    imputer: Imputer | None
    splits: list[Clusters | None]


class _Density(NamedTuple):
    """As `Chosen`, with the place of its moments."""

    projection: int
    split: int
    shape: Shape
    weight: float
    tail_fit: TailFit | None


class _Moments(NamedTuple):
    """For each projection: the moments of its splits, and the scatter that filling gaps took."""

    splits: list[list[Any]]
    lost: list[np.ndarray | None]

    def merge(self, other: _Moments) -> _Moments:
        splits = [
            [a.merge(b) for a, b in zip(*pair, strict=True)]
            for pair in zip(self.splits, other.splits, strict=True)
        ]
        pairs = zip(self.lost, other.lost, strict=True)
        return _Moments(splits, [b if a is None else a if b is None else a + b for a, b in pairs])


class Densities(Component):
    """Densities share the work of a basis, and the moments of a split."""

    def __init__(self, sample: Batch, chosen: list[Chosen], candidates: list[Candidate]) -> None:
        """`candidates` are those that have weight, the strongest first."""
        self._schema, self._classes = sample.schema, len(sample.classes)
        self.structures, self.notes = (
            list(map(account.structure, candidates)),
            account.note_copies(sample),
        )
        self._headline = account.headline(candidates[0]) if candidates else ""
        shared: dict[FoldedBasis, list[ShapeSearch]] = {}
        self._densities = []
        for search, *settings in chosen:
            searches = shared.setdefault(search.folded, [])
            if search not in searches:
                searches.append(search)
            place = list(shared).index(search.folded), searches.index(search)
            self._densities.append(_Density._make([*place, *settings]))
        self.projections = [_projection(*pair) for pair in shared.items()]
        self.cells = sum(
            len(self._sizes(split)) * len(basis.columns) ** (2 if full else 1)
            for basis, full, _, splits in self.projections
            for split in splits
        )

    @property
    def headline(self) -> str:
        return self._headline

    def _sizes(self, split: Clusters | None) -> np.ndarray:
        return np.ones(self._classes, np.int64) if split is None else split.sizes

    def summarize(self, batch: Batch) -> _Moments:
        found = _Moments([], [])
        for basis, full, imputer, splits in self.projections:
            values, lost = basis.over(self._schema, batch.schema).of(batch.values), None
            if imputer is not None:
                values, lost = imputer.fill(values, batch.codes, batch.row_weights)
            rows = scaled(values, basis.units) if any(splits) else np.empty((0, 0))
            found.lost.append(lost)
            found.splits.append([])
            for split in splits:
                codes = batch.codes if split is None else split.assign(rows, batch.codes)
                count = int(self._sizes(split).sum())
                found.splits[-1].append(moments_of(values, codes, batch.weights, count, full))
        return found

    def terms(self, summary: _Moments, plain: Summary) -> list[Term]:
        terms = []
        for at, split, shape, weight, tail_fit in self._densities:
            projection = self.projections[at]
            basis, sizes = (
                projection.basis.over(self._schema, plain.schema),
                self._sizes(projection.splits[split]),
            )
            moments = ComponentMoments(
                summary.splits[at][split], sizes, basis.units, summary.lost[at]
            )
            components = moments.components(shape)
            if tail_fit is not None:
                components = tail_fit.applied(components)
            if components.joint and not components.joint.is_definite:
                raise DataError(
                    "No covariance fits these values and weights. Check both for typos, or use "
                    "the naive model."
                )
            density = moments.mixed(components)
            terms.append(
                Term(basis.columns, density, basis.transforms, weight, tail_fit is not None)
            )
        return terms


def _projection(folded: FoldedBasis, searches: list[ShapeSearch]) -> _Projection:
    """The imputer and the clusters, learnt from the whole sample."""
    sample, weights = folded.validation.sample, folded.validation.weights
    imputer = folded.imputer(sample.codes) if folded.full else None
    splits: list[Clusters | None] = [None] * len(searches)
    if clustered := [at for at, search in enumerate(searches) if search.sizes.max() > 1]:
        rows = (
            scaled(folded.fill(sample.codes).values, folded.unit)
            if folded.gaps
            else folded.scaled[0]
        )
        # The rows as `summarize` will sort them, which fills even a few gaps by class.
        final = folded.basis.of(sample.values)
        if imputer is not None:
            final = imputer.fill(final, sample.codes, weights).values
        for at in clustered:
            clusters = Clusters.learn(
                rows, sample.codes, weights, searches[at].sizes, searches[at].seed
            )
            splits[at] = clusters.recounted(scaled(final, folded.unit), sample.codes)
    return _Projection(folded.basis, folded.full, imputer, splits)
