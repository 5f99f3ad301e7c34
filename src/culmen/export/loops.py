"""What SQL would take too long to spell out, as recursive subqueries over arrays of constants."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from culmen.export.arrays import Arrays
from culmen.export.dialects import Dialect
from culmen.export.elimination import NOTHING
from culmen.export.words import fragment
from culmen.expr import graph as g
from culmen.expr.forest import Forest
from culmen.expr.graph import Node, Value
from culmen.expr.matrices import Normals


def _array(dialect: Dialect, values: Sequence[Value]) -> list[Node]:
    """Given twice, it becomes a column of its own, and so is computed once."""
    return [fragment(dialect.arrays.of, *values)] * 2


def _element(dialect: Dialect, table: np.ndarray, index: str) -> str:
    write = str if table.dtype.kind == "i" else dialect.number
    found = dialect.arrays.element([write(x) for x in table.ravel().tolist()], index)
    return f"CAST({found} AS INTEGER)" if table.dtype.kind == "i" else found


def leaf_sums(dialect: Dialect, forest: Forest, *args: Value) -> list[Value]:
    """All trees are descended side by side. A row of the recursion is a node that is reached.

    The nodes are the splits, and then the leaves; `first` is the share that takes the first child.
    """
    arrays, real, width = dialect.arrays, dialect.real, len(args) // 2
    splits, outputs = len(forest.input), forest.value.shape[1]
    children = np.where(forest.children < 0, splits - 1 - forest.children, forest.children)
    roots = ",".join(f"({root})" for root in forest.roots.tolist())
    low, high, share, column = (
        _element(dialect, table, "node")
        for table in (forest.low, forest.high, forest.share, forest.input)
    )
    child = _element(dialect, children, "2 * node + side")
    sums = [
        f"sum(reach * {_element(dialect, values, f'node - {splits}')})" for values in forest.value.T
    ]

    def write(cells: str, _: str) -> str:
        x, seen = arrays.at(cells, "input"), arrays.at(cells, f"input + {width}")
        # A split takes three steps: read its input, test it, and go on to the children.
        return f"""(WITH RECURSIVE roots(root) AS (VALUES {roots}),
sides(side) AS (VALUES (0), (1)),
walk(node, reach, input, first) AS (
SELECT CAST(root AS INTEGER), CAST(1 AS {real}), -1, CAST(-1 AS {real})
 FROM roots WHERE root - root = 0
UNION ALL SELECT CASE WHEN first < 0 THEN node ELSE {child} END,
 CASE WHEN first < 0 THEN reach ELSE reach * abs(side - first) END,
 CASE WHEN input < 0 THEN {column} WHEN first < 0 THEN input ELSE -1 END,
 CAST(CASE WHEN input < 0 OR first >= 0 THEN -1 WHEN {seen} = 0 THEN {share}
  WHEN {x} > {high} THEN 0 WHEN {x} > {low} THEN 1 ELSE 0 END AS {real})
 FROM walk CROSS JOIN sides WHERE node < {splits} AND side <> first AND (side = 0 OR first >= 0))
SELECT {arrays.of(*sums)} FROM walk WHERE node >= {splits})"""

    found = fragment(write, *_array(dialect, args))
    return [dialect.item(found, c) for c in range(outputs)]


class _Precisions:
    """The inverse covariances of scaled columns, as text that reads that of the row's `part`."""

    def __init__(self, dialect: Dialect, normals: Normals, scale: np.ndarray) -> None:
        self._dialect, self._arrays, self._width = dialect, dialect.arrays, len(scale)
        whitener, (i, j) = normals.whitener * scale, np.tril_indices(len(scale))
        # With the diagonal halved, a quadratic form is twice a sum over one triangle.
        self._triangles = (whitener.transpose(0, 2, 1) @ whitener)[:, i, j] / (1 + (i == j))
        self._triangles[abs(self._triangles) < NOTHING] = 0.0

    def _entry(self, high: str, low: str) -> str:
        matrices, size = self._triangles.shape
        row = self._arrays.quotient(f"{high} * ({high} + 1)", "2")
        return _element(
            self._dialect, self._triangles, f"part * {size * (matrices > 1)} + {row} + {low}"
        )

    def square(self) -> str:
        """z'Pz."""
        arrays = self._arrays
        t, u = arrays.index("t"), arrays.index("u")
        inner = arrays.summed("u", f"{t} + 1", f"{self._entry(t, u)} * {arrays.at('z', u)}")
        each = f"CASE WHEN {arrays.at('z', t)} = 0 THEN 0 ELSE {arrays.at('z', t)} * {inner} END"
        return f"2 * {arrays.summed('t', str(self._width), each)}"

    def lines(self) -> str:
        """The rows of P at the n - 1 `gaps`, one after another."""
        arrays, (larger, smaller) = self._arrays, self._dialect.extremes
        t = arrays.index("t")
        row = f"CAST({arrays.at('gaps', arrays.quotient(t, str(self._width)))} AS INTEGER)"
        pair = f"({row}, {t} % {self._width})"
        entry = self._entry(larger + pair, smaller + pair)
        return arrays.mapped("t", f"(n - 1) * {self._width}", entry)


def _bordered(arrays: Arrays, width: int) -> str:
    """The upper triangle of the n x n matrix [[P[M, M], (Pz)[M]], [(Pz)[M], q]]."""
    at, t, u = arrays.at, arrays.index("t"), arrays.index("u")
    i, j = arrays.quotient(t, "n"), f"{t} % n"
    inside = at("lines", f"{i} * {width} + CAST({at('gaps', j)} AS INTEGER)")
    border = arrays.summed("u", str(width), f"{at('lines', f'{i} * {width} + {u}')} * {at('z', u)}")
    cases = f"WHEN {j} < {i} THEN 0 WHEN {i} = n - 1 THEN q WHEN {j} = n - 1 THEN {border}"
    return arrays.mapped(
        "t", "n * n", f"CASE {cases} WHEN {i} = {j} THEN 2 * {inside} ELSE {inside} END"
    )


def _eliminated(arrays: Arrays) -> str:
    """What is left of the n x n matrix `a` without its first row and column."""
    at, t = arrays.at, arrays.index("t")
    i, j = f"({arrays.quotient(t, 'n - 1')} + 1)", f"({t} % (n - 1) + 1)"
    # The last term keeps products from underflowing, which is an error in PostgreSQL.
    left = f"{at('a', f'{i} * n + {j}')} - {at('a', i)} / {at('a', '0')} * {at('a', j)} + 1e-50"
    return arrays.mapped("t", "(n - 1) * (n - 1)", f"CASE WHEN {j} < {i} THEN 0 ELSE {left} END")


def mahalanobis(
    dialect: Dialect, normals: Normals, xs: Sequence[Value], seen: Sequence[Value], wanted: Value
) -> list[Value]:
    """The distances, then the log determinants. No work is done where `wanted` is 0.

    With precision P, gaps M and z the centred row that has 0 in them, eliminating P[M, M] from
    [[P[M, M], (Pz)[M]], [(Pz)[M], z'Pz]] leaves the distance over the other cells. Its pivots give
    what the gaps add to the determinant. Each step of the recursion eliminates one gap.
    """
    arrays, (count, width), larger = dialect.arrays, normals.mean.shape, dialect.extremes[0]
    scale = np.sqrt(normals.covariance.diagonal(0, 1, 2)).mean(axis=0)
    precisions, t = _Precisions(dialect, normals, scale), arrays.index("t")
    parts = ",".join(f"({part})" for part in range(count))
    mean = _element(dialect, normals.mean / scale, f"part * {width} + {t}")
    pivot = f"{larger}({arrays.at('a', '0')}, {dialect.number(NOTHING)})"

    def is_seen(cells: str) -> str:
        return arrays.at(cells, f"{t} + {width}")

    def write(cells: str, _: str, gaps: str, __: str, size: str, condition: str) -> str:
        z = arrays.mapped("t", str(width), f"({arrays.at(cells, t)} - {mean}) * {is_seen(cells)}")
        return f"""(WITH RECURSIVE parts(part) AS (VALUES {parts}),
centred AS (SELECT part, {z} AS z, {gaps} AS gaps, CAST({size} AS INTEGER) AS n
 FROM parts WHERE part - part = 0 AND {condition} > 0{dialect.fence}),
squared AS (SELECT part, z, gaps, n, {precisions.square()} AS q,
 {precisions.lines()} AS lines FROM centred{dialect.fence}),
steps(part, n, a, logs) AS (
 SELECT part, n, {_bordered(arrays, width)}, CAST(0 AS {dialect.real}) FROM squared
 UNION ALL SELECT part, n - 1, {_eliminated(arrays)}, logs + ln({pivot}) FROM steps WHERE n > 1)
SELECT {arrays.gathered([pivot, "logs"])} FROM steps WHERE n = 1)"""

    scaled = [x / unit for x, unit in zip(xs, scale.tolist(), strict=True)]
    cells = _array(dialect, [*scaled, *seen])
    gaps = fragment(
        lambda text: arrays.mapped("t", str(width), t, f"{is_seen(text)} = 0"), cells[0]
    )
    found = fragment(write, *cells, gaps, gaps, width + 1.0 - g.total(seen), wanted)
    logs = zip(seen, (2 * np.log(scale)).tolist(), strict=True)
    units = g.total((1.0 - there) * log for there, log in logs)
    log_dets = np.broadcast_to(normals.log_det, count).tolist()
    items = [dialect.item(found, c).filled(0.0) for c in range(2 * count)]
    return [*items[:count], *(a + b - units for a, b in zip(items[count:], log_dets, strict=True))]
