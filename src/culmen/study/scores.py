"""What held-out probabilities say. Nothing is computed until it is asked for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from culmen.families.base import ratio
from culmen.kernels.holdout import LEAST
from culmen.tables.batch import members
from culmen.tables.schema import Label

if TYPE_CHECKING:
    import polars as pl

CERTAINTIES = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_CLEAR = 5.0
"""Standard errors above chance from which held-out errors count as independent."""
_FEW_SUBJECTS = 10
"""Up to so many, a subject is one trial however many rows it has."""
_CURVE = ("threshold", "recall", "false_positive_rate", "precision")
_CORNERS, _ALL_CORNERS = 1_000, 20_000
"""The most points on one class's curve, and on all of them."""
_Z = 1.959963984540054


def wilson(share: Any, count: Any) -> tuple[Any, Any]:
    """The 95% score interval of a share of `count` trials."""
    centre, scale = share * count + _Z**2 / 2, count + _Z**2
    reach = _Z * np.sqrt(count * np.maximum(share * (1 - share), 0.0) + _Z**2 / 4)
    return np.maximum((centre - reach) / scale, 0.0), np.minimum((centre + reach) / scale, 1.0)


def tidy(counts: np.ndarray) -> np.ndarray:
    """Weights as whole numbers, if that is what they are."""
    whole = (counts == np.round(counts)).all() and counts.max(initial=0) < 2**53
    return counts.astype(np.int64) if whole else counts


def _share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.where(whole > 0, ratio(part, whole), np.nan)


def _frame(columns: dict[str, Any]) -> pl.DataFrame:
    import polars as pl

    return pl.DataFrame(columns, nan_to_null=True)


@dataclass(frozen=True, eq=False)
class Scores:
    """Metrics of the rows that have a label and a weight. Tables are Polars frames."""

    classes: tuple[Label, ...]
    probabilities: np.ndarray
    codes: np.ndarray
    weights: np.ndarray
    frequencies: bool = True
    units: np.ndarray | None = None
    sure: Callable[[float], np.ndarray] | None = None
    """Which rows the model would call at a certainty; by default, those that reach it."""
    refitted: bool = True
    """Whether each row helped to fit the rules that tested the others."""

    @cached_property
    def total(self) -> float:
        return float(self.weights.sum())

    def _mean(self, values: np.ndarray) -> float:
        return float((self.weights * values).sum() / self.total)

    @cached_property
    def calls(self) -> np.ndarray:
        return np.asarray(self.probabilities.argmax(axis=1))

    @cached_property
    def _right(self) -> np.ndarray:
        return np.asarray(self.calls == self.codes)

    @cached_property
    def _top(self) -> np.ndarray:
        return np.take_along_axis(self.probabilities, self.calls[:, None], 1)[:, 0]

    @cached_property
    def _own(self) -> np.ndarray:
        return np.take_along_axis(self.probabilities, self.codes[:, None], 1)[:, 0]

    def _by_class(self, codes: np.ndarray, values: Any = 1.0) -> np.ndarray:
        return np.bincount(codes, self.weights * values, len(self.classes))

    @cached_property
    def counts(self) -> np.ndarray:
        """The weight of each true class."""
        return self._by_class(self.codes)

    @cached_property
    def accuracy(self) -> float:
        return self._mean(self._right)

    @cached_property
    def _whole_subjects(self) -> bool:
        """Whether there are units, and each is of one class."""
        if self.units is None:
            return False
        pairs = np.unique(self.units * np.int64(len(self.classes)) + self.codes)
        return len(pairs) == len(np.unique(self.units))

    def _worth(self, rows: slice | np.ndarray) -> float:
        """How many independent rows these are worth, given their weights."""
        weights = self.weights[rows]
        return float(weights.sum() if self.frequencies else weights.sum() ** 2 / (weights**2).sum())

    def _trials(self, rows: slice | np.ndarray) -> float:
        """The same for their share of right calls, given groups too."""
        count = self._worth(rows)
        if self.units is None:
            return count
        weights, right = self.weights[rows], self._right[rows]
        share, owners = np.average(right, weights=weights), self.units[rows]
        units = np.count_nonzero(np.bincount(owners))
        sums = np.bincount(owners, weights * (right - share))
        variance = (sums**2).sum() / weights.sum() ** 2 * units / max(units - 1, 1)
        if variance > 1e-20:
            count = min(count, share * (1 - share) / variance)
        if self._whole_subjects:
            # So few subjects may all be right by luck, and then show no variance.
            count = min(count, units * max(1.0, units / _FEW_SUBJECTS))
        return count

    @cached_property
    def trials(self) -> float:
        """How many independent rows the accuracy is worth."""
        count = self._trials(slice(None))
        return count / self._dependence(count)

    @cached_property
    def _members(self) -> list[np.ndarray]:
        return members(self.codes, len(self.classes))

    def _dependence(self, count: float) -> float:
        """How many times held-out errors vary more than independent ones would.

        Each row helps to fit the rule that tests the others. Where the classes hardly differ, that
        rule is mostly chance, and the variance doubles. The effect is gone once the accuracy is
        clearly above what the same calls would get at random.
        """
        if not self.refitted:
            return 1.0
        chance = self.counts @ self._by_class(self.calls) / self.total**2
        error = np.sqrt(max(chance * (1 - chance), 1e-12) / count)
        return float(2 - np.clip((self.accuracy - chance) / error / _CLEAR, 0, 1) ** 4)

    @property
    def accuracy_interval(self) -> tuple[float, float]:
        low, high = wilson(self.accuracy, self.trials)
        return float(low), float(high)

    @property
    def baseline(self) -> float:
        """The accuracy of always calling the commonest class."""
        return float(self.counts.max() / self.total)

    @cached_property
    def log_loss(self) -> float:
        return self._mean(np.log(1 / np.maximum(self._own, LEAST)))

    @cached_property
    def brier(self) -> float:
        """The squared error of the probabilities, summed over classes and halved for two."""
        squares = np.einsum("ij,ij->i", self.probabilities, self.probabilities)
        return self._mean(squares - 2 * self._own + 1) / (2 if len(self.classes) == 2 else 1)

    def _tallies(self, c: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The probabilities of class `c`, rising, and the weight at each inside and outside it."""
        levels, rank = np.unique(self.probabilities[:, c], return_inverse=True)
        inside = np.bincount(rank, self.weights * (self.codes == c))
        return levels, inside, np.bincount(rank, self.weights * (self.codes != c))

    def _auc(self, c: int) -> float:
        """The chance that a member of class `c` outranks a row of another; ties count half."""
        _, inside, outside = self._tallies(c)
        pairs = inside.sum() * outside.sum()
        return float(inside @ (np.cumsum(outside) - outside / 2) / pairs) if pairs else np.nan

    @cached_property
    def _aucs(self) -> np.ndarray:
        if len(self.classes) == 2:
            return np.full(2, self._auc(1))
        return np.array([self._auc(c) for c in range(len(self.classes))])

    @property
    def auc(self) -> float:
        """Each class against the rest, averaged."""
        known = self._aucs[~np.isnan(self._aucs)]
        return float(known.mean()) if len(known) else np.nan

    @property
    def chance_auc_error(self) -> float:
        """The standard error of `auc` if the classes did not differ, erring high."""
        sizes = np.array([self._worth(rows) for rows in self._members if len(rows)])
        if self.units is not None and self._whole_subjects:
            subjects = [len(np.unique(self.units[rows])) for rows in self._members if len(rows)]
            sizes = np.minimum(sizes, subjects)
        if len(sizes) < 2:
            return np.nan
        variances = (sizes.sum() + 1) / (12 * sizes * (sizes.sum() - sizes))
        return float(np.sqrt((1 + self.refitted) * variances).mean())

    @property
    def balanced_accuracy(self) -> float:
        """The mean of the classes' recalls."""
        return float(np.nanmean(_share(self._by_class(self.codes, self._right), self.counts)))

    def curve(self, c: int) -> dict[str, np.ndarray]:
        """What comes of calling class `c` from each threshold down, at the corners of its ROC."""
        levels, inside, outside = (array[::-1] for array in self._tallies(c))
        if not (inside.any() and outside.any()):
            return dict.fromkeys(_CURVE, np.empty(0))
        kind = (inside > 0) + 2 * (outside > 0)
        corners = np.flatnonzero((np.diff(kind, append=0) != 0) | (kind == 3))
        most = int(np.clip(_ALL_CORNERS // len(self.classes), 20, _CORNERS))
        corners = corners[np.unique(np.linspace(0, len(corners) - 1, most).round().astype(int))]
        found, false = np.cumsum(inside)[corners], np.cumsum(outside)[corners]
        columns = levels[corners], found / found[-1], false / false[-1], found / (found + false)
        return dict(zip(_CURVE, columns, strict=True))

    @cached_property
    def roc(self) -> pl.DataFrame:
        """Each class against the rest: its ROC, and its precision against its recall."""
        curves = [self.curve(c) for c in range(len(self.classes))]
        labels = [c for c, one in zip(self.classes, curves, strict=True) for _ in one["recall"]]
        columns = {name: np.concatenate([one[name] for one in curves]) for name in _CURVE}
        return _frame({"class": labels} | columns)

    @cached_property
    def matrix(self) -> np.ndarray:
        """The weight of each (true class, call)."""
        count = len(self.classes)
        cells = np.bincount(self.codes * np.int64(count) + self.calls, self.weights, count * count)
        return tidy(cells.reshape(count, count))

    @cached_property
    def confusion(self) -> pl.DataFrame:
        """A row for each true class, and a column for each call."""
        calls = {str(label): self.matrix[:, c] for c, label in enumerate(self.classes)}
        heading = "truth"
        while heading in calls:
            heading += "_"
        return _frame({heading: list(self.classes), **calls})

    @cached_property
    def per_class(self) -> pl.DataFrame:
        right = self._by_class(self.codes, self._right)
        recall = _share(right, self.counts)
        trials = np.array([self._trials(rows) if len(rows) else np.nan for rows in self._members])
        low, high = wilson(recall, trials)
        return _frame(
            {
                "class": list(self.classes),
                "rows": tidy(self.counts),
                "right": tidy(right),
                "recall": recall,
                "precision": _share(right, self._by_class(self.calls)),
                "auc": self._aucs,
                "recall_low": low,
                "recall_high": high,
            }
        )

    @cached_property
    def calibration(self) -> pl.DataFrame:
        """By tenths of the likeliest class's probability: its mean, and how often it was right."""
        bins = np.minimum((self._top * 10).astype(np.intp), 9)
        rows, said, right, squares = (
            np.bincount(bins, self.weights * values, 10)
            for values in (1.0, self._top, self._right, self.weights)
        )
        used = np.flatnonzero(rows)
        rows, accuracy = rows[used], right[used] / rows[used]
        low, high = wilson(accuracy, rows if self.frequencies else rows**2 / squares[used])
        columns = {"from": used / 10, "to": (used + 1) / 10, "rows": tidy(rows)}
        found = {"probability": said[used] / rows, "accuracy": accuracy, "low": low, "high": high}
        return _frame(columns | found)

    def called_at(self, certainty: float) -> dict[str, Any]:
        """A row of `coverage`."""
        return self.coverage.row(CERTAINTIES.index(certainty), named=True)

    @cached_property
    def coverage(self) -> pl.DataFrame:
        """At each certainty: how many rows are called, their share, and their accuracy."""
        sure = [
            self.sure(certainty) if self.sure else self._top >= certainty
            for certainty in CERTAINTIES
        ]
        called, right = (
            np.array([amounts[rows].sum() for rows in sure])
            for amounts in (self.weights, self.weights * self._right)
        )
        return _frame(
            {
                "certainty": CERTAINTIES,
                "called": tidy(called),
                "share": called / self.total,
                "accuracy": _share(right, called),
            }
        )
