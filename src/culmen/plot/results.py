"""Held-out results: which classes are confused, and whether the probabilities can be believed."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from culmen.errors import DataError
from culmen.families.base import ratio
from culmen.plot import style
from culmen.plot.cells import shaded
from culmen.plot.subject import largest
from culmen.study.result import Study
from culmen.text.words import short_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from culmen.study.scores import Scores


def _scores(evaluation: Study) -> Scores:
    if not isinstance(evaluation, Study):
        raise DataError(
            "This picture is of held-out results: pass it the whole result of "
            "culmen.evaluate(model, X, y)."
        )
    return evaluation.scores


def confusion(evaluation: Study, *, ax: Axes | None = None) -> Axes:
    """Held-out calls by true class. A cell's shade is its share of the true class."""
    scores = _scores(evaluation)
    shown = largest(scores.counts)
    cells = scores.matrix[np.ix_(shown, shown)]
    shares = ratio(cells, scores.counts[shown, None])
    side = 4.4 if len(shown) <= 10 else 7.0
    ax = style.canvas(ax, (side + 0.4, side))
    ax.set(aspect="equal", xlabel="Called", ylabel="True class")
    short = short_names(scores.classes)
    names = [short[scores.classes[c]] for c in shown]
    shaded(ax, shares, [[_cell(count) for count in row] for row in cells.tolist()], names, names)
    if len(shown) < len(scores.classes):
        style.footnote(ax, [f"the largest {len(shown)} of {len(scores.classes):,} classes"])
    return ax


def _cell(count: float) -> str:
    return f"{count:.0f}" if count >= 100 else f"{count:.3g}"


def calibration(evaluation: Study, *, ax: Axes | None = None) -> Axes:
    """How often the likeliest class was right, against the probability that it was given.

    Rows are grouped by tenths; each group has its 95% interval and its number of rows.
    """
    table = _scores(evaluation).calibration
    said, right = table["probability"].to_numpy(), table["accuracy"].to_numpy()
    ax = style.canvas(ax, (4.8, 4.2))
    ax.axline((0, 0), (1, 1), color=style.GREY, linewidth=0.8, linestyle="--")
    ax.vlines(said, table["low"].to_numpy(), table["high"].to_numpy(), style.INK, linewidth=1)
    ax.plot(said, right, "o", color=style.INK, markersize=5, clip_on=False)
    for x, low, count in zip(said, table["low"], table["rows"], strict=True):
        ax.text(x, low - 0.025, _cell(count), ha="center", va="top", size=8, color=style.GREY)
    ax.set(xlim=(min(table["from"][0], 0.5) - 0.03, 1.03), ylim=(-0.09, 1.03))
    style.name_axes(ax, "Probability given to the likeliest class", "Share that were right")
    return ax
