"""Cells as numbers that are safe to compute with. PostgreSQL raises on overflow and underflow."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from culmen.expr import graph as g
from culmen.expr.graph import Node, Value
from culmen.kernels.reshape import FARTHEST

LARGEST_CELL = 1e300
"""No count is above this, and no measurement is taken to be."""
SMALLEST_CELL = 1e-307
"""Below this, numbers have lost digits, and SQL and SciPy may take them for 0."""


def held(cell: Node, centre: np.ndarray | float, spread: float) -> Value:
    """A cell as a number whose square neither overflows nor underflows; any such for a gap."""
    low, high = float(np.min(centre)), float(np.max(centre))
    reach = FARTHEST * spread
    if cell.largest + max(-low, high) < reach:
        return cell
    x = g.largest([cell.filled(low), max(low - reach, -LARGEST_CELL)])
    return g.untiny(g.smallest([x, min(high + reach, LARGEST_CELL)]), spread)


def held_columns(cells: Sequence[Node], mean: np.ndarray, variance: np.ndarray) -> list[Value]:
    spreads = np.sqrt(variance.min(axis=0)).tolist()
    return [held(cell, mean[:, j], spreads[j]) for j, cell in enumerate(cells)]


def held_count(cell: Node) -> Value:
    """A cell as a count; 0 for a gap."""
    return g.untiny(g.smallest([g.largest([cell.filled(0.0), 0.0]), LARGEST_CELL]))


def held_positive(cell: Node) -> Value:
    """A cell as a number above 0, which has a logarithm; 1 for a gap.

    To multiply it safely, take it through `held` or `held_count` instead.
    """
    return g.smallest([g.largest([cell.filled(1.0), SMALLEST_CELL]), 1e308])
