"""Mahalanobis distances in SQL, as plain arithmetic.

With few covariances the arithmetic is written out for each. With many it is written once, and the
engine runs it over a table that has a row for each.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import islice

import numpy as np

from culmen.export.dialects import Dialect
from culmen.export.stages import each_row
from culmen.export.words import fragment
from culmen.expr import graph as g
from culmen.expr.graph import Node, Value
from culmen.expr.matrices import Normals, is_diagonal

NOTHING = 1e-30
"""A coefficient of standardised values that moves no result, but whose products may underflow."""
_FEW_PRODUCTS = 200


def is_tabled(normals: Normals, dialect: Dialect) -> bool:
    matrices, width = normals.covariance.shape[:2]
    many = matrices > 1 and matrices * _steps(width) > _FEW_PRODUCTS
    return many and dialect.takes_constants(width * (width + 5) // 2) and not is_diagonal(normals)


def _steps(width: int) -> int:
    return width**2 * (width + 6) // 6


def gap_steps(normals: Normals, columns: Sequence[int], dialect: Dialect) -> int:
    """About how many more products a query must spell out to integrate gaps out of a density."""
    matrices, width = normals.covariance.shape[:2]
    if is_diagonal(normals):
        return 0
    if is_tabled(normals, dialect):
        return _steps(width)
    return int(matrices) * _steps(width - max(Counter(columns).values()) + 1)


def mahalanobis(
    dialect: Dialect, gaps: bool, normals: Normals, xs: Sequence[Value], seen: Sequence[Value]
) -> list[Value]:
    """The distances, then the log determinants. Unless `gaps`, of rows that have every cell."""
    if gaps:
        # The levels of one category come and go together, which `_Factor` exploits if they lead.
        first, most = Counter(seen).most_common(1)[0]
        if most > 1:
            order = np.argsort([there is not first for there in seen], kind="stable")
            normals, xs, seen = (
                normals.marginal(order),
                [xs[j] for j in order],
                [seen[j] for j in order],
            )
    count, width = normals.mean.shape
    log_det: list[Value] = np.broadcast_to(normals.log_det, count).tolist()
    if not is_tabled(normals, dialect):
        means = normals.mean.tolist()
        if not gaps:
            whiteners = _whiteners(normals).tolist()
            pairs = [(mean, whiteners[c % len(whiteners)]) for c, mean in enumerate(means)]
            return [*(_whitened(xs, *pair) for pair in pairs), *log_det]
        factors = [_Factor(matrix, seen) for matrix in _correlations(normals).tolist()]
        factors *= count // len(factors)
        distances = [f.distance(xs, mean) for f, mean in zip(factors, means, strict=True)]
        return [*distances, *(f.log_det for f in factors)]

    def whole(constants: Sequence[Value], row: Sequence[Value]) -> list[Value]:
        return [_whitened(row, constants[1 : width + 1], constants[width + 1 :]), constants[0]][
            : 1 + gaps
        ]

    def gappy(constants: Sequence[Value], row: Sequence[Value]) -> list[Value]:
        factor = _Factor(constants[width:], row[width:])
        return [factor.distance(row[:width], constants[:width]), factor.log_det]

    table = np.column_stack([normals.log_det, normals.mean, _whiteners(normals)])
    found = each_row(dialect, table, xs, whole)
    if gaps:
        lacking = float(width) - g.total(seen)
        table = np.column_stack([normals.mean, _correlations(normals)])
        slow = each_row(dialect, table, [*xs, *seen], gappy, lacking)
        found = fragment("CASE WHEN {} > 0 THEN {} ELSE {} END".format, lacking, slow, found)
        log_det = [dialect.item(found, count + c) for c in range(count)]
    return [*(dialect.item(found, c) for c in range(count)), *log_det]


def _whiteners(normals: Normals) -> np.ndarray:
    """The lower triangle of each inverse Cholesky factor, row by row."""
    scales = np.sqrt(normals.covariance.diagonal(0, 1, 2))
    i, j = np.tril_indices(scales.shape[1])
    entries = normals.whitener[:, i, j]
    return np.where(abs(entries) * scales[:, j] < NOTHING, 0.0, entries)


def _correlations(normals: Normals) -> np.ndarray:
    """The lower triangle of each correlation matrix, with standard deviations on the diagonal."""
    scales = np.sqrt(normals.covariance.diagonal(0, 1, 2))
    i, j = np.tril_indices(scales.shape[1])
    entries = normals.covariance[:, i, j] / scales[:, i] / scales[:, j]
    return np.where(i == j, scales[:, i], np.where(abs(entries) < NOTHING, 0.0, entries))


def _rows(triangle: Sequence[Value], width: int) -> list[list[Value]]:
    entries = iter(triangle)
    return [list(islice(entries, i + 1)) for i in range(width)]


def _whitened(xs: Sequence[Value], mean: Sequence[Value], whitener: Sequence[Value]) -> Value:
    centred = [x - centre for x, centre in zip(xs, mean, strict=True)]
    return g.total(
        g.square(g.total(x * w for x, w in zip(centred, row, strict=False)))
        for row in _rows(whitener, len(xs))
    )


class _Factor:
    """Symmetric Gaussian elimination, in which a gap's pivot has weight 0."""

    def __init__(self, correlations: Sequence[Value], seen: Sequence[Value]) -> None:
        self.scales: list[Value] = []
        self.weights: list[Value] = []
        self.lines: list[dict[int, Value]] = []
        """What is left of each row's entries below the diagonal, unless it is always 0."""
        self.first = seen[0]
        self.lead = next((i for i, there in enumerate(seen) if there is not seen[0]), len(seen))
        """So many columns share the first one's gaps. They are eliminated as if present, which
        takes only constants, and their effect on the rest counts if they are."""
        logs = []
        for (*entries, scale), there in zip(_rows(correlations, len(seen)), seen, strict=True):
            i = len(self.lines)
            line: dict[int, Value] = {}
            for k, entry in enumerate(entries):
                rest = self._less(entry, line, self.lines[k], k)
                if isinstance(rest, Node) or rest:
                    line[k] = rest
            # The floor only guards the logarithm: gaps never make a pivot smaller.
            pivot = g.largest([self._less(1.0, line, line, i), NOTHING])
            self.lines.append(line)
            self.scales.append(scale)
            self.weights.append((1.0 if i < self.lead else there) / pivot)
            logs.append(there * (g.log(pivot) + g.log(scale) * 2.0))
        self.log_det = g.total(logs)

    def _sum(self, parts: dict[int, Value]) -> Value:
        leading = g.total(part for m, part in parts.items() if m < self.lead)
        return g.total([self.first * leading, *(p for m, p in parts.items() if m >= self.lead)])

    def _less(
        self, entry: Value, line: dict[int, Value], other: dict[int, Value], at: int
    ) -> Value:
        """What is left of an entry in column `at`, once the earlier columns are eliminated."""
        parts = {m: self.weights[m] * other[m] * line[m] for m in other if m in line}
        if not parts:
            return entry
        return g.untiny(entry - (g.total(parts.values()) if at < self.lead else self._sum(parts)))

    def distance(self, xs: Sequence[Value], mean: Sequence[Value]) -> Value:
        rests: dict[int, Value] = {}
        for i, (x, centre) in enumerate(zip(xs, mean, strict=True)):
            rests[i] = self._less((x - centre) / self.scales[i], rests, self.lines[i], i)
        return self._sum({i: self.weights[i] * g.square(rest) for i, rest in rests.items()})
