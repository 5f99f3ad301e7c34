"""One source of evidence: some columns, perhaps transformed, under one density."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import chain

import numpy as np
from msgspec.structs import replace

from culmen.blocks.base import new_scores
from culmen.blocks.correlated import Correlated
from culmen.blocks.families import AnyDensity
from culmen.blocks.offset import Offset
from culmen.kernels import reshape
from culmen.tables.schema import Record
from culmen.tables.values import Columns, Values, as_columns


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


class Bins(Record, frozen=True, tag="bins"):
    """The number of `edges` that x is above."""

    edges: tuple[float, ...]


class Lookup(Record, frozen=True, tag="lookup"):
    """A number for each level of a categorical column."""

    scores: tuple[float, ...]


Transform = Power | Bins | Lookup
UNCHANGED = Power(0.0, 1.0, 1.0)


def _powered(columns: Columns, terms: np.ndarray) -> np.ndarray:
    out = new_scores(columns.width, columns.count)
    reshape.yeo_johnson(columns.layout, columns.start, columns.count, terms, out)
    return out


def powered(columns: Columns, terms: np.ndarray) -> Columns:
    """Each column under the `Power` whose fields are its row of `terms`."""
    return Columns.of_matrix(_powered(columns, terms)[:, : columns.count].T)


class Transformer:
    """Puts each column under its transform. Gaps stay gaps."""

    def __init__(self, transforms: tuple[Transform, ...]) -> None:
        # Other transforms begin from a plain copy.
        powers = [own if isinstance(own, Power) else UNCHANGED for own in transforms]
        self.terms = np.array([(own.centre, own.scale, own.power) for own in powers])
        self.bins = [
            (j, np.array(t.edges)) for j, t in enumerate(transforms) if isinstance(t, Bins)
        ]
        self.lookups = [
            (j, np.array([*t.scores, np.nan]))
            for j, t in enumerate(transforms)
            if isinstance(t, Lookup)
        ]

    def __call__(self, values: Values) -> Columns:
        columns, count = as_columns(values), values.count
        out = _powered(columns, self.terms)
        for j, edges in self.bins:
            reshape.count_edges(out[j], edges)
        for j, scores in self.lookups:
            reshape.look_up(out[j], scores)
        result = Columns.of_matrix(out[:, :count].T)
        return result.without(columns.absent) if columns.partial else result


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
        sets, density = [set(own) for own in self.sources], self.term.density
        assert isinstance(density, Correlated)
        matrix = density.covariance[0, -len(sets) :, -len(sets) :]
        same = matrix**2 > 0.99999 * np.outer(matrix.diagonal(), matrix.diagonal())
        return [
            [i for i in range(at) if sets[i] & own for _ in range(len(own) if same[i, at] else 1)]
            for at, own in enumerate(sets)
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
        own = values if values.width == self._prefix else values.select(self.index)
        return own if self.transforms is None else self._transformer(own)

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

    def check(self, classes: int, width: int) -> None:
        if not self.columns or min(self.columns) < 0 or max(self.columns) >= width:
            raise ValueError("a term names a column that the model lacks")
        if self.transforms is not None and len(self.transforms) != len(self.columns):
            raise ValueError("a term needs one transform for each column")
        for own in self.transforms or ():
            if isinstance(own, Power) and not (own.scale > 0 and 0 <= own.power <= 2):
                raise ValueError("a transform has an impossible scale or power")
            if self.describes and not isinstance(own, Power):
                raise ValueError("a describing term has a transform that cannot be undone")
        if not 0 <= self.weight <= 1e6:
            raise ValueError("a term has an impossible weight")
        self.density.check(classes, len(self.columns))
        if self.stand_ins is not None:
            wide, sources, count = self.widest, self.stand_ins.sources, len(self.columns)
            fits = wide.columns[:count] == self.columns and len(wide.columns) == count + len(
                sources
            )
            if not fits or wide.stand_ins or not all(0 <= j < count for j in chain(*sources)):
                raise ValueError("a term's stand-ins do not match its columns")
            if not type(wide.density) is type(self.density) is Correlated:
                raise ValueError("a term's stand-ins have another kind of density")
            wide.check(classes, width)
