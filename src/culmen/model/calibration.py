"""How often a model was right on rows that it had not seen, by how sure it was.

A model of the wrong shape is overconfident however many rows it has, and only rows can show that.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

MARKS = np.append(0.0, np.geomspace(0.5, 700.0, 63))
"""The log odds at which each band of the tally begins."""
_DEVIATIONS = 1.25
"""Standard errors by which the errors may pass their allowance, before that is taken for real."""


class Calibration:
    """The weight of the right rows, then of the wrong ones, in each band of log odds.

    Given a function, it calls that when first needed, so that a fit does not pay for it.
    """

    def __init__(self, tally: np.ndarray | Callable[[], np.ndarray]) -> None:
        self._tally = tally

    @staticmethod
    def of(odds: np.ndarray, right: np.ndarray, weights: np.ndarray) -> Calibration:
        """From each row's log odds for its likeliest class, and whether that is its own."""
        bands = np.searchsorted(MARKS[1:], odds, side="right") + len(MARKS) * ~right
        if len(weights):  # A usual row counts as at least one.
            weights = weights / min(weights.mean(), 1.0)
        return Calibration(np.bincount(bands, weights, 2 * len(MARKS)).reshape(2, -1) * 1.0)

    @property
    def tally(self) -> np.ndarray:
        if callable(tally := self._tally):
            self._tally = tally = tally()
        return tally

    def merge(self, other: Calibration) -> Calibration:
        return Calibration(self.tally + other.tally)

    def __reduce__(self) -> tuple[Any, ...]:
        return Calibration, (self.tally,)  # The function holds rows.

    def least_odds(self, certainty: float, odds: float) -> float:
        """`odds`, if calls from there up were right often enough; or else the mark that was."""
        right, wrong = np.cumsum(self.tally[:, ::-1], axis=1)[:, ::-1]
        first = int(np.searchsorted(MARKS[1:], odds, side="right"))
        allowed = (right + wrong) * (1 - certainty)
        excess = (wrong - allowed) / np.sqrt(allowed + 1.0)
        if excess[first] < _DEVIATIONS:
            return odds
        # A short run of right calls at the very top proves nothing.
        proven = np.flatnonzero(((excess <= 0) & (allowed >= 0.5))[first:])
        return float(MARKS[first + proven[0]]) if len(proven) else np.inf
