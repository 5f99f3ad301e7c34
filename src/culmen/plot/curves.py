"""One column at a time: distribution functions, and histograms under their fitted densities."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from culmen.errors import DataError
from culmen.plot import fitted, points, style
from culmen.plot.cells import shaded
from culmen.plot.subject import CROWD, Subject, extent, largest

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_LEVELS = 12


def cdfs(
    model: Any,
    X: Any = None,
    y: Any = None,
    column: str | int | None = None,
    *,
    point: Any = None,
    classes: Sequence[Any] | None = None,
    colors: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Each class's empirical distribution function (steps) and the fitted one (a smooth line).

    Without `X` and `y` only the fitted curves are drawn. `column` defaults to the one that parts
    the classes best, `point` marks one new value or several, `classes` limits the classes shown,
    and `colors` is a list or a mapping by class. The model may be left out, as in
    `cdfs(X, y, column)`, and a plain one is then fitted to the rows.
    """
    subject = Subject(model, X, y, classes, column, colors=colors)
    asked = subject.only_column()
    chosen = subject.ranked_columns()[:1] if asked is None else [asked]
    if not chosen:
        raise DataError("The model has no numeric column: use plot.densities for categories.")
    (j,), new = chosen, subject.points(point, chosen)[:, 0]
    low, high = subject.limits(j, new)
    ax = style.canvas(ax)
    x = _nodes(subject, j, low, high)
    curves, counts = fitted.cumulative(subject.model, j, x), subject.support(j).discrete
    for c in subject.shown:
        values, weights = subject.measured(j, c)
        if len(values):
            steps, at = np.unique(values, return_inverse=True)
            shares = np.cumsum(np.bincount(at, weights)) / weights.sum()
            every = np.unique(np.linspace(0, len(steps) - 1, 400).astype(int))
            ax.step(
                [min(low, steps[0]), *steps[every], max(high, steps[-1])],
                [0, *shares[every], 1],
                where="post",
                color=subject.looks[c].colour,
                linewidth=2.4 if len(subject.shown) <= CROWD else 1.0,
                alpha=0.4,
            )
        middle = int(np.argmin(abs(np.nan_to_num(curves[:, c]) - 0.5)))
        _curve(ax, x, curves[:, c], subject.looks[c], middle, "steps-post" if counts else "default")
    ax.set(xlim=(low, high), ylim=(-0.02, 1.02))
    style.name_axes(ax, subject.names[j], "Share of the class at or below")
    return _finish(subject, ax, j, new)


def densities(
    model: Any,
    X: Any = None,
    y: Any = None,
    column: str | int | None = None,
    *,
    point: Any = None,
    classes: Sequence[Any] | None = None,
    colors: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Each class's histogram under its fitted density; for categories, the share of each level.

    `point` marks a new value, and the heights of the curves there are its likelihoods. The other
    arguments are those of `cdfs`.
    """
    subject = Subject(model, X, y, classes, column, colors=colors)
    if (j := subject.only_column(numeric=False)) is None:
        j = (subject.ranked_columns() or subject.ranked_categories() or [0])[0]
        subject.column(j, numeric=False)
    new = subject.points(point, [j])[:, 0]
    if not subject.is_numeric(j):
        return _levels(subject, j, new, ax)
    low, high = subject.limits(j, new)
    ax = style.canvas(ax)
    x = _nodes(subject, j, low, high)
    curves = fitted.density(subject.model, [j], [x])
    edges = bin_edges(subject.rows[:, j], subject.codes)
    for c in subject.shown:
        if len(subject.shown) <= CROWD or np.isnan(curves[0, c]):
            histogram(ax, *subject.measured(j, c), edges, subject.looks[c])
        _curve(ax, x, curves[:, c], subject.looks[c], int(np.nan_to_num(curves[:, c]).argmax()))
    if len(new):
        heights = fitted.density(subject.model, [j], [new])
        for c in subject.shown:
            ax.plot(
                new,
                heights[:, c],
                mec=style.INK,
                zorder=4,
                clip_on=False,
                **subject.looks[c].dots(7),
            )
    ax.set(xlim=(low, high), ylim=(0, ax.get_ylim()[1] * 1.12))
    counts = subject.support(j).discrete
    style.name_axes(ax, subject.names[j], "Probability" if counts else "Density")
    return _finish(subject, ax, j, new)


def _nodes(subject: Subject, j: int, low: float, high: float) -> np.ndarray:
    """Where to trace the curves: evenly, and closer wherever a narrow class lies."""
    even = np.linspace(low, high, 400)
    if (support := subject.support(j)).discrete:
        return np.unique(support.nearest(even))
    drawn = subject.drawn[0][:, j]
    return np.unique([*even, *drawn[(drawn > low) & (drawn < high)]])


def _curve(
    ax: Axes, x: np.ndarray, y: np.ndarray, look: style.Look, marked: int, joins: str = "default"
) -> None:
    if np.isfinite(y).any():
        ax.plot(x, y, linewidth=1.4, drawstyle=joins, markevery=[marked], **look.dots(lined=True))


def histogram(
    ax: Axes, values: np.ndarray, weights: np.ndarray, edges: np.ndarray, look: style.Look
) -> None:
    if len(values):
        heights = np.histogram(values, edges, weights=weights)[0] / weights.sum() / np.diff(edges)
        edge = {"edgecolor": (look.colour, 0.7), "linestyle": look.dashes, "linewidth": 0.7}
        ax.stairs(
            heights, edges, fill=True, facecolor=(look.colour, 0.1 if look.hollow else 0.3), **edge
        )


def bin_edges(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Bins that are whole multiples of the measuring step, so rounding makes no false peaks."""
    low, high = extent(values, codes, 0.0)
    values = values[(values >= low) & (values <= high)]
    each = len(values) / max(1, len(np.unique(codes[codes >= 0])))
    width = (high - low) / np.clip(1.8 * np.sqrt(each), 6, 50)
    distinct = np.unique(values)
    step = np.diff(distinct).min() if len(distinct) > 1 else width
    width = step * max(1.0, np.round(width / step)) if step > width * 1e-6 else width
    return np.asarray(low - step / 2 + width * np.arange((high - low + step) // width + 2))


def _finish(subject: Subject, ax: Axes, j: int, new: np.ndarray) -> Axes:
    entries = [*subject.entries(lined=True), *points.lines(ax, new)]
    if len(subject.rows) < subject.total:
        subject.notes.append(f"{len(subject.rows):,} of {subject.total:,} rows")
    values, (low, high) = subject.rows[:, j], ax.get_xlim()
    if len(values) and np.isnan(values).all():
        subject.notes.append("no row has this column")
    return subject.finish(ax, entries, int(((values < low) | (values > high)).sum()))


def _levels(subject: Subject, j: int, new: np.ndarray, ax: Axes | None) -> Axes:
    """Bars for the share of each level in each class, and markers for the fitted chances.

    Many classes get a table of those shares instead.
    """
    levels = subject.model.schema.levels[subject.names[j]]
    chances = fitted.level_chances(subject.model, j)
    common = np.nansum(chances, axis=1)
    common[new.astype(np.intp)] = np.inf
    kept = largest(common, MOST_LEVELS)
    if len(kept) < len(levels):
        subject.notes.append(f"the commonest {len(kept)} of {len(levels):,} levels")
    shares = np.full((len(subject.shown), len(kept)), np.nan)
    for order, c in enumerate(subject.shown):
        values, weights = subject.measured(j, c)
        if len(values):
            tally = np.bincount(values.astype(int), weights, len(levels))
            shares[order] = tally[kept] / weights.sum()
    if len(subject.shown) > CROWD:
        shares = shares if len(subject.rows) else chances[np.ix_(kept, subject.shown)].T
        names = [f"new: {levels[i]}" if i in new else levels[i] for i in kept]
        texts = [[f"{share:.0%}" for share in row] for row in shares]
        ax = style.canvas(ax, (6.0, 1.5 + 0.2 * len(shares)))
        shaded(ax, shares, texts, [subject.model.classes[c] for c in subject.shown], names)
        style.name_axes(ax, subject.names[j], "Class")
        return subject.finish(ax, [])
    ax = style.canvas(ax)
    thickness = 0.8 / len(subject.shown)
    for order, c in enumerate(subject.shown):
        at = np.arange(len(kept)) - 0.4 + thickness * (order + 0.5)
        if np.isfinite(shares[order]).any():
            ax.barh(
                at, shares[order], thickness, color=subject.looks[c].colour, alpha=0.4, linewidth=0
            )
        ax.plot(chances[kept, c], at, clip_on=False, **subject.looks[c].dots())
    entries = subject.entries()
    rows = np.flatnonzero(np.isin(kept, new))
    bands = [ax.axhspan(row - 0.48, row + 0.48, color="0.92", zorder=0) for row in rows]
    entries += [(band, "new rows" if len(new) > 1 else "new row") for band in bands[:1]]
    names = [style.text(levels[i], 22, 2) for i in kept]
    ax.set_yticks(range(len(kept)), names, **style.PLAIN)
    ax.set(xlim=(0, None), ylim=(len(kept) - 0.5, -0.5))
    style.name_axes(ax, "Share of the class", subject.names[j])
    return subject.finish(ax, entries, below=True)
