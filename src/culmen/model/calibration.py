"""How often a model was right on rows that it had not seen, by how sure it was.

A model of the wrong shape is overconfident however many rows it has, and only rows can show that.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from msgspec.structs import astuple

from culmen.families.base import expect, ratio
from culmen.tables.schema import Record

MARKS = np.append(0.0, np.geomspace(0.5, 700.0, 63))
"""The log odds at which each band of the tally begins."""
MIDDLES = np.append((MARKS[:-1] + MARKS[1:]) / 2, MARKS[-1])
SUREST = 700.0
"""The log odds beyond which a probability cannot be told from 1."""
_TEMPERS = np.geomspace(0.05, 1.0, 61)
_DEVIATIONS = 1.25
"""Standard errors by which the errors may pass their allowance, before that is taken for real."""


_MOST_CLASSES = 100
"""Past this, no `Confusion` is kept."""


class Confusion(Record, frozen=True):
    """By true class, sums over the rows that had something measured."""

    weight: np.ndarray
    atypical: np.ndarray
    """The weight of those that were so, where that was looked at."""
    chances: np.ndarray
    """Each class's probability under equal priors, times the row's weight."""

    @staticmethod
    def of(
        likelihoods: np.ndarray, codes: np.ndarray, weights: np.ndarray, typical: np.ndarray
    ) -> Confusion | None:
        """`likelihoods` may be off by a factor in each row."""
        if (classes := likelihoods.shape[1]) > _MOST_CLASSES:
            return None
        chances = likelihoods * ratio(weights, likelihoods.sum(axis=1))[:, None]
        sums = [
            np.bincount(codes, x, classes) * 1.0 for x in (weights, weights * ~typical, *chances.T)
        ]
        return Confusion(sums[0], sums[1], np.transpose(sums[2:]))

    def merge(self, other: Confusion) -> Confusion:
        return Confusion(*map(np.add, astuple(self), astuple(other)))

    def check(self, classes: int) -> None:
        expect("weight", self.weight, (classes,), 0.0)
        expect("atypical", self.atypical, (classes,), 0.0)
        expect("chances", self.chances, (classes, classes), 0.0)


class Tallies(Record, frozen=True):
    tally: np.ndarray
    """The weight of the right rows, then of the wrong ones, in each band of log odds."""
    confusion: Confusion | None = None


class Calibration:
    """`Tallies`. A function that gives them is called when first needed, and not by the fit."""

    def __init__(self, tallies: Tallies | Callable[[], Tallies]) -> None:
        self._tallies = tallies

    @staticmethod
    def of(
        probabilities: np.ndarray,
        priors: np.ndarray,
        codes: np.ndarray,
        weights: np.ndarray,
        typical: np.ndarray | None = None,
    ) -> Calibration:
        """Of the rows that have some weight, from their held-out probabilities under `priors`.

        Only the `typical` rows are ever called, so only those are tallied.
        """
        rows = weights > 0
        chances, codes, weights = probabilities[rows], codes[rows], weights[rows]
        typical = np.ones(len(codes), bool) if typical is None else typical[rows]
        if len(weights):  # A usual row counts as at least one.
            weights = weights / min(weights.mean(), 1.0)
        bands = np.searchsorted(MARKS[1:], log_odds(chances), side="right")
        bands += len(MARKS) * (chances.argmax(axis=1) != codes)
        tally = np.bincount(bands, weights * typical, 2 * len(MARKS)).reshape(2, -1) * 1.0
        confusion = (
            Confusion.of(chances / priors, codes, weights, typical) if priors.all() else None
        )
        return Calibration(Tallies(tally, confusion))

    @property
    def tallies(self) -> Tallies:
        if callable(tallies := self._tallies):
            self._tallies = tallies = tallies()
        return tallies

    @property
    def tally(self) -> np.ndarray:
        return self.tallies.tally

    @property
    def confusion(self) -> Confusion | None:
        return self.tallies.confusion

    def merge(self, other: Calibration) -> Calibration:
        first, second = self.confusion, other.confusion
        both = first.merge(second) if first and second else first or second
        return Calibration(Tallies(self.tally + other.tally, both))

    def of_other_classes(self) -> Calibration:
        return Calibration(Tallies(self.tally))

    def __reduce__(self) -> tuple[Any, ...]:
        return Calibration, (self.tallies,)  # The function holds rows.

    @cached_property
    def temper(self) -> float:
        """The factor, of at most 1, on the log odds that would have suited the rows best."""
        right, wrong = self.tally
        # The floor keeps a few wrong labels from deciding it, and so does the pull toward 1.
        chance = 0.01 + 0.98 / (1 + np.exp(-np.outer(_TEMPERS, MIDDLES)))
        fit = np.log(chance) @ right + np.log1p(-chance) @ wrong - 2.5 * np.log(_TEMPERS) ** 2
        return float(_TEMPERS[fit.argmax()])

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


def log_odds(probabilities: np.ndarray) -> np.ndarray:
    """Of each row's likeliest class against all the others, whose sum keeps its digits."""
    others, likeliest = np.array(probabilities), probabilities.argmax(axis=1)[:, None]
    top = np.take_along_axis(others, likeliest, axis=1)[:, 0]
    np.put_along_axis(others, likeliest, 0.0, axis=1)
    rest = np.where(top < 0.9, 1 - top, np.einsum("ij->i", others))
    with np.errstate(divide="ignore"):
        return np.asarray(np.minimum(np.log(top) - np.log(rest), SUREST))
