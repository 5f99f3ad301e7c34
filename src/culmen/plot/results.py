"""Held-out results: which classes are confused, how well rows are ranked, and what to believe."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from culmen.errors import DataError
from culmen.families.base import ratio
from culmen.model.recipe import class_places
from culmen.plot import style
from culmen.plot.arguments import as_keys
from culmen.plot.cells import shaded
from culmen.plot.subject import CROWD, largest
from culmen.study.result import Study
from culmen.text.words import short_names, spoken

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


def roc(
    evaluation: Study, *, classes: Any = None, colors: Any = None, ax: Axes | None = None
) -> Axes:
    """What share of a class is found, against the share of the other rows that are taken for it.

    Of two classes the rarer is drawn, unless `classes` names others. The marker is where calling
    the likeliest class lies.
    """
    scores, ax, entries = _scores(evaluation), style.canvas(ax, (4.8, 4.2)), []
    ax.axline((0, 0), (1, 1), color=style.GREY, linewidth=0.8, linestyle=":")
    for c, name, look, curve in _curves(evaluation, classes, colors):
        x, y = (np.append(0.0, curve[key]) for key in ("false_positive_rate", "recall"))
        ax.plot(x, y, color=look.colour, linestyle=look.dashes)
        mistaken = (scores.matrix[:, c].sum() - scores.matrix[c, c]) / (
            scores.total - scores.counts[c]
        )
        ax.plot(mistaken, scores.per_class["recall"][c], zorder=3, **look.dots(6))
        entries.append(look.entry(f"{name}, AUC {scores.per_class['auc'][c]:.3f}", lined=True))
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    style.name_axes(ax, "False positive rate (1 - specificity)", "Recall (sensitivity)")
    style.legend(ax, entries)
    return ax


def precision_recall(
    evaluation: Study, *, classes: Any = None, colors: Any = None, ax: Axes | None = None
) -> Axes:
    """What share of a class's calls are right, as more of it is found. It is used like `roc`."""
    scores, ax, entries = _scores(evaluation), style.canvas(ax, (4.8, 4.2)), []
    for c, name, look, curve in _curves(evaluation, classes, colors):
        x, y = np.append(0.0, curve["recall"]), np.append(curve["precision"][0], curve["precision"])
        ax.plot(x, y, color=look.colour, linestyle=look.dashes)
        if (own := scores.per_class.row(c, named=True))["precision"] is not None:
            ax.plot(own["recall"], own["precision"], zorder=3, **look.dots(6))
        entries.append(look.entry(name, lined=True))
        chance = scores.counts[c] / scores.total
    if len(entries) == 1:
        entries.append((ax.axhline(chance, color=style.GREY, linewidth=0.8, ls=":"), "chance"))
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    style.name_axes(ax, "Recall", "Precision")
    style.legend(ax, entries)
    return ax


def _curves(
    evaluation: Study, classes: Any, colors: Any
) -> list[tuple[int, str, style.Look, dict[str, np.ndarray]]]:
    scores = evaluation.scores
    looks, short = style.looks(scores.classes, colors), short_names(scores.classes)
    if classes is not None:
        shown = sorted({c or 0 for c in class_places(as_keys(classes), scores.classes)})
    elif len(scores.classes) == 2:
        shown = [int(scores.counts[1] <= scores.counts[0])]
    else:
        shown = largest(scores.counts, CROWD)
    names = {c: spoken(evaluation.target, short[scores.classes[c]]) for c in shown}
    found = [(c, names[c], looks[c], scores.curve(c)) for c in shown]
    if not (found := [one for one in found if len(one[3]["recall"])]):
        raise DataError("This curve needs rows of the class, and rows of another.")
    return found


def learning_curve(evaluation: Study, *, ax: Axes | None = None) -> Axes:
    """Held-out accuracy by the rows in each class, with the middle 80% of subsamples shaded.

    Where one class is very common, it is the AUC. The dashes are the forecast for more rows.
    """
    _scores(evaluation)
    if (curve := evaluation.learning_curve) is None:
        raise DataError("There is no learning curve, since no model was fitted to just these rows.")
    columns = {name: curve.frame[name].to_numpy() for name in curve.frame.columns}
    x, y = columns["rows_per_class"], columns[curve.measure]
    ax = style.canvas(ax, (4.8, 4.2))
    entries: list[style.Entry] = [(ax.plot(x, y, "o-", color=style.INK, ms=4)[0], "held out")]
    if curve.measure == "accuracy" and len(x) > 1:
        band = ax.fill_between(x, columns["low"], columns["high"], color="0.88", linewidth=0)
        entries.append((band, "80% of subsamples"))
    if curve.gain(curve.rows) is not None:
        rows = curve.rows * np.geomspace(1, 4, 20)
        ahead = y[-1] + np.array([curve.gain(count) for count in rows])
        each = x[-1] / columns["rows"][-1]
        entries.append((ax.plot(rows * each, ahead, "--", color=style.GREY)[0], "forecast"))
    ax.set_xscale("log", base=2)
    ax.xaxis.set_major_formatter("{x:,.0f}")
    low, high = ax.get_ylim()
    ax.set_ylim(min(low, high - 0.05), min(high, 1.005))
    name = "AUC" if curve.measure == "auc" else "Accuracy"
    style.name_axes(
        ax, f"Labelled rows in each class{' of a group' if evaluation.by else ''}", name
    )
    style.legend(ax, entries)
    return ax
