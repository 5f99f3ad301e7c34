"""What may be done to a column before a density sees it."""

from __future__ import annotations

import numpy as np
from msgspec.structs import astuple

from culmen.expr import graph as g
from culmen.expr.cells import held
from culmen.expr.graph import Node, Value
from culmen.families.base import new_scores
from culmen.kernels import reshape
from culmen.tables.schema import Record
from culmen.tables.values import Columns, Values, are_blank, as_columns


class Power(Record, frozen=True, tag="power"):
    """Yeo-Johnson of z = (x - centre) / scale, with a power from 0 to 2.

    For z >= 0 that is ((1 + z)^power - 1) / power, or log(1 + z) at power 0; below 0 it is the
    mirror image with 2 - power.
    """

    centre: float
    scale: float
    power: float

    def inverse(self, y: np.ndarray) -> np.ndarray:
        power = np.where(y < 0, 2 - self.power, self.power)
        log = np.where(
            power == 0, abs(y), np.log1p(power * abs(y)) / np.where(power == 0, 1, power)
        )
        # Held where the square of the result is still finite.
        log = np.minimum(log, min(np.log1p(1e145 / self.scale), 700.0))
        return np.asarray(self.centre + self.scale * np.sign(y) * np.expm1(log))

    def log_slope(self, x: np.ndarray) -> np.ndarray:
        """The log of the derivative, which turns a density of the result into one of x."""
        z = (x - self.centre) / self.scale
        return np.asarray(np.sign(z) * (self.power - 1) * np.log1p(abs(z)) - np.log(self.scale))

    @property
    def is_identity(self) -> bool:
        return astuple(self) == (0.0, 1.0, 1.0)

    def expression(self, cell: Node) -> Node:
        if self.is_identity:
            return cell  # It may be a level's index, which must stay exact.
        z = (held(cell, self.centre, self.scale) - self.centre) / self.scale
        if self.power == 1:
            return g.unless_gap(cell, z)
        log = g.log(g.absolute(z) + 1.0)

        def side(power: float) -> Value:
            return (g.exp(log * power) - 1.0) / power if power else log

        return g.unless_gap(cell, g.below(z, 0.0, 0.0 - side(2 - self.power), side(self.power)))


class Bins(Record, frozen=True, tag="bins"):
    """The number of `edges` that x is above."""

    edges: tuple[float, ...]

    def expression(self, cell: Node) -> Node:
        x = cell.filled(0.0)
        return g.unless_gap(cell, g.total(g.below(edge, x, 1.0, 0.0) for edge in self.edges))


class Lookup(Record, frozen=True, tag="lookup"):
    """A number for each level of a categorical column."""

    scores: tuple[float, ...]

    def expression(self, cell: Node) -> Node:
        return g.unless_gap(cell, g.entry(cell, self.scores))


class Blank(Record, frozen=True, tag="blank"):
    """1 for a cell that was left empty, and 0 for one that holds a value."""

    def expression(self, cell: Node) -> Node:
        return Node("below", cell.seen + cell.blank, 0.5, g.GAP, cell.blank)


Transform = Power | Bins | Lookup | Blank


UNCHANGED = Power(0.0, 1.0, 1.0)


def _powered(columns: Columns, terms: np.ndarray) -> np.ndarray:
    out = new_scores(columns.width, columns.count)
    reshape.yeo_johnson(columns.layout, columns.start, columns.count, terms, out)
    return out


def powered(columns: Columns, terms: np.ndarray) -> Columns:
    """Each column under the `Power` whose fields are its row of `terms`."""
    return Columns.of_matrix(_powered(columns, terms)[:, : columns.count].T)


class Transformer:
    """Puts each column under its transform. Gaps stay gaps, except under `Blank`."""

    def __init__(self, transforms: tuple[Transform, ...]) -> None:
        # Other transforms begin from a plain copy.
        powers = [
            transform if isinstance(transform, Power) else UNCHANGED for transform in transforms
        ]
        self.terms = np.array([(power.centre, power.scale, power.power) for power in powers])
        self.bins = [
            (j, np.array(t.edges)) for j, t in enumerate(transforms) if isinstance(t, Bins)
        ]
        self.lookups = [
            (j, np.array([*t.scores, np.nan]))
            for j, t in enumerate(transforms)
            if isinstance(t, Lookup)
        ]
        self.blanks = np.flatnonzero([isinstance(t, Blank) for t in transforms])

    def __call__(self, values: Values) -> Columns:
        columns, count = as_columns(values), values.count
        out = _powered(columns, self.terms)
        for j, edges in self.bins:
            reshape.count_edges(out[j], edges)
        for j, scores in self.lookups:
            reshape.look_up(out[j], scores)
        if len(self.blanks):
            cells = out[self.blanks, :count]
            out[self.blanks, :count] = np.where(
                are_blank(cells), 1.0, np.where(cells == cells, 0.0, cells)
            )
        result = Columns.of_matrix(out[:, :count].T)
        return result.without(columns.absent) if columns.partial else result
