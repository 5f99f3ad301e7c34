"""One row beside a model: the likeliest classes, what its measurements are worth, and what next.

These take draws and simulation, so each is worked out only when it is asked for.
"""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from culmen.model import describe, foresight
from culmen.tables.schema import Label
from culmen.tables.values import Columns, are_blank
from culmen.text.document import Section, Table
from culmen.text.words import chance, number

if TYPE_CHECKING:
    from culmen.model.model import Model

LEVEL = 0.95
MOST_SHOWN = 5
_SUGGESTED, _SETTLED, _LEAST_GAIN = 3, 0.999, 0.005


class Candidate(NamedTuple):
    """A class that a row may be of."""

    label: Label
    probability: float
    low: float
    high: float
    """The ends of the probability's 95% credible interval."""
    distance: float
    """Mahalanobis's, over the measurements given; NaN if there are none."""
    typicality: float


class Specimen:
    """One row, as the model takes it."""

    def __init__(self, model: Model, row: Columns) -> None:
        self.model, self.row, self.cells = model, row, row.dense()[0]

    @cached_property
    def _given(self) -> np.ndarray:
        told = ~np.isnan(self.cells)
        told[self.model.telling] |= are_blank(self.cells[self.model.telling])
        return np.flatnonzero(told)

    @cached_property
    def ranking(self) -> tuple[Candidate, ...]:
        model, rows = self.model, self.row
        rows = rows.without(np.setdiff1d(np.arange(rows.width), self._given))
        chances, (low, high) = model.posterior(rows)[0], model.intervals(rows, LEVEL)[0].T
        figures = chances, low, high, describe.distances(model, rows)[0], model.typicality(rows)[0]
        order = np.argsort(-model.posterior(rows, log=True)[0], kind="stable")
        return tuple(Candidate(model.classes[c], *(float(f[c]) for f in figures)) for c in order)

    @cached_property
    def expected_accuracy(self) -> float:
        return foresight.expected_accuracy(self.model, np.flatnonzero(~np.isnan(self.cells)))

    @cached_property
    def gains(self) -> dict[str, float]:
        return foresight.gains(self.model, self.row)

    def table(self) -> Table:
        rows = [
            [
                str(row.label),
                _chance(row.probability),
                " to ".join(dict.fromkeys([_chance(row.low), _chance(row.high)])),
                number(row.distance, ".3g"),
                _chance(row.typicality)
                if row.distance == row.distance or row.typicality < 1
                else "-",
            ]
            for row in self.ranking
        ]
        head = ["class", "probability", f"{LEVEL:.0%} interval", "distance", "typicality"]
        return Table.of(head, rows).shortened(MOST_SHOWN)

    def advice(self, has_data: bool) -> Section:
        words: Section = []
        if has_data and self.expected_accuracy == self.expected_accuracy:
            often = min(round(100 * self.expected_accuracy), 99)
            words.append(
                f"A row with just these measurements is called right about {often}% of the time."
            )
        if self.ranking[0].probability < _SETTLED and self.gains:
            doubt = foresight.entropy(np.array([row.probability for row in self.ranking]))
            best = [
                f"{name} ({gain / doubt:.0%})"
                for name, gain in list(self.gains.items())[:_SUGGESTED]
                if gain / doubt >= _LEAST_GAIN
            ]
            if best:
                title = "Measure next, by the share of the doubt that it should remove"
                words.append(f"{title}: {', '.join(best)}.")
        return words


def _chance(probability: float) -> str:
    return "<0.001" if 0 < probability < 0.0005 else chance(probability)
