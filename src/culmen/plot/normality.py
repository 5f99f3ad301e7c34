"""Whether each class is normal in all its measurements at once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import betaincinv

from culmen.errors import DataError
from culmen.plot import style
from culmen.plot.subject import MOST_POINTS, Subject
from culmen.study.checks import WIDEST
from culmen.study.statistics import whitened
from culmen.text.words import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def qq(
    model: Any,
    X: Any = None,
    y: Any = None,
    columns: Sequence[str | int] | str | None = None,
    *,
    classes: Sequence[Any] | None = None,
    colors: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Each row's distance from its class's mean, against what a normal class would give.

    A normal class follows the diagonal. Only rows that have all the `columns` are drawn; the
    default is every numeric column that the model uses. The other arguments are those of `joint`.
    """
    subject = Subject(model, X, y, classes, columns, colors=colors)
    if not (subject.codes >= 0).any():
        raise DataError("plot.qq needs rows and their classes: give X and y, or an evaluation.")
    chosen = sorted(subject.ranked_columns()[:WIDEST])
    if subject.asked is not None:
        chosen = [subject.column(key) for key in subject.asked]
    if not chosen:
        raise DataError("plot.qq needs a numeric column.")
    rows, found = subject.rows[:, chosen], {}
    whole = np.isfinite(rows).all(axis=1)
    for c in subject.shown:
        if (z := whitened(rows[whole & (subject.codes == c)])) is not None:
            found[c] = _quantiles(z, MOST_POINTS // len(subject.shown))
    if not found:
        raise DataError(
            f"No class has {len(chosen) + 3} rows in which all of its {len(chosen)} measurements "
            "are there and vary freely. Name fewer columns."
        )
    ax = style.canvas(ax, (4.8, 4.2))
    ax.axline((0, 0), (1, 1), color=style.GREY, linewidth=0.8)
    for c, pair in found.items():
        ax.plot(*pair, alpha=0.8, markeredgewidth=0.7, **subject.looks[c].dots(3.6))
    ax.set(xlim=(0, None), ylim=(0, None))
    style.name_axes(ax, "Distance expected of a normal class", "Mahalanobis distance")
    if (lacking := len(subject.shown) - len(found)) > 0:
        subject.notes.append(f"too few rows of {counted(lacking, 'class')}")
    return subject.finish(ax, [subject.looks[c].entry(subject.model.classes[c]) for c in found])


def _quantiles(z: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """In a normal sample of any size, a squared distance over n - 1 has a beta distribution."""
    count, width = z.shape
    # The far end matters most, so all of it is kept.
    at = np.union1d(np.linspace(0, count - 1, most).astype(int), np.arange(count)[-most // 5 :])
    expected = betaincinv(width / 2, (count - width - 1) / 2, (at + 0.5) / count) * (count - 1)
    return np.sqrt(expected), np.sqrt(np.sort((z**2).sum(axis=1))[at])
