"""Class shares of a table of any size: a pass to draw rows, and for a large one a pass to sum."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from culmen.errors import DataError
from culmen.fitting.groups import Key
from culmen.fitting.sources import Part, Source
from culmen.fitting.tally import joined
from culmen.kernels.threads import serial_blas
from culmen.model.grouped import Fitted, Grouped
from culmen.model.model import Model
from culmen.model.posterior import check_level
from culmen.model.reserve import Reserve
from culmen.shares.drift import find_drift
from culmen.shares.result import Shares
from culmen.shares.sample import Sample, Sums, Tally
from culmen.tables.batch import Batch, concatenated, of_one_class
from culmen.tables.values import Columns

_CELLS, _FEWEST, _MOST = 1 << 21, 500, 20_000
"""The rows that are held are as many as have so many cells and scores, within these bounds."""
_PASSES, _SETTLED = 4, 1.0
"""Sums are taken again while they move a share by more standard errors than this."""
_MOST_ERROR = 0.3
"""About the standard deviation of a share of which nothing is known."""


class _Drawn(NamedTuple):
    rows: int
    reserve: Reserve

    def merge(self, other: _Drawn) -> _Drawn:
        return _Drawn(self.rows + other.rows, self.reserve.merge(other.reserve))


def _groups(fitted: Fitted, batch: Batch) -> Iterator[tuple[Key, Batch]]:
    """Each group's rows, as its model takes them."""
    if not batch.values.count:
        return
    if isinstance(fitted, Model):
        yield None, batch
        return
    names = {id(model): key for key, model in fitted.members.items()}
    for model, rows, values in fitted.route(batch.values):
        yield names[id(model)], of_one_class(model.schema, values, batch.origins[rows])


class _Census(NamedTuple):
    rows: int
    groups: dict[Key, _Drawn]
    absent: set[str]
    """The model's columns that the table lacks."""

    @staticmethod
    def of(fitted: Fitted, size: int, part: Part) -> _Census:
        batch, head = part.batch, part.batch.values.slice(0, 0)
        groups = {
            key: _Drawn(rows.values.count, Reserve.of(rows, size))
            for key, rows in _groups(fitted, batch)
        }
        absent = head.absent if isinstance(head, Columns) else ()
        return _Census(batch.values.count, groups, set(compress(batch.schema.names, absent)))

    def merge(self, other: _Census) -> _Census:
        groups = joined(self.groups, other.groups, _Drawn.merge)
        return _Census(self.rows + other.rows, groups, self.absent | other.absent)


def _sums(
    fitted: Fitted, tallies: Mapping[Key, Tally], n_jobs: int | None, part: Part
) -> dict[Key, Sums]:
    found = {}
    for key, rows in _groups(fitted, part.batch):
        if key in tallies:
            with rows.located():
                found[key] = tallies[key].sums(rows.values, n_jobs)
    return found


def estimate_shares(fitted: Fitted, source: Source, level: float) -> Shares:
    """The rows of `source` match the model's schema, and are all of class 0."""
    check_level(level)
    cells = len(fitted.members) * (len(fitted.classes) + min(len(fitted.schema.names), 4_000))
    size = min(max(_CELLS // cells, _FEWEST), _MOST)
    total, drawn, absent = source.fold(partial(_Census.of, fitted, size), _Census.merge)
    samples = {}
    with serial_blas():
        for key, model in fitted.members.items():
            if key in drawn:
                rows = concatenated(drawn[key].reserve.thinned().batches)
                with rows.located():
                    sample = Sample(model, rows.values, drawn[key].rows, source.n_jobs)
                if sample.has_data.any():
                    samples[key] = sample
        if not samples:
            why = "has a value that the model uses" if drawn else "is of a group that has a model"
            why = f"no row {why}" if total else "the table has no rows"
            raise DataError(f"There are no shares to find: {why}.")
        waiting = {key: s for key, s in samples.items() if s.values.count < s.mixture.rows}
        for _ in range(_PASSES):
            if waiting:
                tallies = {key: sample.tally for key, sample in waiting.items()}
                work = partial(_sums, fitted, tallies, source.part_jobs)
                sums = source.fold(work, partial(joined, merge=Sums.merge))
                waiting = {key: s for key, s in waiting.items() if s.refine(sums[key]) > _SETTLED}
        parts = {
            key: _result(sample, level, absent, source.n_jobs) for key, sample in samples.items()
        }
    return parts[None] if isinstance(fitted, Model) else _pooled(fitted, parts, total)


def _result(sample: Sample, level: float, absent: set[str], n_jobs: int | None) -> Shares:
    (shares, covariance), drift = sample.estimate(), find_drift(sample, absent, n_jobs)
    errors = np.minimum(np.sqrt(covariance.diagonal()), _MOST_ERROR)
    if (size := sample.model.size) and (size.is_vague or size.mistaken > 1 - level):
        errors[:] = 2 * _MOST_ERROR  # The shares could be anything, such as all of one class.
    is_mix = not (drift.columns or drift.too_many)
    found = shares, errors, level, sample.mixture.rows
    return Shares(sample.model.classes, *found, drift.columns, drift.atypical, is_mix)


def _pooled(fitted: Grouped, parts: Mapping[Key, Shares], total: int) -> Shares:
    """The shares of all groups together, whose errors are taken to be independent."""
    rows, (share, variance) = (
        sum(p.rows for p in parts.values()),
        np.zeros((2, len(fitted.classes))),
    )
    for key, part in parts.items():
        places = fitted.places(fitted.members[key])
        share[places] += part.share * part.rows / rows
        variance[places] += (part.error * part.rows / rows) ** 2
    return Shares(
        fitted.classes,
        share,
        np.sqrt(variance),
        next(iter(parts.values())).level,
        rows,
        tuple(dict.fromkeys(name for part in parts.values() for name in part.columns_off)),
        sum(part.atypical * part.rows for part in parts.values()) / rows,
        all(part.is_mix for part in parts.values()),
        fitted.by,
        {str(key): part for key, part in parts.items()},
        total - rows,
    )
