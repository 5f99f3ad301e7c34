"""One source of evidence: some columns, perhaps transformed, under one density."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain

import numpy as np
from msgspec.structs import replace

from culmen.expr import graph as g
from culmen.expr.graph import Cells, Node, Value
from culmen.families.offset import Offset
from culmen.families.registry import AnyDensity
from culmen.model.transforms import Blank, Power, Transform, Transformer
from culmen.tables.schema import Record
from culmen.tables.values import Columns, Values


class StandIns(Record, frozen=True):
    """Columns that follow from a term's own, and so count only where those have gaps."""

    term: Term
    """Of the term's columns, then these."""
    sources: tuple[tuple[int, ...], ...]
    """For each, the places in the term of the columns that it follows from."""

    @cached_property
    def rivals(self) -> list[list[int]]:
        """For each, the earlier ones that may have filled the same gaps.

        One that says the very same is listed once for each source, as it leaves nothing to fill.
        """
        sets, density = [set(places) for places in self.sources], self.term.density.joint
        assert density is not None
        matrix = density.covariance[0, -len(sets) :, -len(sets) :]
        same = matrix**2 > 0.99999 * np.outer(matrix.diagonal(), matrix.diagonal())
        return [
            [
                i
                for i in range(at)
                if sets[i] & places
                for _ in range(len(places) if same[i, at] else 1)
            ]
            for at, places in enumerate(sets)
        ]

    def needed(self, values: Values) -> tuple[np.ndarray, Columns]:
        """The rows in which one stands in, and their inputs with the idle ones blanked."""
        cells = self.term.inputs(values).dense()
        gaps, first = np.isnan(cells), cells.shape[1] - len(self.sources)
        used = np.zeros((len(cells), len(self.sources)), bool)
        for i, (sources, rivals) in enumerate(zip(self.sources, self.rivals, strict=True)):
            unfilled = gaps[:, sources].sum(axis=1) > used[:, rivals].sum(axis=1)
            used[:, i] = unfilled & ~gaps[:, first + i]
        cells[:, first:][~used] = np.nan
        rows = np.flatnonzero(used.any(axis=1))
        return rows, Columns.of_matrix(cells[rows])

    def needed_cells(self, cells: Cells) -> Cells:
        """As `needed`, for the expression of one row."""
        first = len(cells) - len(self.sources)
        kept, used = list(cells[:first]), list[Value]()
        for cell, sources, rivals in zip(cells[first:], self.sources, self.rivals, strict=True):
            filled = g.total([*(cells[j].seen for j in sources), *(used[i] for i in rivals)])
            used.append(g.below(filled, len(sources) - 0.5, cell.seen, 0.0))
            kept.append(cell if cell is g.GAP else Node("below", used[-1], 0.5, g.GAP, cell))
        return kept


class Term(Record, frozen=True):
    """Adds `weight` times its log likelihood to each class's score."""

    columns: tuple[int, ...]
    density: AnyDensity
    transforms: tuple[Transform, ...] | None = None
    """One for each of `columns`."""
    weight: float = 1.0
    describes: bool = True
    """Whether this term is the model's picture of its columns: for typicality, samples and plots.

    Describing terms share no column, and their transforms are all `Power`."""
    stand_ins: StandIns | None = None

    @cached_property
    def index(self) -> np.ndarray:
        return np.array(self.columns, np.int64)

    @cached_property
    def _prefix(self) -> int:
        """The number of columns if they are the first ones in order, so that none need picking."""
        return len(self.index) if (self.index == np.arange(len(self.index))).all() else -1

    @cached_property
    def _transformer(self) -> Transformer:
        return Transformer(self.transforms or ())

    def inputs(self, values: Values) -> Values:
        """What the density sees of rows that match the model's schema."""
        picked = values if values.width == self._prefix else values.select(self.index)
        return picked if self.transforms is None else self._transformer(picked)

    @property
    def widest(self) -> Term:
        """The term with its stand-ins among its columns."""
        return self if self.stand_ins is None else self.stand_ins.term

    @cached_property
    def _counter(self) -> Offset:
        return Offset(np.ones((1, len(self.columns))))

    def _standing_in(self, values: Values, inputs: Values) -> tuple[np.ndarray, Columns] | None:
        if self.stand_ins is None:
            return None
        observed = self._counter.log_likelihood(inputs)[0, : inputs.count]
        if not len(gappy := np.flatnonzero(observed < inputs.width)):
            return None
        rows, cells = self.stand_ins.needed(values.take(gappy))
        return (gappy[rows], cells) if len(rows) else None

    def log_likelihood(self, values: Values, relative: bool) -> np.ndarray:
        """As the density's, before `weight`, of rows that match the model's schema."""
        inputs = self.inputs(values)
        scores = self.density.log_likelihood(inputs, relative)
        if found := self._standing_in(values, inputs):
            rows, cells = found
            scores[:, rows] = self.widest.density.log_likelihood(cells, relative)[:, : len(rows)]
        return scores

    def typicality(self, values: Values) -> tuple[np.ndarray, np.ndarray] | None:
        inputs = self.inputs(values)
        tails = self.density.typicality(inputs)
        if tails and (found := self._standing_in(values, inputs)):
            wide = self.widest.density.typicality(found[1])
            assert wide is not None
            tails[0][:, found[0]], tails[1][found[0]] = wide
        return tails

    def moved(self, places: Sequence[int]) -> Term:
        """The term in a table where each column `j` has gone to `places[j]`."""
        spare = self.stand_ins and replace(self.stand_ins, term=self.stand_ins.term.moved(places))
        return replace(self, columns=tuple(places[j] for j in self.columns), stand_ins=spare)

    def only(self, present: np.ndarray) -> Term:
        """For rows that have no columns but these, the term with a covariance of no others."""
        places, joint = np.flatnonzero(np.isin(self.index, present)), self.density.joint
        if joint is None or self.stand_ins or not 0 < len(places) < len(self.columns):
            return self
        transforms = self.transforms and tuple(self.transforms[i] for i in places)
        columns = tuple(self.index[places].tolist())
        return replace(self, columns=columns, density=joint.marginal(places), transforms=transforms)

    def check(self, classes: int, width: int) -> None:
        if not self.columns or min(self.columns) < 0 or max(self.columns) >= width:
            raise ValueError("a term names a column that the model lacks")
        if self.transforms is not None and len(self.transforms) != len(self.columns):
            raise ValueError("a term needs one transform for each column")
        for transform in self.transforms or ():
            if isinstance(transform, Power) and not (
                transform.scale > 0 and 0 <= transform.power <= 2
            ):
                raise ValueError("a transform has an impossible scale or power")
            if self.describes and not isinstance(transform, Power):
                raise ValueError("a describing term has a transform that cannot be undone")
        if not 0 <= self.weight <= 1e6:
            raise ValueError("a term has an impossible weight")
        self.density.check(classes, len(self.columns))
        if self.stand_ins is not None:
            wide, sources, count = self.widest, self.stand_ins.sources, len(self.columns)
            fits = wide.columns[:count] == self.columns and len(wide.columns[count:]) == len(
                sources
            )
            if not fits or wide.stand_ins or not all(0 <= j < count for j in chain(*sources)):
                raise ValueError("a term's stand-ins do not match its columns")
            if wide.density.joint is None or self.density.joint is None:
                raise ValueError("a term's stand-ins have another kind of density")
            wide.check(classes, width)


def blank_columns(terms: Iterable[Term]) -> list[int]:
    """The columns in which a blank is evidence."""
    inputs = (zip(term.columns, term.transforms or (), strict=False) for term in terms)
    return sorted({j for j, transform in chain(*inputs) if isinstance(transform, Blank)})


def offset_term(columns: tuple[int, ...], offset: np.ndarray) -> Term:
    """Adds `offset` to each class's score, in proportion to the `columns` that were measured."""
    shares = np.outer(offset, np.full(len(columns), 1 / len(columns)))
    return Term(columns, Offset(shares), describes=False)
