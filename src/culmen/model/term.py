"""One source of evidence: some columns, perhaps transformed, under one density."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from culmen.blocks.base import new_scores
from culmen.blocks.families import AnyDensity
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
        plain = Power(0.0, 1.0, 1.0)
        powers = [own if isinstance(own, Power) else plain for own in transforms]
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
