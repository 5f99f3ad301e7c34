"""What stated costs make of held-out probabilities."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from culmen.model.decide import cheapest
from culmen.study.scores import Scores
from culmen.tables.schema import Label


class Costs(NamedTuple):
    """The mean cost of a row under three ways of calling it."""

    least: float
    """Each row gets the call with the least expected cost, as `decide` gives it."""
    likeliest: float
    constant: float
    """Every row gets the one call that is cheapest for them all."""
    recall: dict[Label, float]
    """Of each class, under the calls of least cost."""
    threshold: float | None
    """With two classes, the probability of the second above which it is the cheaper call."""

    @staticmethod
    def of(scores: Scores, matrix: np.ndarray) -> Costs:
        chances, codes, weights = scores.probabilities, scores.codes, scores.weights
        calls = cheapest(chances, matrix, chances.max(axis=0) > 0)
        least, likeliest = (
            float(np.average(matrix[codes, each], weights=weights))
            for each in (calls, scores.calls)
        )
        found = np.bincount(codes, weights * (calls == codes), len(scores.classes))
        recall = {
            scores.classes[c]: float(found[c] / scores.counts[c])
            for c in np.flatnonzero(scores.counts)
        }
        constant = float((scores.counts @ matrix).min() / scores.total)
        return Costs(least, likeliest, constant, recall, _threshold(matrix))

    def to_dict(self) -> dict[str, Any]:
        return self._asdict() | {"recall": {str(c): share for c, share in self.recall.items()}}


def _threshold(matrix: np.ndarray) -> float | None:
    if len(matrix) != 2:
        return None
    false_alarm, miss = matrix[0, 1] - matrix[0, 0], matrix[1, 0] - matrix[1, 1]
    # Where an error pays, no probability divides the calls in that way.
    if min(false_alarm, miss) < 0 or not false_alarm + miss:
        return None
    return float(false_alarm / (false_alarm + miss))
