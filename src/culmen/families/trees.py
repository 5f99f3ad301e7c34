"""Evidence from thresholds and interactions: a sum of small trees."""

from __future__ import annotations

from functools import cached_property
from itertools import islice, pairwise
from typing import ClassVar, Literal, TypeAlias, cast

import numpy as np
from msgspec.structs import replace

from culmen.expr.forest import Forest, leaf_sums
from culmen.expr.graph import Cells, Value
from culmen.families.base import expect, new_scores
from culmen.families.density import Cases, Tailless
from culmen.kernels import trees
from culmen.tables.values import Columns, Values, as_columns

Test: TypeAlias = Literal["<=", ">", "="]


_LEAF_ERROR = 0.6
"""Over the root of its rows, the error of a leaf's value. Boosting has no posterior, so this is the
spread of refits to simulated tables."""


class Trees(Tailless, frozen=True, tag="trees"):
    """Split i of a tree divides the rows of leaf `parent[i]` between that leaf and leaf i + 1.

    A row stays if its `input` compares with the `threshold` as that input's entry in `tests` says.
    A gap goes both ways, and `share` of it stays. Scores are less those of a row of gaps.
    """

    tests: tuple[Test, ...]
    sizes: tuple[int, ...]
    """The splits of each tree. It has one leaf more."""
    parent: np.ndarray
    input: np.ndarray
    threshold: np.ndarray
    share: np.ndarray
    value: np.ndarray
    """By (class, leaf). Of two classes only the second has a row, and the first scores 0."""

    notices_infinity: ClassVar[bool] = False

    @cached_property
    def _nodes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if "nodes" in self.cache:
            return cast(tuple[np.ndarray, np.ndarray, np.ndarray], self.cache["nodes"])
        links = np.column_stack([self.parent, self.input]).astype(np.int64)
        test, at = np.array(self.tests)[links[:, 1]], self.threshold
        low = np.select([test == "=", test == ">"], [at - 0.5, at], -np.inf)
        high = np.select([test == "=", test == "<="], [at + 0.5, at], np.inf)
        return np.cumsum([0, *self.sizes]), links, np.column_stack([low, high, self.share])

    def _added(self, values: Columns, start: np.ndarray) -> np.ndarray:
        out = new_scores(len(start), values.count)
        out[:] = start[:, None]
        where, value = (values.layout, values.start, values.count), np.ascontiguousarray(self.value)
        trees.score(*where, *self._nodes, value, out[-len(value) :])
        return out

    @cached_property
    def average(self) -> np.ndarray:
        """What the trees give each class for a row of gaps."""
        nothing = Columns.of_arrays([None] * len(self.tests), 1)
        return self._added(nothing, np.zeros(max(len(self.value), 2)))[:, 0].copy()

    def log_likelihood(self, values: Values, relative: bool = False) -> np.ndarray:
        return self._added(as_columns(values), -self.average)

    def tally(self, values: Columns, codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The weight of each class that reaches each leaf."""
        out = np.zeros((len(self.average), self.value.shape[1]))
        for c, row in enumerate(out):
            if len(members := np.flatnonzero(codes == c)):
                part, padded = values.take(members), np.zeros_like(new_scores(1, len(members))[0])
                padded[: len(members)] = weights[members]
                trees.tally(part.layout, 0, part.count, *self._nodes, padded, row)
        return out

    @cached_property
    def _forest(self) -> Forest:
        edges, links, tests = self._nodes
        children = np.empty((len(links), 2), np.int64)
        for tree, (first, last) in enumerate(pairwise(edges.tolist())):
            # Going backward, each leaf is known by what it will have grown into.
            grown = list(range(-1 - first - tree, -2 - last - tree, -1))
            for split in range(last - 1, first - 1, -1):
                parent = links[split, 0]
                children[split], grown[parent] = (grown[parent], grown[split - first + 1]), split
        low, high, share = np.nan_to_num(tests.T, posinf=1.7e308, neginf=-1.7e308)
        return Forest(edges[:-1], children, links[:, 1], low, high, share, self.value.T)

    def expression(self, cells: Cells) -> list[Value]:
        sums = [0.0, *leaf_sums(self._forest, cells)][-len(self.average) :]
        return [a - b for a, b in zip(sums, self.average.tolist(), strict=True)]

    @property
    def size(self) -> int:
        return self.value.size + 4 * len(self.parent)

    @property
    def is_tabular(self) -> bool:
        return True

    def sample(self, c: int, count: int, rng: np.random.Generator) -> np.ndarray:
        return np.full((count, len(self.tests)), np.nan)

    @cached_property
    def _leaf_shares(self) -> np.ndarray:
        """The share of the training rows that reached each leaf."""
        shares: list[float] = []
        splits = zip(self.parent.astype(int).tolist(), self.share.tolist(), strict=True)
        for size in self.sizes:
            leaves = [1.0]
            for parent, share in islice(splits, size):
                leaves.append(leaves[parent] * (1 - share))
                leaves[parent] *= share
            shares += leaves
        return np.array(shares)

    def drawn(self, cases: Cases, rng: np.random.Generator) -> Trees:
        rows = self._leaf_shares * cases.seen.max(axis=1).sum()
        noise = rng.standard_normal(self.value.shape) * (_LEAF_ERROR / np.sqrt(rows + 4))
        other = replace(self, value=self.value + noise)
        other.cache["nodes"] = self._nodes
        return other

    def check(self, classes: int, width: int) -> None:
        if (
            len(self.tests) != width
            or not self.sizes
            or not 0 < min(self.sizes) <= max(self.sizes) < trees.MOST_LEAVES
        ):
            raise ValueError("the trees have the wrong number of inputs or leaves")
        splits = sum(self.sizes)
        for name in ("parent", "input", "share"):
            expect(name, getattr(self, name), (splits,), 0.0)
        expect("threshold", self.threshold, (splits,))
        expect(
            "value",
            1e6 - abs(self.value),
            (1 if classes == 2 else classes, splits + len(self.sizes)),
            0.0,
        )
        grown = np.concatenate([np.arange(size) for size in self.sizes])
        if (self.parent > grown).any() or self.input.max() >= width or self.share.max() > 1:
            raise ValueError("a split names a leaf or an input that there is not")
