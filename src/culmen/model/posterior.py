"""Draws of a model's parameters from their posterior, and the credible intervals that they give.

The priors are taken as stated. Draws follow from the model and its seed, so they repeat.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec.structs import replace

from culmen.errors import DataError, located
from culmen.families.base import new_scores
from culmen.families.density import Cases
from culmen.kernels import order
from culmen.kernels.lanes import WIDTH
from culmen.kernels.threads import serial_blas, spans, spread
from culmen.model.term import Term, offset_term
from culmen.tables.values import Columns, SparseRows, Values

if TYPE_CHECKING:
    from culmen.model.model import Model

_BEYOND, _FEWEST_DRAWS, _MOST_DRAWS = 5, 199, 1999
"""The draws are so many that this number lie at or beyond each end, within these bounds."""
_KEPT_NUMBERS = 1 << 22
"""Draws that hold more numbers than this are made again for each block of rows."""
_BLOCK_SCORES, _BLOCK_CELLS, _AT_ONCE = 1 << 16, 1 << 22, 16
_SLOPE, _MISFIT, _SPARE_ERRORS, _FADING = 1.0, 0.9, 3, 0.3
"""The default model's shape is chosen, and never quite right. So a draw also scales its evidence,
and moves each class's log odds, by the first two times (held-out errors + 3) ** -0.3. They were set
on simulated tables, where the truth is known."""


def check_level(level: Any) -> None:
    if not isinstance(level, Real) or not 0.5 <= float(level) <= 0.999:
        raise DataError(f"level must be from 0.5 to 0.999, such as 0.95, not {level!r}.")


class Draws:
    """Enough draws of a model for an interval at `level`. Iterating gives each as a `Model`.

    If rows will have only the `present` columns, only the covariance of those is drawn.
    """

    def __init__(self, model: Model, level: float, present: np.ndarray | None = None) -> None:
        check_level(level)
        if present is not None:
            model = replace(model, terms=tuple(term.only(present) for term in model.terms))
        wanted = math.ceil(2 * _BEYOND / (1 - level) - 1.001)
        self._count = min(max(wanted, _FEWEST_DRAWS), _MOST_DRAWS)
        self._rank = max(round((self._count + 1) * (1 - level) / 2), 1)
        """Of the draw at each end. A further draw falls between those two as often as `level`."""
        self._model, rows = model, model.case_counts
        worth = rows / np.maximum(model.counts, 1e-300)
        self._cases = Cases(model.observed * worth[:, None], float(rows.sum() / model.counts.sum()))

    @staticmethod
    def for_rows(model: Model, level: float, values: Values) -> Draws:
        """The last ones are kept beside the model, since each part of a table asks for them."""
        check_level(level)
        head = values.slice(0, 0)
        present = np.flatnonzero(~head.absent) if isinstance(head, Columns) else None
        key = level, None if present is None else present.tobytes()
        last: tuple[Any, Draws] | None = model.cache.get("draws")
        if last is None or last[0] != key:
            model.cache["draws"] = last = key, Draws(model, level, present)
        return last[1]

    @cached_property
    def _kept(self) -> list[Model] | None:
        if self._count * sum(term.density.size for term in self._model.terms) > _KEPT_NUMBERS:
            return None
        with serial_blas():
            return list(map(self._draw, range(self._count)))

    def __iter__(self) -> Iterator[Model]:
        return iter(self._kept) if self._kept else map(self._draw, range(self._count))

    def refits(self, count: int) -> Iterator[Model]:
        """Draws of the densities' parameters alone, with no allowance for bias or a wrong shape."""
        model = self._model
        for index in range(count):
            terms = map(self._term, model.terms, self._streams(index))
            yield model if model.is_given else replace(model, terms=tuple(terms))

    def _streams(self, index: int) -> list[np.random.Generator]:
        """For each term. The default model's learnt from the same cells, and so err together."""
        model = self._model
        seed = [model.recipe.random_state, index, 1]
        if model.recipe.kind != "auto":
            return [np.random.default_rng(seed)] * len(model.terms)
        return [np.random.default_rng(seed) for _ in model.terms]

    def _draw(self, index: int) -> Model:
        model = self._model
        if model.is_given:
            return model
        rng, misfit = np.random.default_rng([model.recipe.random_state, index]), 0.0
        if model.recipe.kind == "auto":
            errors = model.calibration.tally[1].sum() if model.calibration else 0.0
            slope, misfit = np.array([_SLOPE, _MISFIT]) * (errors + _SPARE_ERRORS) ** -_FADING
            factors = [math.exp(rng.normal(0, slope))] * len(model.terms)
        else:
            factors = [self._discount(term, rng) for term in model.terms]
        terms = list(map(self._term, model.terms, self._streams(index), factors))
        if (spread := math.hypot(misfit, model.cut_error / math.sqrt(2))) and len(model.used):
            offset = rng.normal(0, spread, len(model.classes))
            terms.append(offset_term(tuple(model.used.tolist()), offset))
        return replace(model, terms=tuple(terms))

    def _discount(self, term: Term, rng: np.random.Generator) -> float:
        """Distances under an estimated covariance are too large, by about df / (df - columns + 1).

        Draws around the estimate share that fault, and from few rows would miss the truth. So each
        has it taken off to a random power, of mean 1.
        """
        if not term.weight or (found := term.density.degrees_of_freedom()) is None:
            return 1.0
        df = max(float(found[0].min()) * min(self._cases.worth, 1.0), 1.0)
        seen = self._cases.seen[:, term.index]
        filled = seen.max(axis=1).sum() / seen.mean(axis=1).sum()  # EM makes it worse.
        return float((max(df - found[1] + 1, 1.0) / df) ** (filled * rng.standard_normal()) ** 2)

    def _term(self, term: Term, rng: np.random.Generator, factor: float = 1.0) -> Term:
        if not term.weight:
            return term
        density = term.density.drawn(
            self._cases._replace(seen=self._cases.seen[:, term.index]), rng
        )
        spare = term.stand_ins and replace(term.stand_ins, term=self._term(term.widest, rng))
        return replace(term, density=density, weight=term.weight * factor, stand_ins=spare)

    def ends(self, figures: np.ndarray) -> np.ndarray:
        """The low and the high end of a figure's interval, from its value in each draw."""
        return np.sort(figures, axis=0)[[self._rank - 1, -self._rank]]

    def intervals(self, values: Values, n_jobs: int | None = None) -> np.ndarray:
        """Of each probability, as (rows, classes, 2). It always holds the model's own figure."""
        model = self._model
        out, size = (
            np.empty((values.count, len(model.classes), 2)),
            _BLOCK_SCORES // len(model.classes),
        )
        if not isinstance(values, SparseRows):
            size = min(size, _BLOCK_CELLS // values.width)

        def fill(span: tuple[int, int]) -> None:
            block, rows = values.slice(*span), slice(*span)
            with located(span[0]):
                own = model.posterior(block, n_jobs=1)
            low, high = self._block(block)
            out[rows, :, 0], out[rows, :, 1] = np.minimum(low, own), np.maximum(high, own)

        with serial_blas():
            spread(fill, spans(values.count, max(size, 64)), n_jobs)
        return out

    def _block(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        shape = values.count, len(self._model.classes)
        chances = np.zeros_like(new_scores(_AT_ONCE, cells := math.prod(shape)))
        ends = np.empty((chances.shape[1] // WIDTH, 2, self._rank, WIDTH))
        ends[:, 0], ends[:, 1] = np.inf, -np.inf
        for index, draw in enumerate(self):
            slot = index % _AT_ONCE
            draw.posterior(values, n_jobs=1, out=chances[slot, :cells].reshape(shape))
            if slot == _AT_ONCE - 1 or index == self._count - 1:
                order.keep_ends(chances[: slot + 1], ends)
        low, high = (ends[:, side, -1].ravel()[:cells].reshape(shape) for side in (0, 1))
        return low, high
