"""A sum over trees, as one operation. A renderer walks a table of their splits."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from culmen.expr.graph import Cells, Node, Value
from culmen.expr.matrices import items


@dataclass(frozen=True, eq=False)
class Forest:
    """A row takes split i's first child if low[i] < cells[input[i]] <= high[i], else the second.

    A gap takes both, the first by share[i]. A child below 0 is the leaf -1 - child.
    """

    roots: np.ndarray
    children: np.ndarray
    input: np.ndarray
    low: np.ndarray
    high: np.ndarray
    share: np.ndarray
    value: np.ndarray
    """By (leaf, output)."""


def leaf_sums(forest: Forest, cells: Cells) -> list[Value]:
    """For each output, the values of the leaves times how much of the row reaches each."""
    numbers, seen = [cell.filled(0.0) for cell in cells], [cell.seen for cell in cells]
    return items(Node("forest", *numbers, *seen, constant=forest), forest.value.shape[1])
