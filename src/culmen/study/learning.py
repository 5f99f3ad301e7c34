"""Whether more labelled rows would help: the whole procedure, run on fewer of them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from culmen.study.held_out import FOLDS, LEAVE_ONE_OUT, TUNED_FOLDS
from culmen.study.reruns import are_counted, rerun
from culmen.study.scores import Scores
from culmen.tables.frames import like
from culmen.tables.sampling import restored
from culmen.text.document import Section, Table
from culmen.text.render import Tabular
from culmen.text.words import amount, number, percent, series, short_names

if TYPE_CHECKING:
    import polars as pl

    from culmen.study.result import Study

_SHARES = (1 / 2, 1 / 4, 1 / 8, 1 / 16)
_FEWEST = 3
"""Rows a class, on average, in the smallest subsample."""
_WIDE = 20
_POWERS = {False: 1.0, True: 0.5}
"""Error falls toward a floor as rows ** -power: more slowly where the shape grows with the rows."""
_WORTHWHILE = 0.005
_FOR_CERTAINTY = 30
"""Rows of a class below which many sure-looking rows are left undecided."""


class Point(NamedTuple):
    """The mean result of models that learnt from so many rows."""

    rows_per_class: float
    rows: float
    accuracy: float
    low: float
    """With `high`: the range of the middle 80% of subsamples."""
    high: float
    auc: float
    log_loss: float


@dataclass(frozen=True, eq=False, repr=False)
class LearningCurve(Tabular):
    """Held-out results by the number of labelled rows. The last point is the study's own."""

    points: list[Point]
    rows: float
    """How many are labelled now."""
    measure: str
    """What the advice goes by: "accuracy" or, for uneven classes, "auc"."""
    skilled: bool
    """Whether the model is shown to beat chance, without which there is no curve to follow."""
    power: float
    fewest: float
    """The rows below which a covariance is unstable, so that more may even do worse."""
    remark: str
    """On what more rows would do besides."""
    source: Any = None
    """A table in the caller's frame library."""

    @cached_property
    def frame(self) -> pl.DataFrame:
        import polars as pl

        return pl.DataFrame(self.points, Point._fields, orient="row").fill_nan(None)

    @property
    def table(self) -> Any:
        return like(self.frame, self.source)

    @cached_property
    def _slope(self) -> float | None:
        """Of the measure against rows ** -power, over the largest sizes."""
        points = [point for point in self.points[-4:] if point.rows >= self.fewest]
        points = [point for point in points if np.isfinite(getattr(point, self.measure))]
        if len(points) < 3 or not self.skilled:
            return None
        rows, found = np.array([(point.rows, getattr(point, self.measure)) for point in points]).T
        return max(-float(np.polyfit(rows**-self.power, found, 1, w=rows**0.5)[0]), 0.0)

    def gain(self, rows: float) -> float | None:
        """The rise in `measure` to expect from so many labelled rows in all; a rough forecast."""
        if self._slope is None:
            return None
        room = min(self._slope * self.rows**-self.power, 1 - getattr(self.points[-1], self.measure))
        return float(room * (1 - (self.rows / rows) ** self.power))

    @property
    def more_rows(self) -> int | None:
        """How many more are worth labelling: until twice as many would add under half a point."""
        total = self.rows
        if self._slope is None:
            return None
        while (self.gain(2 * total) or 0.0) - (self.gain(total) or 0.0) >= _WORTHWHILE:
            if (total := 2 * total) >= 4 * self.rows:  # No forecast is made farther than this.
                break
        return int(float(f"{total - self.rows:.2g}"))

    def _points(self, gain: float) -> str:
        if self.measure == "auc":
            return f"{gain:.3f} to the AUC" if gain >= 0.001 else "under 0.001 to the AUC"
        points = f"{100 * gain:.1f}" if gain >= 0.001 else "under 0.1"
        return f"{points} points to the accuracy"

    @property
    def advice(self) -> str:
        if not self.skilled:
            return (
                "The model is not clearly better than chance, so these rows cannot say whether "
                "labelling more would help."
            )
        if (more := self.more_rows) is None or (doubled := self.gain(2 * self.rows)) is None:
            said = (
                "There are too few rows or subjects, for a model of these columns, to forecast by."
            )
            return f"{said} More are likely to help." if self.points[-1].accuracy < 0.98 else said
        if not more:
            return (
                f"Labelling more would hardly help: twice as many rows would add "
                f"{self._points(doubled)}, at a rough forecast.{self.remark}"
            )
        said = (
            f"Labelling more should help{'' if doubled >= 3 * _WORTHWHILE else ' a little'}: "
            f"another {amount(self.rows)} rows would add "
            f"{self._points(doubled)}, at a rough forecast."
        )
        if more > 1.5 * self.rows:
            gain = self._points(self.gain(self.rows + more) or 0.0)
            return f"{said} Another {more:,} would add {gain}.{self.remark}"
        return f"{said} More than that would add little.{self.remark}"

    def to_dict(self) -> dict[str, Any]:
        return {"points": self.frame.to_dicts(), "more_rows": self.more_rows, "advice": self.advice}

    def shown(self) -> Table:
        head = ["Rows a class", "Rows", "Accuracy", "Middle 80% of subsamples", "AUC", "Log loss"]
        rows = [
            [
                *(amount(round(count)) for count in point[:2]),
                percent(point.accuracy),
                f"{percent(point.low)} to {percent(point.high)}" if point.low == point.low else "",
                *(number(value, ".3f") for value in (point.auc, point.log_loss)),
            ]
            for point in self.points
        ]
        return Table.of(head, rows, 0)

    def sections(self) -> list[Section]:
        return [[self.shown(), self.advice]]


def learning_curve(study: Study) -> LearningCurve:
    labelled = study.cases.labelled
    count, strata = len(labelled.rows), int(labelled.strata.max()) + 1
    total = study.scores.total if are_counted(study) else len(study.scores.codes)
    rows = total * _share_learnt(study)
    own = study.accuracy, np.nan, np.nan, study.auc, study.log_loss
    points = [Point(rows / strata, rows, *own)]
    # Fits of a wide covariance to too few rows are slow, and no part of the forecast.
    least = max(_FEWEST * strata, _fewest(study) if study.batch.values.width > _WIDE else 0)
    for share in _SHARES if np.count_nonzero(study.scores.counts) > 1 else ():
        size = count - len(study.cases.rest(share, 0))
        if least <= size < min(0.75 * points[0].rows, count):
            points.insert(0, _point(study, share, strata))
    measure = "auc" if study.is_uneven else "accuracy"
    law = _POWERS[study.fitted.recipe.kind == "auto"], _fewest(study)
    return LearningCurve(
        points, study.sample_of or total, measure, study.beats_chance, *law, _remark(study)
    )


def _remark(study: Study) -> str:
    """Calls at a certainty need more rows than accuracy does, and a mean hides the small groups."""
    if study.borrowers:
        return ""
    if not study.parts:
        few = study.scores.counts.min() < _FOR_CERTAINTY
        return " With a class so small, more would still let it call more rows." if few else ""
    short = short_names(list(study.parts))
    small = [
        short[k] for k, part in study.parts.items() if part.scores.counts.min() < _FOR_CERTAINTY
    ]
    if not small:
        return ""
    return (
        f" That is over all groups. In {study.by} {series(small, 8)} a class is small: more labels "
        "there, or borrowing, would let it call more rows."
    )


def _fewest(study: Study) -> float:
    """A covariance is at its worst with about as many rows as columns."""
    recipe, models = study.fitted.recipe, study.fitted.members.values()
    if recipe.kind not in ("linear", "quadratic") or recipe.shrinkage:
        return 0.0
    each = [len(m.used) * (1 if recipe.kind == "linear" else len(m.classes)) for m in models]
    return 1.5 * (max(each) if study.borrowers else sum(each))


def _share_learnt(study: Study) -> float:
    """Of the rows, by each of the models that the study tested."""
    if study.method.startswith(LEAVE_ONE_OUT):
        return 1.0
    folds = TUNED_FOLDS if study.fitted.recipe.kind == "auto" else FOLDS
    units = study.cases.labelled.units
    return 1 - 1 / (folds if units is None else max(min(folds, len(np.unique(units.codes))), 2))


def _draws(study: Study) -> int:
    """Many where a fit is cheap and its result varies much; few otherwise."""
    batch, parts = study.cases.batch, study.parts.values() or [study]
    each = 60 if study.fitted.recipe.kind == "auto" else 1
    each += 20 * any(part.selection for part in parts)
    fits = each + 15 if study.borrowers else each * len(parts)
    return int(np.clip(300 / (fits * (1 + batch.values.count * batch.values.width / 1e4)), 3, 40))


def _point(study: Study, share: float, strata: int) -> Point:
    found, results = study.cases, []
    layers, weights = found.strata, found.batch.row_weights
    for seed in range(_draws(study)):
        if not len(rows := found.rest(share, seed)):
            continue
        # A small class gives more than its share to learn from, and must not count for less.
        tested = restored(weights[rows], layers[rows], np.bincount(layers, weights))
        rest = found.batch.take(rows)
        scores = Scores(study.classes, rerun(study, found, rows)(rest), rest.codes, tested)
        size = float(np.count_nonzero(weights) - len(rows))
        results.append([size, scores.accuracy, scores.auc, scores.log_loss])
    size, accuracy, auc, loss = np.mean(results, axis=0).tolist()
    low, high = np.quantile(np.array(results)[:, 1], [0.1, 0.9]).tolist()
    return Point(size / strata, size, accuracy, low, high, auc, loss)
