"""A table as a picture: numbers in shaded cells."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap

from culmen.plot import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHADES = LinearSegmentedColormap.from_list("culmen", ["white", "#2f3e4e"])


def shaded(
    ax: Axes,
    shares: np.ndarray,
    texts: Sequence[Sequence[str]],
    down: Sequence[object],
    across: Sequence[object],
) -> None:
    """Cells are shaded by `shares`, from 0 to 1, and all text is sized to fit."""
    # The root lifts small shares out of the white.
    ax.pcolormesh(np.sqrt(shares), cmap=_SHADES, vmin=0, vmax=1, edgecolor="0.9", linewidth=0.4)
    figure = ax.get_figure(root=True)
    assert figure is not None
    box = ax.bbox.size if ax.get_aspect() == "auto" else np.full(2, min(ax.bbox.size))
    wide, high = 0.9 * 72 * np.asarray(box) / figure.dpi / [len(across), len(down)]
    longest = max(2, *(len(text) for row in texts for text in row))
    size = min(11, 1.4 * wide / longest, 0.7 * high)
    for row, column in np.argwhere(shares > 0).tolist():
        ink = "white" if shares[row, column] > 0.4 else style.INK
        label = ax.text(column + 0.5, row + 0.5, texts[row][column], size=size, color=ink)
        label.set(ha="center", va="center_baseline", in_layout=False)
    lines, size = 2 if len(down) <= 8 else 1, min(10, 0.8 * high)
    left, under = ([style.text(name, 24, lines) for name in names] for names in (down, across))
    slanted = 0.55 * size * max(len(line) for name in under for line in name.split("\n")) > wide
    slant: dict[str, Any] = (
        {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    )
    ax.set_xticks(np.arange(len(across)) + 0.5, under, size=size, **style.PLAIN | slant)
    ax.set_yticks(np.arange(len(down)) + 0.5, left, size=size, **style.PLAIN)
    ax.set_ylim(len(down), 0)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
