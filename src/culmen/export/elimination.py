"""Mahalanobis distances as plain arithmetic, for a language without loops."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from culmen.blocks.correlated import Correlated
from culmen.export import graph as g
from culmen.export.graph import Node, Value
from culmen.export.scoring import Measured, held_columns, is_diagonal

_NOTHING = 1e-30
"""A coefficient of standardised values that moves no result, but whose products may underflow."""


def extra_steps(density: Correlated) -> int:
    """About how many more products `with_gaps` takes than `complete`."""
    width = density.mean.shape[1]
    return 0 if is_diagonal(density) else len(density.covariance) * width**2 * (width + 6) // 6


def complete(density: Correlated, cells: Sequence[Node]) -> Measured:
    """For rows with no gap, by the inverse Cholesky factors."""
    variance, width = density.covariance.diagonal(0, 1, 2), len(cells)
    xs = held_columns(cells, density.mean, variance)
    whiteners = density.whitener[:, :width, :width]
    whiteners = np.where(abs(whiteners) * np.sqrt(variance)[:, None] < _NOTHING, 0.0, whiteners)
    distances = []
    for c, mean in enumerate(density.mean.tolist()):
        centred = [x - centre for x, centre in zip(xs, mean, strict=True)]
        rows = whiteners[c % len(whiteners)].tolist()
        white = [g.total(x * w for x, w in zip(centred, row, strict=True)) for row in rows]
        distances.append(g.total(map(g.square, white)))
    log_det = np.broadcast_to(density.log_det, len(distances)).tolist()
    return Measured(distances, log_det, float(width))


def with_gaps(density: Correlated, cells: Sequence[Node]) -> Measured:
    """For any row, by factorising each correlation matrix over the row's own observed cells."""
    variance = density.covariance.diagonal(0, 1, 2)
    xs, scales = held_columns(cells, density.mean, variance), np.sqrt(variance)
    pairs = zip(density.covariance, scales, strict=True)
    factors = [_Factor(covariance, scale, cells) for covariance, scale in pairs]
    own = [factors[c % len(factors)] for c in range(len(density.mean))]
    distances = [
        factor.distance([x - centre for x, centre in zip(xs, mean, strict=True)])
        for factor, mean in zip(own, density.mean.tolist(), strict=True)
    ]
    return Measured(distances, [f.log_det for f in own], g.total(cell.seen for cell in cells))


class _Factor:
    """Symmetric Gaussian elimination, in which a gap's pivot has weight 0."""

    def __init__(self, covariance: np.ndarray, scale: np.ndarray, cells: Sequence[Node]) -> None:
        correlation = covariance / scale / scale[:, None]
        correlation[abs(correlation) < _NOTHING] = 0.0
        self.scale: list[float] = scale.tolist()
        self.lines: list[dict[int, Value]] = []
        """What is left of each row's entries below the diagonal, unless it is always 0."""
        self.weights: list[Value] = []
        logs = []
        for i, cell in enumerate(cells):
            line: dict[int, Value] = {}
            for k, entry in enumerate(correlation[i, :i].tolist()):
                rest = self._less(entry, line, self.lines[k])
                if isinstance(rest, Node) or rest:
                    line[k] = rest
            # The floor guards the logarithm. Fewer columns never leave less than the full pivot.
            pivot = g.largest([self._less(1.0, line, line), _NOTHING])
            self.lines.append(line)
            self.weights.append(cell.seen / pivot)
            log_pivot = g.log(pivot) if line else 0.0
            logs.append(cell.seen * (log_pivot + 2 * float(np.log(scale[i]))))
        self.log_det = g.total(logs)

    def _less(self, entry: Value, own: dict[int, Value], other: dict[int, Value]) -> Value:
        parts = [self.weights[m] * other[m] * own[m] for m in other if m in own]
        return g.untiny(entry - g.total(parts)) if parts else entry

    def distance(self, centred: Sequence[Value]) -> Value:
        rests: dict[int, Value] = {}
        for i, x in enumerate(centred):
            rests[i] = self._less(x / self.scale[i], rests, self.lines[i])
        return g.total(self.weights[i] * g.square(rest) for i, rest in rests.items())
