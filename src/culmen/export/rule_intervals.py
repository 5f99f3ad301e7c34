"""Credible intervals for a linear rule's numbers, and for its cut point."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from culmen.export.rule import Rule, exact_parts
from culmen.families.base import ratio
from culmen.families.registry import measured_columns
from culmen.kernels.threads import serial_blas
from culmen.model import describe
from culmen.model.model import Model
from culmen.model.posterior import Draws


class RuleIntervals(NamedTuple):
    """Each is (2, classes after the first): the low ends of their log odds, then the high ones."""

    intercepts: np.ndarray
    slopes: dict[str, np.ndarray]
    levels: dict[str, dict[str, np.ndarray]]
    cut_point: tuple[float, float, float] | None
    """With its low and high end; see `Equation`."""


def rule_intervals(model: Model, rule: Rule, level: float) -> RuleIntervals:
    draws, kept = Draws(model, level), np.flatnonzero(model.priors > 0)
    with serial_blas():
        parts = [exact_parts(draw) for draw in draws]

    def odds(scores: list[np.ndarray]) -> np.ndarray:
        table = np.array(scores)
        return np.asarray(table[:, kept[1:]] - table[:, kept[:1]])

    def ends(drawn: np.ndarray, own: list[float]) -> np.ndarray:
        low, high = draws.ends(drawn)
        return np.array([np.minimum(low, own), np.maximum(high, own)])

    intercepts = odds([part.intercept for part in parts])
    slopes = {name: odds([part.slopes[name] for part in parts]) for name in rule.slopes}
    levels = {
        name: {
            text: ends(odds([part.tables[name][:, i] for part in parts]), own)
            for i, (text, own) in enumerate(table.items())
        }
        for name, table in rule.levels.items()
    }
    cut_point = None
    if len(kept) == 2 and slopes and not levels:
        drawn = np.hstack([intercepts, *slopes.values()])
        cut_point = _cut_point(model, rule, draws, drawn, kept)
    found = {name: ends(drawn, rule.slopes[name]) for name, drawn in slopes.items()}
    return RuleIntervals(ends(intercepts, rule.intercepts), found, levels, cut_point)


def _cut_point(
    model: Model, rule: Rule, draws: Draws, drawn: np.ndarray, kept: np.ndarray
) -> tuple[float, float, float] | None:
    """Where each draw's boundary crosses the line through the two means, on the rule's scale."""
    names = [model.schema.names[j] for j in measured_columns(model.schema)]
    means = describe.means(model)[kept][:, [names.index(name) for name in rule.slopes]]
    slopes = np.array([odds[0] for odds in rule.slopes.values()])
    if not (rise := slopes @ (means[1] - means[0])) > 0:
        return None
    first, second = (drawn[:, :1] + drawn[:, 1:] @ means.T).T
    # A draw in which the classes have changed places puts no bound on it.
    along = np.where(second > first, ratio(-first, second - first), np.copysign(np.inf, -first))
    low, high = draws.ends(slopes @ means[0] + along * rise)
    own, unit = -rule.intercepts[0], slopes[0] if len(slopes) == 1 else 1.0
    low, high = sorted([min(low, own) / unit, max(high, own) / unit])
    return float(own / unit), float(low), float(high)
