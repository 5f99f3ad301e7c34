"""The result of a study."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from culmen.families.registry import measured_columns
from culmen.fitting.groups import GroupTotals
from culmen.model.decide import are_typical, cost_matrix, is_sure
from culmen.model.grouped import Fitted
from culmen.model.model import Model
from culmen.study import text
from culmen.study.canonical import Canonical
from culmen.study.checks import Checks
from culmen.study.costs import Costs
from culmen.study.importance import Worth, importance
from culmen.study.learning import LearningCurve, learning_curve
from culmen.study.permutation import Permutation, permutation_test
from culmen.study.reruns import Cases
from culmen.study.scores import Scores
from culmen.study.selection import Selection
from culmen.study.separation import PAIRS, Separation, separate
from culmen.study.suspects import Suspect, find_suspects
from culmen.study.units import Units
from culmen.tables.batch import Batch, compact, conformed, widened
from culmen.tables.schema import Label
from culmen.tables.values import Values
from culmen.text.document import Section
from culmen.text.render import Printable

if TYPE_CHECKING:
    import polars as pl

_UNEVEN = 0.7
_RANKS_BETTER = 2.33
"""Standard errors. One table of noise in a hundred passes this."""
_WORTH_TESTING = 1.3
_TESTED_APART = 12
"""The most groups that each get a permutation test."""


@dataclass(frozen=True, eq=False, repr=False)
class Study(Printable):
    """How a model does on rows that it has not seen. `scores` has its tables as Polars frames."""

    batch: Batch
    """Every row that was given, unlabelled ones too, with all the candidate columns."""
    fitted: Fitted
    """The engine's model of all the rows."""
    probabilities: np.ndarray
    """Held out, as (rows, classes) in row order. NaN where a row's group has no model."""
    method: str
    """How rows were held out, in words."""
    frequencies: bool = True
    units: Units | None = None
    """The rows that were held out together."""
    selection: Selection | None = None
    parts: dict[str, Study] = field(default_factory=dict)
    """With `by`: each group's own evaluation."""
    rows: np.ndarray | None = None
    """For one of those parts: where its rows are in the whole table."""
    lines: np.ndarray | None = None
    """Each row's line in its file."""
    files: np.ndarray | None = None
    """Each row's file, if there are several."""
    target: str | None = None
    sample_of: float | None = None
    """If the batch is only a sample: the rows that `fitted` learnt from."""
    census: GroupTotals | None = None
    """If the table was streamed: the rows of each group and class in all of it."""
    rows_streamed: int | None = None
    n_jobs: int | None = None
    left_out: dict[str, str] = field(default_factory=dict)
    """The columns that `evaluate` set aside, each with its role."""
    column_notes: Sequence[str] = ()
    unlabelled_probabilities: np.ndarray | None = None
    """If groups borrow: as `probabilities`, with all the labels of the row's group hidden."""
    of_new_rows: bool = False
    """Whether the model was given, and only scored on these rows."""
    flattered: bool = False
    """Whether those look like the very rows that it learnt from."""
    untested: Sequence[Study] = ()
    """The groups that are not among `parts`, since none of their rows could be scored."""
    cost_matrix: np.ndarray | None = None
    """By true class and call."""

    @property
    def classes(self) -> tuple[Label, ...]:
        return self.batch.classes

    @property
    def by(self) -> str | None:
        return self.fitted.by

    @property
    def refitted(self) -> bool:
        """Whether the model comes from these rows alone, so that it can be fitted to them again."""
        borrows = isinstance(self.fitted, Model) and self.fitted.size is not None
        return not (self.of_new_rows or borrows)

    @property
    def notes(self) -> tuple[str, ...]:
        """What the user should know about the fit."""
        return (*self.column_notes, *(() if self.of_new_rows else self.fitted.notes))

    @property
    def features(self) -> list[str] | dict[str, Any]:
        """The model's columns; with `by`, a mapping from each group to its own."""
        if self.parts:
            return {name: part.features for name, part in self.parts.items()}
        return self.selection.features if self.selection else list(self.batch.schema.names)

    @property
    def values(self) -> Values:
        """The rows as `fitted` takes them."""
        return conformed(self.batch.values, self.batch.schema, self.fitted.schema)

    def decide(self, certainty: float = 0.0, costs: Any = None) -> pl.DataFrame:
        """The fitted model's calls for every row. Only those of unlabelled rows are held out."""
        return self.fitted.decide(self.values, certainty, costs, self.n_jobs)

    @cached_property
    def used(self) -> np.ndarray:
        """Which rows a model learnt from."""
        return np.asarray((self.batch.row_weights > 0) & ~np.isnan(self.probabilities[:, 0]))

    @property
    def rows_read(self) -> int:
        return self.rows_streamed or self.batch.values.count

    @cached_property
    def counts(self) -> Counter[Label]:
        """The rows of each class, in the whole table, that a model learnt from."""
        if self.census is None:
            stands_for = None if self.sample_of is None else self.batch.row_weights[self.used]
            sizes = np.bincount(self.batch.codes[self.used], stands_for, len(self.classes))
            return Counter(dict(zip(self.classes, map(round, sizes.tolist()), strict=True)))
        counts: Counter[Label] = Counter()
        for key in self.fitted.members:
            counts.update({label: int(total[0]) for label, total in self.census[key].items()})
        return counts

    @cached_property
    def _reasons(self) -> dict[str, np.ndarray]:
        """By reason, the rows that were used but can be neither right nor wrong."""
        found: dict[str, np.ndarray] = {}
        for part in (*self.parts.values(), *self.untested):
            for reason, rows in part._reasons.items():
                found.setdefault(reason, np.zeros(len(self.used), bool))[part.rows] = rows
        if not isinstance(self.fitted, Model):
            return found
        left, units = self.used, self.units and self.units.codes
        tests = {"with nothing measured": ~self.fitted.has_data(self.values)}
        if units is not None:
            tests["whose group is blank"] = units < 0
        testable = ~np.any(list(tests.values()), axis=0)
        if self.of_new_rows:
            known = np.array([label in self.fitted.classes for label in self.classes])
            tests["of a class that the model lacks"] = ~known[self.batch.codes]
        elif self.refitted:
            tests["whose class has no other case to learn from"] = self._alone(testable)
        for reason, rows in tests.items():
            if (rows := rows & left).any():
                found[reason], left = rows, left & ~rows
        return found

    @property
    def _is_testable(self) -> bool:
        return bool(sum(rows.sum() for rows in self._reasons.values()) < self.used.sum())

    @cached_property
    def _unscored(self) -> dict[str, np.ndarray]:
        """Without the last reason, if that would leave no row and so no result at all."""
        return dict(list(self._reasons.items())[: None if self._is_testable else -1])

    def of_tested_groups(self) -> Study:
        """A group in which no row can be right or wrong has no results of its own."""
        parts = {name: part for name, part in self.parts.items() if part._is_testable}
        if len(parts) in (0, len(self.parts)):
            return self
        others = [part for name, part in self.parts.items() if name not in parts]
        return replace(self, parts=parts, untested=others)

    def _alone(self, testable: np.ndarray) -> np.ndarray:
        """The rows whose class would be gone from the model that tests them."""
        batch, rows = self.batch, self.used & testable
        codes = batch.codes[rows]
        if self.units is not None and not self.units.given:
            pairs = np.unique(self.units.codes[rows] * np.int64(len(self.classes)) + codes)
            sizes = np.bincount(pairs % len(self.classes), minlength=len(self.classes))
        else:
            repeats = batch.weights[rows] if self.frequencies and len(batch.weights) else None
            sizes = np.bincount(codes, repeats, len(self.classes))
        return np.asarray(sizes[batch.codes] <= 1)

    @property
    def unscored(self) -> dict[str, int]:
        """How many labelled rows are counted apart from the results, by reason."""
        return {reason: int(rows.sum()) for reason, rows in self._unscored.items()}

    @cached_property
    def scored(self) -> np.ndarray:
        """Which rows the results are of."""
        return np.asarray(self.used & ~np.any(list(self._unscored.values()), axis=0))

    @cached_property
    def scores(self) -> Scores:
        weights, counted = self.batch.row_weights, self.scored
        rows = slice(None) if counted.all() else np.flatnonzero(counted)
        units = None if self.units is None else self.units.codes[rows] + 1
        found = self.probabilities[rows], self.batch.codes[rows], weights[rows]
        sure = partial(self._sure, rows=rows)
        return Scores(self.classes, *found, self.frequencies, units, sure, not self.of_new_rows)

    @cached_property
    def _typical(self) -> np.ndarray:
        assert isinstance(self.fitted, Model)
        return are_typical(self.fitted, self.batch, self.n_jobs)

    def _sure(self, certainty: float, rows: slice | np.ndarray = slice(None)) -> np.ndarray:
        """Which rows have the held-out odds that the fitted model needs for a call."""
        if isinstance(self.fitted, Model):
            chances = self.probabilities
            if self.fitted.classes != self.classes:
                chances = widened(chances, self.classes, self.fitted.classes)
            return np.asarray(is_sure(self.fitted, chances[rows], certainty) & self._typical[rows])
        sure = np.zeros(len(self.probabilities), bool)
        for part in self.parts.values():
            sure[part.rows] = part._sure(certainty)
        return sure[rows]

    @property
    def accuracy(self) -> float:
        return self.scores.accuracy

    @property
    def accuracy_interval(self) -> tuple[float, float]:
        """Wilson's 95% interval, widened for unequal weights, for groups, and near chance."""
        return self.scores.accuracy_interval

    @cached_property
    def unlabelled_accuracy(self) -> float | None:
        """If groups borrow: how often the rows of a group with no labels would be called right."""
        if (chances := self.unlabelled_probabilities) is None:
            return None
        weights = self.batch.row_weights * (self.scored & ~np.isnan(chances[:, 0]))
        right = np.nan_to_num(chances).argmax(axis=1) == self.batch.codes
        return float(np.average(right, weights=weights)) if weights.any() else None

    @property
    def borrowers(self) -> list[str]:
        """The groups that share a rule."""
        return [str(key) for key, model in self.fitted.members.items() if model.size]

    @property
    def baseline(self) -> float:
        """The accuracy of always calling the commonest class; with `by`, each group's commonest."""
        parts = self.parts.values() or [self]
        return float(sum(part.scores.counts.max() for part in parts) / self.scores.total)

    @property
    def log_loss(self) -> float:
        return self.scores.log_loss

    @property
    def brier(self) -> float:
        return self.scores.brier

    @property
    def auc(self) -> float:
        return self.scores.auc

    @property
    def balanced_accuracy(self) -> float:
        """The mean of the classes' recalls."""
        return self.scores.balanced_accuracy

    @property
    def is_uneven(self) -> bool:
        """Whether one class is so common that accuracy says little."""
        return self.baseline >= _UNEVEN

    @cached_property
    def auc_within(self) -> tuple[float, float]:
        """The AUC and its error under chance; with `by`, within groups, whose priors may differ."""
        each = [part.scores for part in self.parts.values() or [self]]
        found = np.array([(one.total, one.auc, one.chance_auc_error) for one in each])
        sizes, aucs, errors = found[np.isfinite(found).all(axis=1)].T
        if not len(sizes):
            return np.nan, np.nan
        sizes /= sizes.sum()
        return float(sizes @ aucs), float(np.hypot.reduce(sizes * errors))

    @property
    def auc_lead(self) -> float:
        """By how many standard errors the AUC passes chance."""
        return (self.auc_within[0] - 0.5) / self.auc_within[1]

    @property
    def beats_baseline(self) -> bool:
        return self.accuracy_interval[0] > self.baseline

    @property
    def beats_chance(self) -> bool:
        """By its accuracy or, failing that, by how it ranks the rows."""
        if self.beats_baseline or self.auc_lead > _RANKS_BETTER:
            return True
        return self.auc_lead > _WORTH_TESTING and self.permutation <= 0.01

    def with_costs(self, costs: Any) -> Study:
        """`costs` are as `decide` takes them."""
        if costs is None:
            return self
        whole, known = 1.0 - np.eye(len(self.classes)), self.fitted.classes
        places = [c for c, label in enumerate(self.classes) if label in known]
        order = [known.index(self.classes[c]) for c in places]
        whole[np.ix_(places, places)] = cost_matrix(costs, known)[np.ix_(order, order)]

        def priced(study: Study) -> Study:
            at = np.array([self.classes.index(label) for label in study.classes])
            parts = {name: priced(part) for name, part in study.parts.items()}
            return replace(study, cost_matrix=whole[np.ix_(at, at)], parts=parts)

        return priced(self)

    @cached_property
    def costs(self) -> Costs | None:
        """What the stated costs come to, if there are any."""
        return None if self.cost_matrix is None else Costs.of(self.scores, self.cost_matrix)

    @property
    def threshold(self) -> float | None:
        """With costs and two classes: the probability of the second above which to call it."""
        return self.costs and self.costs.threshold

    @cached_property
    def flagged(self) -> list[tuple[str | None, Suspect]]:
        """Each suspect with its group, the least likely first."""
        tests, found = int(self.used.sum()), []
        parts: dict[Any, Study] = self.parts or {None: self}
        for name, part in parts.items():
            if len((batch := compact(part.batch)[0]).classes) < 2:
                continue
            for suspect in find_suspects(batch, tests, self.frequencies, self.n_jobs):
                row = suspect.row if part.rows is None else int(part.rows[suspect.row])
                found.append((name, suspect._replace(row=row)))
        return sorted(found, key=lambda pair: pair[1].order)

    @cached_property
    def separation(self) -> Separation | None:
        """How far apart the classes are; `None` with no measurements, or too many classes."""
        parts: dict[Any, Study] = self.parts or {None: self}
        batches = {name: compact(part.batch)[0] for name, part in parts.items()}
        batches = {name: batch for name, batch in batches.items() if len(batch.classes) > 1}
        pairs = sum(
            len(batch.classes) * (len(batch.classes) - 1) // 2 for batch in batches.values()
        )
        width = len(measured_columns(self.batch.schema))
        if not 0 < width <= 1000 or not 0 < pairs <= PAIRS:
            return None
        return separate(batches, self.by, self.frequencies, self.n_jobs)

    @cached_property
    def cases(self) -> Cases:
        return Cases.of(self)

    @cached_property
    def checked(self) -> Checks:
        """Each group has its own."""
        return Checks(self)

    @property
    def canonical(self) -> Canonical | None:
        """Of the rows that have all the model's measurements; with `by`, each part has its own."""
        return None if self.parts else self.checked.canonical

    @property
    def tests_groups_apart(self) -> bool:
        """Whether `permutation` is made up of each group's own."""
        return self.refitted and 0 < len(self.parts) <= _TESTED_APART and not self.borrowers

    @cached_property
    def permutation(self) -> Permutation:
        """The p-value against chance."""
        return permutation_test(self)

    @cached_property
    def learning_curve(self) -> LearningCurve | None:
        """Held-out results by the number of labelled rows; `None` if nothing was fitted to them."""
        return learning_curve(self) if self.refitted else None

    @cached_property
    def worths(self) -> list[Worth]:
        return importance(self)

    def to_dict(self) -> dict[str, Any]:
        """The results as plain data, ready for JSON."""
        from culmen.study.frames import to_dict

        return to_dict(self)

    def sections(self) -> list[Section]:
        return text.evaluation(self)
