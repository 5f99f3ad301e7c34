"""The results that users hold: the engine's, which here can also draw and write themselves."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from culmen import limits
from culmen.fitting.scoring import unlabelled_source
from culmen.model.explain import BayesTable
from culmen.model.grouped import Fitted
from culmen.shares.passes import estimate_shares
from culmen.shares.result import Shares
from culmen.study.canonical import Canonical
from culmen.study.importance import WIDEST
from culmen.study.learning import LearningCurve
from culmen.study.result import Study
from culmen.study.separation import Separation
from culmen.tables.frames import library_of, like


@dataclass(frozen=True, repr=False)
class Explanation(BayesTable):
    """The prior, likelihood and posterior after each measurement of one row."""

    @classmethod
    def of(cls, table: BayesTable) -> Self:
        return cls(**vars(table))

    def plot(self, ax: Any = None) -> Any:
        """Draw the path from prior to posterior."""
        from culmen.plot import steps

        return steps(self, ax=ax)


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Study):
    """How a model does on rows that it has not seen. Tables come in the caller's frame library."""

    model: Any = None
    """The estimator, fitted to all the rows and to the chosen columns."""
    source: Any = None
    """A table in the caller's frame library."""

    @cached_property
    def separation(self) -> Separation | None:
        found = super().separation
        return None if found is None else replace(found, source=self.source)

    @property
    def confusion(self) -> Any:
        """A row for each true class, and a column for each call."""
        return like(self.scores.confusion, self.source)

    @property
    def per_class(self) -> Any:
        """class, rows, right, recall, precision, auc, and recall's 95% interval."""
        return like(self.scores.per_class, self.source)

    @property
    def calibration(self) -> Any:
        """The stated probability of the likeliest class beside how often it was right."""
        return like(self.scores.calibration, self.source)

    @property
    def coverage(self) -> Any:
        """How many rows are called, and how well, at each certainty."""
        return like(self.scores.coverage, self.source)

    @property
    def roc(self) -> Any:
        """For each class and threshold: recall, false_positive_rate and precision."""
        return like(self.scores.roc, self.source)

    @property
    def checks(self) -> Any:
        """test, of, statistic, df, p_value and advice; with `by`, for each group."""
        from culmen.study import frames

        return like(frames.checks(self), self.source)

    @property
    def importance(self) -> Any:
        """What each column is worth on held-out rows: importance, error, accuracy_lost, alone."""
        from culmen.study import frames

        limits.require(self.batch.values.width, WIDEST, "columns to weigh", "Use contributions().")
        return like(frames.importance(self), self.source)

    @property
    def descriptives(self) -> Any:
        """n, mean, sd, min and max of each measurement in each class."""
        from culmen.study import frames

        return like(frames.measurements(self), self.source)

    @property
    def canonical(self) -> Canonical | None:
        found = super().canonical
        return None if found is None else replace(found, source=self.source)

    @cached_property
    def learning_curve(self) -> LearningCurve | None:
        found = super().learning_curve
        return None if found is None else replace(found, source=self.source)

    @property
    def suspects(self) -> Any:
        """Rows too far from their own class to be chance, after correction for multiple tests.

        `column`, `value` and `expected` name the cell most out of line. `fits` is another class
        that the row would suit, in which case its label may be the mistake.
        """
        from culmen.study import frames

        found = like(table := frames.suspects(self), self.source)
        if hasattr(found, "iloc"):
            # `row` is a position, and after `dropna` or a filter the caller's labels are not.
            found.index = self.source.index[table["row"].to_numpy()]
        return found

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write the study as one web page that needs no other file."""
        from culmen.report import write_report

        write_report(self, path)

    def figures(self, folder: str | os.PathLike[str]) -> None:
        """Write every picture as SVG and PDF, and every table as CSV."""
        from culmen.report.figures import write_figures

        write_figures(self, folder)


def shares_of(X: Any, fitted: Fitted, level: float, n_jobs: int | None) -> Shares:
    found = estimate_shares(fitted, unlabelled_source(X, fitted.schema, n_jobs), level)
    library = library_of(X)
    groups = {name: replace(part, source=library) for name, part in found.groups.items()}
    return replace(found, groups=groups, source=library)
