"""Operations on a whole row at once. A renderer has its own way with each, or spells it out.

`mahalanobis`, `affine` and `softmax` give vectors, which only `item` reads.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol, Self

import numpy as np

from culmen.expr import graph as g
from culmen.expr.graph import Node, Value


class Normals(Protocol):
    """A mean for each of some normal distributions, and a covariance for each or one for all."""

    @property
    def mean(self) -> np.ndarray: ...
    @property
    def covariance(self) -> np.ndarray: ...
    @property
    def whitener(self) -> np.ndarray: ...
    @property
    def log_det(self) -> np.ndarray: ...
    def marginal(self, columns: np.ndarray) -> Self: ...


def is_diagonal(normals: Normals) -> bool:
    return bool(np.count_nonzero(normals.covariance) == normals.covariance[:, 0].size)


def items(vector: Node, count: int) -> list[Value]:
    return [Node("item", vector, constant=at) for at in range(count)]


def mahalanobis(
    normals: Normals, xs: Sequence[Value], seen: Sequence[Value]
) -> tuple[list[Value], list[Value]]:
    """For each normal, the squared distance and the log determinant over the `xs` that are seen."""
    count = len(normals.mean)
    both = items(Node("mahalanobis", *xs, *seen, constant=normals), 2 * count)
    return both[:count], both[count:]


def affine(matrix: np.ndarray, xs: Sequence[Value]) -> list[Value]:
    """`matrix @ (*xs, 1)`."""
    return items(Node("affine", *xs, constant=matrix), len(matrix))


def softmax(scores: Sequence[Value], log_priors: Sequence[float]) -> list[Value]:
    """Bayes' rule."""
    return items(Node("softmax", *scores, constant=log_priors), len(scores))


def _normalised(log_priors: Sequence[float], *scores: Value) -> list[Value]:
    # The largest likelihood comes off first, or far rows would round the prior away.
    top = g.largest(scores)
    joint = [score - top + prior for score, prior in zip(scores, log_priors, strict=True)]
    best = g.largest(joint)
    odds = [g.exp_or_zero(one - best) for one in joint]
    evidence = g.total(odds)
    return [one / evidence for one in odds]


def if_complete(normals: Normals, seen: Value, complete: Value, gappy: Value) -> Value:
    """`complete` for a row in which all the columns of `normals` are `seen`, and else `gappy`."""
    return g.below(seen, normals.mean.shape[1] - 0.5, gappy, complete)


def _products(matrix: np.ndarray, *xs: Value) -> list[Value]:
    return [g.total(x * b for x, b in zip([*xs, 1.0], row, strict=True)) for row in matrix.tolist()]


SPELT_OUT: dict[str, Callable[..., Any]] = {
    "affine": _products,
    "softmax": _normalised,
    "item": lambda at, vector: vector[at],
}
"""Rules for `graph.rewritten`, for a language that has only numbers."""
