"""Folds of a sample, and the log loss of scores that were made without each row."""

from __future__ import annotations

from functools import cached_property
from itertools import pairwise

import numpy as np

from culmen.families.base import new_scores
from culmen.families.registry import NORMAL
from culmen.kernels import bayes, evidence
from culmen.model.basis import Basis
from culmen.model.gaps import chance_of_gaps
from culmen.model.transforms import Blank
from culmen.model.veil import FEWEST_KEPT
from culmen.tables.batch import Batch
from culmen.tables.folds import shuffled_units
from culmen.tables.values import SparseRows
from culmen.tuning.bases import Numbers, varies

FOLDS = 5
_FEWEST_SUBJECTS = 8
_ENOUGH_ROWS = 2500
_ENOUGH_OF_A_CLASS = 150
"""Held-out rows, in all and of the smallest class, that suffice to compare two shapes."""
_MANY_COLUMNS = 100
_WORTH_SHARE, _WORTH_LOSS = 0.001, (0.1, 3.0)
"""A change must gain this share of the loss, and so much more, or it may be chasing noise. The
second amount is for a wide table."""
_KISH_SLACK = 3.0
_TELLING = 0.003
"""How often a table whose gaps fall at random may seem to have a column in which they do not."""


def _subjects(sample: Batch) -> np.ndarray | None:
    """Too few to deal are as good as none."""
    fewest = max(_FEWEST_SUBJECTS, 3 * len(sample.classes))
    enough = sample.subjects is not None and len(np.unique(sample.subjects)) >= fewest
    return sample.subjects if enough else None


class CrossValidation:
    """`sample` is ordered by fold: each of `folds` is a slice of its `count` rows."""

    def __init__(
        self, sample: Batch, seed: int, n_jobs: int | None, table_rows: float = 0.0
    ) -> None:
        self.table_rows = max(table_rows, sample.values.count)
        """Those of the table that the sample stands for."""
        self.candidates: list[np.ndarray] = []
        """The held-out scores that the learners have proposed so far."""
        subjects, kinds, order = shuffled_units(sample.codes, _subjects(sample), seed)
        place = np.argsort(order)[subjects]
        order = np.argsort(place, kind="stable")
        # How many subjects have rows of each class. A site or a season may have all of them.
        classes = len(sample.classes)
        holders = np.bincount(
            np.unique(subjects * classes + sample.codes) % classes, minlength=classes
        )
        folds = [order[place[order] % FOLDS == fold] for fold in range(min(FOLDS, len(kinds)))]
        self.sample = sample = sample.take(np.concatenate(folds))
        edges = np.cumsum([0, *map(len, folds)]).tolist()
        self.folds = [slice(*pair) for pair in pairwise(edges)]
        self.count, self.weights, self.n_jobs = len(order), sample.row_weights, n_jobs
        self.sizes = np.bincount(sample.codes, minlength=len(sample.classes))
        self.training_codes = [sample.hide(np.r_[fold]).codes for fold in self.folds]
        """For each fold, the class codes with that fold's hidden."""
        needed = max(_ENOUGH_ROWS / self.count, _ENOUGH_OF_A_CLASS / self.sizes.min())
        self.quick = min(len(folds), max(2, int(np.ceil(needed * FOLDS))))
        """How many folds are enough to compare shapes."""
        self._everyone = np.arange(self.count)
        priors = np.log(sample.class_weights())[:, None]
        # A class of one subject cannot be learnt without it, so that one judges nothing.
        rows = self.weights * (holders[sample.codes] != 1)
        self.judged = int((rows > 0).sum())
        if self.judged and len(sample.weights):
            # A few heavy rows prove no more than a few rows, so the total is held near Kish's
            # effective size. The slack spares coarse tables, whose repeats are partly real.
            rows *= min(1.0, _KISH_SLACK * rows.sum() / (rows @ rows))
        # Rows of one subject and class prove more than one would, and less than as many strangers.
        rows *= np.sqrt(holders.sum() / self.count)
        self.judged_weights = rows
        self._by_length = {}
        for count in (edges[self.quick], self.count):
            base = self.relative(priors + np.zeros(count))
            padded = np.zeros(base.shape[1])
            padded[:count] = rows[:count] * (self.count / count)
            self._by_length[len(padded)] = base, padded

    @cached_property
    def is_wide(self) -> bool:
        """Whether the columns are so many for the rows that held-out losses are mostly luck."""
        return bool(self.numbers and len(self.numbers.columns) > max(_MANY_COLUMNS, self.count / 2))

    def better(self, challenger: float, holder: float) -> bool:
        """Whether a loss is lower by enough to be worth a change."""
        return challenger < holder * (1 - _WORTH_SHARE) - _WORTH_LOSS[self.is_wide]

    @cached_property
    def _varies(self) -> np.ndarray:
        return varies(self.sample.values)

    @cached_property
    def numbers(self) -> Numbers | None:
        """The numeric columns that vary, if any do."""
        columns = tuple(j for j in NORMAL.columns(self.sample.schema) if self._varies[j])
        return Numbers(self.sample, columns) if columns else None

    @cached_property
    def categories(self) -> tuple[int, ...]:
        """The categorical columns that vary."""
        return tuple(j for j in self.sample.schema.categories if self._varies[j])

    @cached_property
    def _measured(self) -> dict[int, np.ndarray]:
        """For each column that has gaps, the rows of each class that have it."""
        if isinstance(self.sample.values, SparseRows):
            return {}
        seen, codes = ~np.isnan(self.sample.values.dense()), self.sample.codes
        gappy = np.flatnonzero(seen.any(axis=0) & ~seen.all(axis=0)).tolist()
        return {j: np.bincount(codes, seen[:, j], len(self.sizes)) for j in gappy}

    @cached_property
    def passes(self) -> int:
        """How often the model scores a row: again for each set of classes that lack a column."""
        return 1 + len({(n == 0).tobytes() for n in self._measured.values() if not n.all()})

    @cached_property
    def blanks(self) -> Basis:
        """An input for each column whose being blank goes with the class.

        One that some class never had measured is left out: that is more often a leak than a clue.
        """
        columns = tuple(
            j
            for j, counts in self._measured.items()
            if counts.all() and self.count - counts.sum() >= FEWEST_KEPT
            if chance_of_gaps(counts, self.sizes) < _TELLING / len(self._measured)
        )
        return Basis(columns, (Blank(),) * len(columns))

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """As (rows, classes), from scores (classes, rows) that include the log priors."""
        padded, out = np.zeros_like(new_scores(*scores.shape)), np.empty(scores.shape[::-1])
        padded[:, : self.count] = scores
        bayes.posterior(padded, np.zeros(len(scores)), False, out)
        return out

    def relative(self, scores: np.ndarray) -> np.ndarray:
        """(classes, first rows) less each row's score in its true class, padded."""
        count = scores.shape[1]
        out = new_scores(len(scores), count)
        out[:, count:] = 0.0
        true = scores[self.sample.codes[:count], self._everyone[:count]]
        np.subtract(scores, true, out=out[:, :count])
        return out

    def margin(self, scores: np.ndarray) -> float:
        """The usual gap between the true class's score and its strongest rival's."""
        rivals = scores[:, : self.count].copy()
        rivals[self.sample.codes, self._everyone] = -np.inf
        return float(abs(rivals.max(axis=0)).mean())

    def weigh(
        self,
        scores: np.ndarray,
        ridge: np.ndarray,
        start: np.ndarray,
        tolerance: float = 1e-9,
        without: slice | None = None,
        floor: np.ndarray | None = None,
    ) -> tuple[np.ndarray, float]:
        """The best weights for a stack of scores under a ridge, and their penalised loss."""
        (base, rows), weights = self._by_length[scores.shape[2]], start.copy()
        if without is not None:
            rows = rows.copy()
            rows[without] = 0.0
        floor = np.zeros(len(start)) if floor is None else floor
        return weights, evidence.fit_weights(scores, base, rows, ridge, floor, tolerance, weights)

    def loss(self, scores: np.ndarray) -> float:
        """The loss of one source of scores at its best weight."""
        return self.weigh(scores[None], np.ones((1, 1)), np.full(1, 0.3), 0.01)[1]
