"""Several normal or Student-t components for each class."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from culmen.expr import graph as g
from culmen.expr.graph import Cells, Value
from culmen.families.base import expect, new_scores
from culmen.families.density import Cases, Density, Moments
from culmen.families.normal.correlated import Correlated
from culmen.families.normal.independent import Independent
from culmen.kernels import bayes
from culmen.tables.values import Columns, Values


class Mixture(Density, frozen=True, tag="mixture"):
    """`components` has one 'class' for each component: sizes[0] for the first class, and so on."""

    components: Correlated | Independent
    sizes: tuple[int, ...]
    share: np.ndarray
    """Each component's share of its class."""

    @cached_property
    def edges(self) -> np.ndarray:
        return np.cumsum([0, *self.sizes])

    @cached_property
    def _log_share(self) -> np.ndarray:
        return np.asarray(np.log(self.share))

    def log_likelihood(self, values: Values, relative: bool = False) -> np.ndarray:
        out = new_scores(len(self.sizes), values.count)
        bayes.mix(
            self.components.log_likelihood(values, relative), self._log_share, self.edges, out
        )
        return out

    def _by_class(self, parts: Sequence[Value]) -> list[Sequence[Value]]:
        return [parts[start:stop] for start, stop in pairwise(self.edges.tolist())]

    def expression(self, cells: Cells) -> list[Value]:
        pairs = zip(self.components.expression(cells), self._log_share.tolist(), strict=True)
        return [g.log_sum_exp(parts) for parts in self._by_class([a + b for a, b in pairs])]

    @property
    def size(self) -> int:
        return self.components.size

    @property
    def unmixed(self) -> Density:
        return self.components

    @property
    def component_count(self) -> int:
        return sum(self.sizes)

    def typicality(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        """A row is as typical of a class as of its best-fitting component."""
        tails, measured = self.components.typicality(values)
        return np.maximum.reduceat(tails, self.edges[:-1], axis=0), measured

    def typicality_expression(self, cells: Cells) -> list[Value]:
        tails = self.components.typicality_expression(cells)
        return [g.largest(parts) for parts in self._by_class(tails)]

    def moments(self) -> Moments:
        return self.components.moments()._replace(edges=self.edges, share=self.share)

    def sample(self, c: int, count: int, rng: np.random.Generator) -> np.ndarray:
        first, share = self.edges[c], self.share[self.edges[c] : self.edges[c + 1]]
        sizes = rng.multinomial(count, share / share.sum())
        parts = [self.components.sample(first + m, size, rng) for m, size in enumerate(sizes)]
        return rng.permutation(np.concatenate(parts))

    def sample_given(
        self, c: int, row: np.ndarray, count: int, rng: np.random.Generator
    ) -> np.ndarray:
        own = range(self.edges[c], self.edges[c + 1])
        scores = self.components.log_likelihood(Columns.of_matrix(row[None]))[:, 0]
        odds = np.exp((joint := (scores + self._log_share)[own]) - joint.max())
        sizes = zip(own, rng.multinomial(count, odds / odds.sum()), strict=True)
        return np.concatenate([self.components.sample_given(m, row, n, rng) for m, n in sizes])

    def distances(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        """To each class's nearest component."""
        squares, dimensions = self.components.distances(values)
        return np.minimum.reduceat(squares, self.edges[:-1], axis=0), dimensions

    def drawn(self, cases: Cases, rng: np.random.Generator) -> Mixture:
        seen = np.repeat(cases.seen, self.sizes, axis=0) * self.share[:, None]
        components = self.components.drawn(cases._replace(seen=seen), rng)
        parts = rng.standard_gamma(seen.max(axis=1) + 0.5) + 1e-300
        totals = np.repeat(np.add.reduceat(parts, self.edges[:-1]), self.sizes)
        return Mixture(components, self.sizes, parts / totals)

    def check(self, classes: int, width: int) -> None:
        if len(self.sizes) != classes or min(self.sizes) < 1:
            raise ValueError("`sizes` needs a positive number for each class")
        expect("share", self.share, (sum(self.sizes),), 0.0, strict=True)
        self.components.check(sum(self.sizes), width)
