"""`decide` as an expression, for a language that has no tail chances of its own.

Tails come from the saddlepoint approximation, in Barndorff-Nielsen's form. Near the mark of an
atypical row they are within an eighth of the truth, and mostly far closer.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from culmen.expr import graph as g
from culmen.expr.graph import Node, Value
from culmen.families.density import ATYPICAL
from culmen.model.certainty import required_odds
from culmen.model.expression import Expression

_NEAR = 0.02
"""Within this of the mean, where the formula is 0 / 0, it is taken at this distance instead."""


def place(value: Value, options: Sequence[Value]) -> Value:
    """The index of the first of `options` that equals `value`."""
    return Node("place", value, *options)


def is_called(
    expression: Expression, chances: Sequence[Value], tails: Sequence[Value], certainty: float
) -> Value:
    """1 or 0, given the probabilities and typicalities of the expression's classes."""
    model, top = expression.model, g.largest(chances)
    best = place(top, chances)
    called = g.below(top, certainty, 0.0, g.below(0.0, expression.has_data(), 1.0, 0.0))
    if certainty > 0.5 and not model.is_given:
        rest = g.total(
            g.below(g.absolute(best - float(c)), 0.5, 0.0, p) for c, p in enumerate(chances)
        )
        required = required_odds(model, certainty)
        odds = g.pick(best, np.exp(np.minimum(required, 700.0)).tolist())
        ever = g.pick(best, np.isfinite(required).astype(float).tolist())
        called = g.below(top, rest * odds, 0.0, called * ever)
    possible = g.below(g.total(expression.impossible().values()), 0.5, called, 0.0)
    return g.below(g.pick(best, tails), ATYPICAL, 0.0, possible)


def cheapest(chances: Sequence[Value], costs: np.ndarray | None, allowed: np.ndarray) -> Value:
    """The index of the call to make."""
    if costs is None:
        return place(g.largest(chances), chances)
    floored = [g.largest([chance, 1e-100]) for chance in chances]
    calls = np.flatnonzero(allowed).tolist()
    expected = [
        g.total(p * x for p, x in zip(floored, costs[:, c].tolist(), strict=True)) for c in calls
    ]
    return g.pick(place(g.smallest(expected), expected), [float(c) for c in calls])


def _root(x: Value) -> Value:
    return g.exp(g.log(x) * 0.5)


def _held(x: Value, low: float, high: float) -> Value:
    return g.smallest([g.largest([x, low]), high])


def _away(step: Value, scale: Value) -> Value:
    """`step` from the mean, unless that is under `_NEAR` of a deviation, which is 1 / `scale`."""
    return g.below(g.absolute(step) * scale, _NEAR, _NEAR / scale, step)


def _saddlepoint(deviance: Value, u: Value) -> Value:
    """The upper tail, given half the deviance and the standardised distance from the mean."""
    size = _root(g.largest([deviance * 2.0, 1e-12]))
    z = (size + g.log(g.absolute(u) / size) / size) * g.below(u, 0.0, -1.0, 1.0)
    far = g.smallest([g.absolute(z), 30.0])
    # Börjesson and Sundberg's bound on Mills's ratio, which is within 0.3%.
    mills = 1.0 / (far * 0.661 + _root(g.square(far) + 5.51) * 0.339)
    beyond = g.exp(g.square(far) * -0.5) * mills / math.sqrt(2 * math.pi)
    return g.below(z, 0.0, 1.0 - beyond, beyond)


def _upper_gamma(shape: Value, x: Value) -> Value:
    shape = g.largest([shape, 0.5])
    scale = _root(shape)
    step = _away(_held(x / shape, 1e-12, 1e12) - 1.0, scale)
    return _saddlepoint(shape * (step - g.log(step + 1.0)), step * scale)


def _upper_f(dimensions: Value, dof: Value, ratio: Value) -> Value:
    a, b = g.largest([dimensions, 1.0]) * 0.5, _held(dof * 0.5, 1e-3, 1e8)
    usual, scale = a / (a + b), _root(a * b / (a + b))
    step = _away(_held(ratio * dof * 0.5 / a, 1e-12, 1e100) - 1.0, scale)
    deviance = (a + b) * g.log(usual * step + 1.0) - a * g.log(step + 1.0)
    return _saddlepoint(deviance, step * scale / (usual * step + 1.0))


def _poisson_tail(count: Value, rate: Value) -> Value:
    count = _held(count, 0.0, 1e100)
    above = g.below(count, 1e-300, 1.0, 1.0 - _upper_gamma(count, rate))
    return g.smallest([g.smallest([above, _upper_gamma(count + 1.0, rate)]) * 2.0, 1.0])


APPROXIMATE_TAILS: dict[str, Callable[..., Any]] = {
    "upper_gamma": lambda _, *args: _upper_gamma(*args),
    "upper_f": lambda _, *args: _upper_f(*args),
    "poisson_tail": lambda _, *args: _poisson_tail(*args),
}
"""Rules for `graph.rewritten`."""
