"""Bayes' rule, one measurement at a time."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from culmen.errors import DataError
from culmen.model.explain import BayesTable
from culmen.plot import style
from culmen.plot.subject import largest

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_STEPS = 20
MOST_CLASSES = 8


def steps(explanation: BayesTable, ax: Axes | None = None, *, colors: Any = None) -> Axes:
    """A bar of probabilities for the prior, and another after each measurement."""
    if not isinstance(explanation, BayesTable):
        raise DataError("This picture is of one row: pass it model.explain(row).")
    chances = np.array([explanation.prior, *(step.posterior for step in explanation.steps)])
    titles = ["prior", *(f"+ {step.title}" for step in explanation.steps)]
    moves = np.array([np.inf, *abs(np.diff(chances, axis=0)).sum(axis=1)])
    moves[-1] = np.inf
    kept = largest(moves, MOST_STEPS + 1)
    shown = largest(chances.max(axis=0) + chances[-1], MOST_CLASSES)
    ax = style.canvas(ax, (6.4, 1.5 + 0.42 * len(kept)))
    looks = style.looks(explanation.classes, colors)
    at, left = np.arange(len(kept)), np.zeros(len(kept))
    for c in shown:
        share = chances[kept, c]
        ax.barh(at, share, 0.72, left, color=(looks[c].colour, 0.4), ec="white", lw=0.8)
        for row in np.flatnonzero(share >= 0.05).tolist():
            ax.plot(left[row] + 0.022, row, **looks[c].dots(4.5))
            if share[row] >= 0.17:
                said = ">0.999" if share[row] > 0.999 else f"{share[row]:.3f}"
                ax.text(left[row] + 0.045, row, said, va="center", size=8, color=style.INK)
        left += share
    entries = [looks[c].entry(explanation.classes[c]) for c in shown]
    if len(shown) < len(explanation.classes):
        entries.append((ax.barh(at, 1 - left, 0.72, left, color="0.9")[0], "the others"))
    ax.set_yticks(at, [style.text(titles[i], 30, 2) for i in kept], size=9, **style.PLAIN)
    ax.set(xlim=(0, 1), ylim=(len(kept) - 0.5, -0.5), xlabel="Probability")
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    cut = (
        f"the {MOST_STEPS} largest of {len(titles) - 1:,} steps" if len(kept) < len(titles) else ""
    )
    if explanation.status == "atypical":
        ax.set_title("Atypical: this row fits no class", size=10, weight="bold", loc="left")
    style.footnote(ax, [cut])
    style.legend(ax, entries, below=True)
    return ax
