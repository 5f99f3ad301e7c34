"""What each column is worth: what is lost on held-out rows when it is not measured."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from culmen.kernels.holdout import LEAST
from culmen.study.folds import Design, deal, several_units
from culmen.study.held_out import TUNED_FOLDS
from culmen.study.reruns import Cases, rerun
from culmen.tables.batch import Batch, conformed, widened
from culmen.tables.grouping import by_columns
from culmen.tables.values import as_columns

if TYPE_CHECKING:
    from culmen.study.result import Study

WIDEST = 100
_ROWS = 10_000
"""So many held-out rows are enough, and further folds are not fitted."""


class Worth(NamedTuple):
    column: str
    importance: float
    """The rise in log loss when the column is integrated out, and the others remain."""
    error: float
    """Its standard error."""
    accuracy_lost: float
    alone: float
    """The fall in log loss from the priors', when it is the only one measured."""


def importance(study: Study) -> list[Worth]:
    """The most important first. There are none for a table of over `WIDEST` columns."""
    names = study.batch.schema.names
    columns = np.array([j for j, k in enumerate(names) if k not in by_columns(study.by, names)])
    if len(columns) > WIDEST or np.count_nonzero(study.scores.counts) < 2:
        return []
    absent = [columns[:0], columns, *columns[:, None], *(columns[columns != j] for j in columns)]
    found, tested, results = study.cases, [], []
    for rows, score in _folds(study, found):
        batch = found.batch.take(rows)
        values, own = as_columns(batch.values), (np.arange(len(rows)), batch.codes)
        tables = (score(replace(batch, values=values.without(some))) for some in absent)
        results.append(
            [(-np.log(np.maximum(p[own], LEAST)), p.argmax(1) == own[1]) for p in tables]
        )
        tested.append(rows)
    rows, (losses, right) = np.concatenate(tested), np.concatenate(results, axis=2).swapaxes(0, 1)
    weights = found.batch.row_weights[rows] / found.batch.row_weights[rows].sum()
    units = rows if found.units is None else found.units.codes[rows]
    worths = []
    for at, j in enumerate(columns.tolist(), 2):
        rise = losses[at] - losses[0]
        sums = np.bincount(units, weights * (rise - weights @ rise))
        alone = losses[1] - losses[at + len(columns)]
        figures = (
            weights @ rise,
            np.hypot.reduce(sums),
            weights @ (right[0] - right[at]),
            weights @ alone,
        )
        worths.append(Worth(names[j], *map(float, figures)))
    return sorted(worths, key=lambda worth: -worth.importance)


def _folds(
    study: Study, found: Cases
) -> Iterator[tuple[np.ndarray, Callable[[Batch], np.ndarray]]]:
    """Rows, and what scores them by a model that has not seen them."""
    if not study.refitted:
        fitted = study.fitted

        def as_it_is(batch: Batch) -> np.ndarray:
            chances = fitted.posterior(conformed(batch.values, batch.schema, fitted.schema))
            return widened(chances, fitted.classes, batch.classes)

        yield np.flatnonzero(found.batch.codes >= 0), as_it_is
        return
    units = found.units if several_units(found.batch, found.units) else None
    strata = np.where(found.batch.codes >= 0, found.strata, -1).astype(np.int32)
    design, count = Design(np.empty(0), False, units), 0
    for fold in deal(replace(found.batch, codes=strata), design, TUNED_FOLDS):
        if count < _ROWS:
            yield fold.rows, rerun(study, found, fold.rows)
        count += len(fold.rows)
