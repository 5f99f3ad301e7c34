"""All the numeric columns at once, along the directions in which the classes differ most."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from culmen.errors import DataError
from culmen.families.recipe import Recipe
from culmen.families.registry import NORMAL
from culmen.fitting.plan import learn
from culmen.model.explain import BayesTable
from culmen.model.reasons import BLANK
from culmen.plot import points, style
from culmen.plot.curves import bin_edges, histogram
from culmen.plot.planes import scatter
from culmen.plot.subject import CROWD, Subject, extent, holding
from culmen.study import canonical as analysis
from culmen.tables.batch import Batch, compact
from culmen.tables.values import Columns

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_COLUMNS = 100


def canonical(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    point: Any = None,
    classes: Sequence[Any] | None = None,
    colors: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The rows' first two canonical scores with each class's mean; histograms if there is only one.

    A linear model's scores are those of its `transform`. For any other, they come from a linear
    model of the same rows, and so they do if some class never had a column measured: such columns
    are left out. Without `X`, the rows are drawn from the model. `point` marks a new row: an
    explanation, or a mapping by column; or a list or table of several. An unmeasured column
    counts as the others predict it.
    """
    subject = Subject(model, X, y, classes, kind="linear", colors=colors)
    if subject.asked is not None:
        raise DataError("plot.canonical shows all the numeric columns, so it takes no names.")
    if not len(subject.rows):
        subject.adopt_drawn()
    partly = [j for group in subject.model.unmeasured for j in group.columns]
    if subject.model.recipe.kind == "linear" and not any(map(subject.is_numeric, partly)):
        found, columns = analysis.canonical(subject.model), list(range(len(subject.names)))
    else:
        found, columns = _linear_stand_in(subject)
    rows, new = subject.rows[:, columns], _marked(subject, point, found, columns)
    scores = found.scores(Columns.of_matrix(rows))[:, :2]
    scores[np.isnan(rows[:, found.term.index]).all(axis=1)] = np.nan
    means = dict(zip(found.model.classes, found.centroids[:, :2], strict=True))
    centres = {
        c: means[label] for c in subject.shown if (label := subject.model.classes[c]) in means
    }
    names = [
        f"Canonical score {i + 1} ({share:.0%} of trace)"
        for i, share in enumerate(found.proportions[:2])
    ]
    ax = style.canvas(ax)
    if len(names) == 1:
        return _histograms(ax, subject, scores[:, 0], centres, new[:, 0])
    style.name_axes(ax, *names)
    limits = [holding(extent(scores[:, i], subject.codes), new[:, i]) for i in (0, 1)]
    ax.set(xlim=limits[0], ylim=limits[1])
    if len(subject.shown) <= CROWD:
        for c, centre in centres.items():
            ax.plot(*centre, mec=style.INK, zorder=4, **subject.looks[c].dots(9))
    return scatter(ax, subject, scores, new)


def _marked(
    subject: Subject, point: Any, found: analysis.Canonical, columns: list[int]
) -> np.ndarray:
    """The first two scores of each new row."""
    rows = []
    for row in points.each(point, len(subject.names)):
        if isinstance(row, BayesTable):
            row = {step.name: step.value for step in row.steps if step.value != BLANK}
        cells = subject.model.explain(points.known(row, subject.model.schema)).specimen.cells
        if np.isnan(cells[columns][found.term.index]).all():
            raise DataError("point has none of the measurements that plot.canonical draws.")
        rows.append(cells[columns])
    return found.scores(Columns.of_matrix(np.array(rows)))[:, :2] if rows else np.empty((0, 2))


def _linear_stand_in(subject: Subject) -> tuple[analysis.Canonical, list[int]]:
    """The analysis of a linear model, and which of the subject's columns that takes."""
    rows, codes = subject.labelled
    # With nearly as many columns as rows, any labels at all would come out far apart.
    ranked, common = subject.ranked_columns(), subject.common_columns()
    columns = sorted(common[: min(MOST_COLUMNS, max(2, len(rows) // 5))])
    if not ranked:
        raise DataError("plot.canonical needs a numeric column; plot.densities shows categories.")
    if not common:
        raise DataError("plot.canonical needs a numeric column that was measured in every class.")
    if len(columns) == len(common) < len(ranked):
        subject.notes.append(f"the {len(common)} of {len(ranked):,} columns that all classes have")
    elif len(columns) < len(ranked):
        subject.notes.append(f"the best {len(columns)} of {len(ranked):,} columns")
    schema = NORMAL.schema([subject.names[j] for j in columns])
    values = Columns.of_matrix(rows[:, columns])
    batch = compact(Batch(schema, values, subject.model.classes, codes.astype(np.int32)))[0]
    return analysis.canonical(learn(batch, Recipe("linear"))), columns


def _histograms(
    ax: Axes,
    subject: Subject,
    scores: np.ndarray,
    centres: dict[int, np.ndarray],
    new: np.ndarray,
) -> Axes:
    edges = bin_edges(scores, subject.codes)
    for c in subject.shown:
        members = (subject.codes == c) & np.isfinite(scores)
        histogram(ax, scores[members], subject.weights[members], edges, subject.looks[c])
        if c in centres:
            look = subject.looks[c].dots(9)
            ax.plot(centres[c], 0, mec=style.INK, zorder=4, clip_on=False, **look)
    ax.set(xlim=holding((edges[0], edges[-1]), new), ylim=(0, 1.15 * ax.get_ylim()[1]))
    entries = [*subject.entries(lined=True), *points.lines(ax, new, valued=False)]
    style.name_axes(ax, "Canonical score", "Density")
    off = int(((scores < edges[0]) | (scores > edges[-1])).sum())
    return subject.finish(ax, entries, off)
