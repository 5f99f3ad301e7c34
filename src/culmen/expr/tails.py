"""Tail chances, for typicality. Only renderers that report typicality need these operations."""

from __future__ import annotations

from collections.abc import Sequence

from culmen.expr import graph as g
from culmen.expr.graph import Node, Value


def upper_gamma(shape: Value, x: Value) -> Value:
    """The regularised upper incomplete gamma function."""
    return Node("upper_gamma", shape, x)


def upper_f(dimensions: Value, dof: Value, ratio: Value) -> Value:
    """The upper tail of F(dimensions, dof), at `ratio` times dof over dimensions."""
    return Node("upper_f", dimensions, dof, ratio)


def poisson_tail(count: Value, rate: float) -> Value:
    """Twice the nearer tail."""
    return Node("poisson_tail", count, rate)


def log_tail(tail: Value) -> Value:
    return g.log(g.largest([tail, 1e-300]))


def fisher(logs: Sequence[Value], tests: Value) -> Value:
    """One tail chance from the logs of independent ones, by Fisher's method."""
    return upper_gamma(g.largest([tests, 1.0]), 0.0 - g.total(logs))
