"""The result of a study."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from culmen.families.registry import measured_columns
from culmen.fitting.groups import GroupTotals
from culmen.model.decide import are_typical, is_sure
from culmen.model.grouped import Fitted
from culmen.model.model import Model
from culmen.study import text
from culmen.study.scores import Scores
from culmen.study.selection import Selection
from culmen.study.separation import PAIRS, Separation, separate
from culmen.study.suspects import Suspect, find_suspects
from culmen.study.units import Units
from culmen.tables.batch import Batch, compact, conformed
from culmen.tables.schema import Label
from culmen.tables.values import Values
from culmen.text.document import Section
from culmen.text.render import Printable

if TYPE_CHECKING:
    import polars as pl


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

    @property
    def classes(self) -> tuple[Label, ...]:
        return self.batch.classes

    @property
    def by(self) -> str | None:
        return self.fitted.by

    @property
    def notes(self) -> tuple[str, ...]:
        """What the user should know about the fit."""
        return (*self.column_notes, *self.fitted.notes)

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
            sizes = np.bincount(self.batch.codes[self.used], minlength=len(self.classes))
            return Counter(dict(zip(self.classes, sizes.tolist(), strict=True)))
        counts: Counter[Label] = Counter()
        for key in self.fitted.members:
            counts.update({label: int(total[0]) for label, total in self.census[key].items()})
        return counts

    @cached_property
    def _unscored(self) -> dict[str, np.ndarray]:
        """By reason, the rows that were used but can be neither right nor wrong."""
        found: dict[str, np.ndarray] = {}
        for part in self.parts.values():
            for reason, rows in part._unscored.items():
                found.setdefault(reason, np.zeros(len(self.used), bool))[part.rows] = rows
        if not isinstance(self.fitted, Model):
            return found
        left, units = self.used, self.units and self.units.codes
        tests = {"with nothing measured": ~self.fitted.has_data(self.values)}
        if units is not None:
            tests["whose group is blank"] = units < 0
        testable = ~np.any(list(tests.values()), axis=0)
        if self.fitted.size is None:
            tests["whose class has no other case to learn from"] = self._alone(testable)
        for reason, rows in tests.items():
            # With no row left there would be no result at all.
            if (rows := rows & left).any() and (left & ~rows).any():
                found[reason], left = rows, left & ~rows
        return found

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
        units = None if self.units is None else self.units.codes[rows]
        found = self.probabilities[rows], self.batch.codes[rows], weights[rows]
        return Scores(self.classes, *found, self.frequencies, units, partial(self._sure, rows=rows))

    @cached_property
    def _typical(self) -> np.ndarray:
        assert isinstance(self.fitted, Model)
        return are_typical(self.fitted, self.batch, self.n_jobs)

    def _sure(self, certainty: float, rows: slice | np.ndarray = slice(None)) -> np.ndarray:
        """Which rows have the held-out odds that the fitted model needs for a call."""
        if isinstance(self.fitted, Model):
            chances = self.probabilities
            if self.fitted.classes != self.classes:
                columns = dict(zip(self.classes, chances.T, strict=True))
                chances = np.column_stack(
                    [columns.get(c, 0 * chances[:, 0]) for c in self.fitted.classes]
                )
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
    def suspect_table(self) -> pl.DataFrame:
        """`suspects` as a Polars frame."""
        import polars as pl

        rows = np.array([suspect.row for _, suspect in self.flagged], np.int64)
        label = pl.Series(self.classes).dtype
        kinds: dict[str, Any] = {
            "label": label,
            "column": pl.String,
            "value": pl.Float64,
            "expected": pl.Float64,
        }
        columns = [pl.Series("row", rows)]
        if self.lines is not None:
            columns.append(pl.Series("line", self.lines[rows], pl.Int64))
        if self.by:
            columns.append(pl.Series("group", [name for name, _ in self.flagged], pl.String))
        kinds.update(fits=label, p_value=pl.Float64)
        for name, kind in kinds.items():
            columns.append(
                pl.Series(name, [getattr(suspect, name) for _, suspect in self.flagged], kind)
            )
        return pl.DataFrame(columns).fill_nan(None)

    @cached_property
    def separation(self) -> Separation | None:
        """How far apart the classes are; `None` with no measurements, or too many classes."""
        batches: dict[Any, Batch] = {
            name: compact(part.batch)[0] for name, part in self.parts.items()
        }
        batches = {name: batch for name, batch in batches.items() if len(batch.classes) > 1}
        batches = batches if self.parts else {None: self.batch}
        pairs = sum(
            len(batch.classes) * (len(batch.classes) - 1) // 2 for batch in batches.values()
        )
        width = len(measured_columns(self.batch.schema))
        if not 0 < width <= 1000 or not 0 < pairs <= PAIRS:
            return None
        return separate(batches, self.by, self.frequencies, self.n_jobs)

    def to_dict(self) -> dict[str, Any]:
        """The results as plain data, ready for JSON."""
        found = self._results() | {"sample_of": self.sample_of, "notes": list(self.notes)}
        found["suspects"] = self.suspect_table.to_dicts()
        if self.parts:
            found["by"], found["borrowers"] = self.by, self.borrowers
            found["unlabelled_accuracy"] = self.unlabelled_accuracy
            found["groups"] = {name: part._results() for name, part in self.parts.items()}
            found["separation"] = self.separation and self.separation.to_dict()
        return found

    def _results(self) -> dict[str, Any]:
        scores = self.scores
        return {
            "method": self.method,
            "rows": len(scores.codes),
            "unscored": self.unscored,
            "classes": list(self.classes),
            "features": self.features,
            "accuracy": self.accuracy,
            "accuracy_interval": list(self.accuracy_interval),
            "baseline": self.baseline,
            "log_loss": self.log_loss,
            "brier": self.brier,
            "auc": self.auc,
            "confusion": scores.matrix.tolist(),
            "per_class": scores.per_class.to_dicts(),
            "calibration": scores.calibration.to_dicts(),
            "coverage": scores.coverage.to_dicts(),
            "selection": self.selection and self.selection.to_dict(),
        }

    def sections(self) -> list[Section]:
        return text.evaluation(self)
