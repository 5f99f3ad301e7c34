"""Two columns at a time: each class's contours, and the regions where each is called."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from culmen.errors import DataError
from culmen.families.density import ATYPICAL
from culmen.families.family import POSITIVE
from culmen.model.calibration import log_odds
from culmen.model.certainty import check_certainty, required_odds
from culmen.model.decide import verdicts
from culmen.plot import fitted, points, style, tags
from culmen.plot.subject import CROWD, MOST_POINTS, Subject, thinned
from culmen.text.words import series, short_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_UNDECIDED = "#b4b4b4"
_WIDEST = 0.999
_GRID_WORK = 40_000_000
"""Points x columns x classes, past which the grid of `regions` grows coarser."""


def joint(
    model: Any,
    X: Any = None,
    y: Any = None,
    columns: Sequence[str | int] | None = None,
    *,
    levels: Sequence[float] | float | None = None,
    point: Any = None,
    classes: Sequence[Any] | None = None,
    colors: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The rows, inside the contours that hold 50% and 95% of each class according to the model.

    `columns` defaults to the pair that parts the classes best. `levels` are other shares for the
    contours. `point` marks a new row: a pair of values, or a mapping by column; or a list or table
    of several. `classes` limits the classes shown, and `colors` is a list or a mapping by class.
    """
    subject = Subject(model, X, y, classes, columns, "quadratic", colors)
    pair = _columns(subject)
    if len(pair) != 2:
        raise DataError("plot.joint needs two numeric columns; plot.densities shows one.")
    new = subject.points(point, pair)
    shares = _shares(levels, len(subject.shown) > CROWD)
    ax = style.canvas(ax)
    rows, codes = subject.drawn
    curved = fitted.has_curve(subject.model, pair)
    for c in subject.shown:
        if curved[c] and (codes == c).any():
            _contours(ax, subject, pair, c, rows[codes == c][:, pair], shares)
    if curved.any() and shares:
        held = series([f"{100 * share:.4g}%" for share in shares[::-1]])
        subject.notes.append(f"contours hold {held} of a class")
    _frame(ax, subject, pair, new)
    return scatter(ax, subject, subject.rows[:, pair], new)


def _shares(levels: Any, crowded: bool) -> list[float]:
    """The widest first."""
    if levels is None:
        return [0.5] if crowded else [0.95, 0.5]
    shares: list[Any] = [levels] if np.isscalar(levels) else list(levels)
    if not all(isinstance(share, Real) and 0 < float(share) <= _WIDEST for share in shares):
        raise DataError(
            f"levels are shares of a class, above 0 and up to {_WIDEST}, such as [0.5, 0.95]; "
            f"not {levels!r}."
        )
    return sorted(set(map(float, shares)), reverse=True)


def _grid_line(values: np.ndarray) -> np.ndarray:
    inner = np.quantile(values, np.linspace(0.005, 0.995, 40))
    pad = 0.5 * np.ptp(inner)
    return np.unique([*inner, *np.linspace(inner[0] - pad, inner[-1] + pad, 90)])


def _contours(
    ax: Axes, subject: Subject, pair: list[int], c: int, drawn: np.ndarray, shares: list[float]
) -> None:
    """Each class has its own grid, finest where its rows are, so a narrow one keeps its shape."""
    nodes = []
    for j, values in zip(pair, drawn.T, strict=True):
        support = subject.support(j)
        if support == POSITIVE:
            nodes.append(np.exp(_grid_line(np.log(values))))
        elif support.discrete:
            nodes.append(np.unique([0, 1, *support.nearest(_grid_line(values))]))
        else:
            nodes.append(_grid_line(values))
    if min(map(len, nodes)) < 2:
        return
    grid = np.meshgrid(*nodes)
    height = fitted.density(subject.model, pair, grid)[:, c].reshape(grid[0].shape)
    area = np.outer(np.gradient(nodes[1]), np.gradient(nodes[0]))
    look, widths = subject.looks[c], np.linspace(0.8, 1.5, len(shares)) if shares[1:] else [1.1]
    for level, width in zip(fitted.enclosing(height, area, shares), widths, strict=False):
        ax.contour(
            *grid,
            height,
            [level],
            colors=[look.colour],
            linestyles=[look.dashes],
            linewidths=[width],
            zorder=3,
        )


def regions(
    model: Any,
    X: Any = None,
    y: Any = None,
    columns: Sequence[str | int] | str | None = None,
    *,
    certainty: float = 0.95,
    point: Any = None,
    classes: Sequence[Any] | None = None,
    colors: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """What `decide` says of a row in which only these one or two columns were measured.

    The likeliest class's colour deepens with its posterior. The undecided band is hatched, and
    where a row would be atypical the colour is washed out. The other arguments are those of
    `joint`.
    """
    check_certainty(certainty)
    subject = Subject(model, X, y, classes, columns, "quadratic", colors)
    chosen = _columns(subject)
    if len(chosen) not in (1, 2):
        raise DataError("plot.regions needs one or two numeric columns.")
    new = subject.points(point, chosen)
    ax = style.canvas(ax)
    _frame(ax, subject, chosen, new)
    cost = sum(len(set(term.columns) & set(chosen)) for term in subject.model.terms)
    # A density of independent columns visits the absent ones too.
    work = max(10, cost, len(subject.model.schema.names)) * len(subject.model.classes)
    side = int(
        np.clip((_GRID_WORK / work) ** (1 / len(chosen)), 24, 800 if len(chosen) == 1 else 220)
    )
    limits = [ax.get_xlim(), ax.get_ylim()][: len(chosen)]
    grid = np.meshgrid(*(np.linspace(low, high, side) for low, high in limits))
    rows = fitted.only(subject.model, chosen, grid)
    chances, fit, _ = verdicts(subject.model, rows)
    for j, values in zip(chosen, grid, strict=True):
        if not (support := subject.support(j)).discrete:
            fit[support.excludes(values.ravel())] = 0.0
    # By how much the odds fall short, held within bounds so that its contour can be drawn.
    short = required_odds(subject.model, certainty)[chances.argmax(axis=1)] - log_odds(chances)
    short, fit = (field.reshape(grid[0].shape) for field in (np.clip(short, -5, 5), fit))
    chances = chances.reshape(*grid[0].shape, -1)
    keys: list[style.Entry] = []
    if (short > 0).any():
        band = Patch(facecolor="none", edgecolor=_UNDECIDED, hatch="////", linewidth=0.5)
        keys.append((band, f"undecided (<{100 * certainty:.6g}%)"))
    if (fit < ATYPICAL).any():
        keys.append((Line2D([], [], color=style.GREY, ls=":", lw=1), "atypical beyond"))
    if len(chosen) == 1:
        return _posterior_curves(ax, subject, chosen[0], grid[0], chances, fit, short, new, keys)
    _shade(ax, subject, grid, chances, fit, short)
    names = []
    if len(subject.shown) > 1:  # In grey, the tints are all alike.
        from scipy.ndimage import distance_transform_edt

        # Each name goes deep inside its region, toward where the rows are.
        likeliest = chances.argmax(axis=-1)
        for c in subject.shown:
            if (region := likeliest == c).mean() > 0.002:
                at = (distance_transform_edt(np.pad(region, 1))[1:-1, 1:-1] * fit**0.1).argmax()
                names.append(_tag(subject, c, grid[0].flat[at], grid[1].flat[at]))
    return scatter(ax, subject, subject.rows[:, chosen], new, keys, names)


def _shade(
    ax: Axes,
    subject: Subject,
    grid: Sequence[np.ndarray],
    chances: np.ndarray,
    fit: np.ndarray,
    short: np.ndarray,
) -> None:
    top, likeliest = chances.max(axis=-1), chances.argmax(axis=-1)
    inks = np.array([to_rgb(look.colour) for look in subject.looks])
    depth = (0.06 + 0.2 * top**2) * np.where(fit < ATYPICAL, 0.3, 1.0)
    box = (*ax.get_xlim(), *ax.get_ylim())
    tint = 1 - depth[..., None] * (1 - inks[likeliest])
    ax.imshow(tint, extent=box, origin="lower", aspect="auto", interpolation="nearest", zorder=0)
    if short.max() > 0:
        band = ax.contourf(*grid, short, [0, 6], colors="none", hatches=["////"], zorder=1)
        band.set(edgecolor=_UNDECIDED, linewidth=0.5, hatch_linewidth=0.4, antialiased=True)
    logs = np.log(np.maximum(chances, 1e-300))
    runner_up = np.partition(logs, -2, axis=-1)[..., -2]
    for c in np.unique(likeliest)[1:]:
        lead = logs[..., c] - np.where(likeliest == c, runner_up, np.log(top))
        ax.contour(*grid, lead, [0], colors=style.INK, linewidths=0.7, zorder=1)
    if fit.min() < ATYPICAL < fit.max():
        logs = np.log(np.maximum(fit, 1e-300))
        ax.contour(*grid, logs, [np.log(ATYPICAL)], colors=style.GREY, linestyles=":", linewidths=1)


def _posterior_curves(
    ax: Axes,
    subject: Subject,
    j: int,
    x: np.ndarray,
    chances: np.ndarray,
    fit: np.ndarray,
    short: np.ndarray,
    new: np.ndarray,
    keys: list[style.Entry],
) -> Axes:
    """With one column, the regions are stretches of its axis under the posterior curves."""
    called = (short <= 0) & (fit >= ATYPICAL)
    look: dict[str, Any] = {"facecolor": "none", "edgecolor": _UNDECIDED, "linewidth": 0.5}
    ax.fill_between(x, 0, 1, where=short > 0, hatch="////", hatch_linewidth=0.4, **look)
    for edge in x[1:][np.diff(fit < ATYPICAL)]:
        ax.axvline(edge, color=style.GREY, ls=":", lw=1)
    rug = thinned(subject.codes, MOST_POINTS)
    for order, c in enumerate(subject.shown):
        region = called & (chances.argmax(axis=1) == c)
        ax.fill_between(
            x, 0, 1, where=region, color=subject.looks[c].colour, alpha=0.15, linewidth=0
        )
        peak = [int((chances[:, c] * fit).argmax())]
        ax.plot(x, chances[:, c], markevery=peak, **subject.looks[c].dots(lined=True))
        values = subject.rows[rug[subject.codes[rug] == c], j]
        height = np.full(len(values), -0.025 - 0.09 * order / len(subject.shown))
        ax.plot(values, height, "|", color=subject.looks[c].colour, markersize=4, alpha=0.6)
    ax.set(ylim=(-0.13 if len(rug) else -0.02, 1.03), yticks=np.linspace(0, 1, 6))
    keys += points.lines(ax, new[:, 0], dashes="-")
    return subject.finish(ax, [*subject.entries(lined=True), *keys], below=True)


def _columns(subject: Subject) -> list[int]:
    if subject.asked is None:
        return subject.best_pair()
    chosen = [subject.column(key) for key in subject.asked]
    if len(set(chosen)) < len(chosen):
        raise DataError("The two columns must differ.")
    return chosen


def _frame(ax: Axes, subject: Subject, chosen: list[int], new: np.ndarray) -> None:
    names = [*(subject.names[j] for j in chosen), "Posterior probability"]
    style.name_axes(ax, *names[:2])
    for j, values, axis in zip(chosen, new.T, ("xlim", "ylim"), strict=False):
        ax.set(**{axis: subject.limits(j, values)})


def _tag(subject: Subject, c: int, x: float, y: float) -> tags.Tag:
    name = short_names(subject.model.classes)[subject.model.classes[c]]
    return tags.Tag(style.text(name, 12), x, y, subject.looks[c].colour)


def scatter(
    ax: Axes,
    subject: Subject,
    places: np.ndarray,
    new: np.ndarray,
    keys: Sequence[style.Entry] = (),
    names: Sequence[tags.Tag] | None = None,
) -> Axes:
    """Draw the subject's rows at `places` on axes whose limits are set, and add the key.

    Many classes are named at their middles, unless `names` says where.
    """
    whole = np.flatnonzero(np.isfinite(places).all(axis=1))
    kept = whole[thinned(subject.codes[whole], MOST_POINTS)]
    if len(kept) < subject.total:
        subject.notes.append(f"{len(kept):,} of {subject.total:,} rows")
    places, codes = places[kept], subject.codes[kept]
    unseen = np.setdiff1d(subject.codes[subject.codes >= 0], subject.codes[whole])
    if len(unseen) == 1:
        subject.notes.append(f"none of {style.text(subject.model.classes[unseen[0]], 20)}")
    elif len(unseen):
        subject.notes.append(f"none of {len(unseen)} classes")
    crowded = len(subject.shown) > CROWD
    look: dict[str, Any] = {"linestyle": "none", "markeredgewidth": 0.7, "zorder": 2}
    look |= {"markersize": 3.8 if len(kept) < 600 else 2.6, "alpha": 0.4 if crowded else 0.75}
    if len(kept) < 150:
        look |= {"markersize": 5, "markeredgewidth": 0.9, "alpha": 0.95}
    entries, middles = subject.entries(), []
    for c in subject.shown:
        members = places[codes == c]
        own = subject.looks[c]
        face = "none" if own.hollow else own.colour
        ax.plot(*members.T, marker=own.marker, color=own.colour, markerfacecolor=face, **look)
        if crowded and len(members):
            middle = np.clip(members, *np.quantile(members, [0.1, 0.9], axis=0)).mean(axis=0)
            middles.append(_tag(subject, c, *middle))
    if (codes < 0).any():
        look["alpha"] = 0.8
        (dots,) = ax.plot(*places[codes < 0].T, marker="x", color=style.GREY, **look)
        entries.append((dots, "no label"))
    marked, numbers = points.stars(ax, new)
    tags.place(ax, [*numbers, *(middles if names is None else names)])
    low, high = np.array([ax.get_xlim(), ax.get_ylim()]).T
    off = int(((places < low) | (places > high)).any(axis=1).sum())
    return subject.finish(ax, [*entries, *marked, *keys], off, below=bool(keys))
