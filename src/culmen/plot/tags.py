"""Names written inside a picture, moved apart where they would overprint."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from culmen.plot import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SIZE = 8
_LETTER, _LINE = 0.72 * _SIZE, 1.45 * _SIZE
"""In points. They err wide, since the axes may yet shrink to make room for a key."""
_MARK = 7.0


class Tag(NamedTuple):
    words: str
    x: float
    y: float
    colour: Any = style.INK
    beside: bool = False
    """Whether it names a mark, which it must not cover."""


def place(ax: Axes, tags: Sequence[Tag]) -> None:
    """Each goes to the nearest free spot, with a line back if that is far. Set the limits first."""
    figure = ax.get_figure(root=True)
    assert figure is not None
    room = np.asarray(ax.bbox.size) * 72 / figure.dpi
    low, high = np.array([ax.get_xlim(), ax.get_ylim()]).T
    homes = [(np.array(tag[1:3]) - low) / (high - low) * room for tag in tags]
    taken = [(*home, _MARK, _MARK) for home, tag in zip(homes, tags, strict=True) if tag.beside]
    steps = np.stack(np.meshgrid(np.arange(-40, 41), np.arange(-40, 41)), -1).reshape(-1, 2) * 4.0
    steps = steps[np.argsort(np.hypot(*steps.T), kind="stable")]
    for tag, home in zip(tags, homes, strict=True):
        half, spots = np.array([_LETTER * len(tag.words) + 3, _LINE]) / 2, home + steps
        free = ((spots >= half) & (spots <= room - half)).all(axis=1)
        for box in np.reshape(taken, (-1, 4)):
            free &= (abs(spots - box[:2]) >= half + box[2:]).any(axis=1)
        best = int(free.argmax())
        taken.append((*spots[best], *half))
        x, y = low + spots[best] / room * (high - low)
        if (abs(steps[best]) > half + _MARK + 4).any():
            line = {"arrowstyle": "-", "color": tag.colour, "linewidth": 0.6}
            ax.annotate("", (tag.x, tag.y), (x, y), arrowprops=line, zorder=3.9, in_layout=False)
        words = ax.text(x, y, tag.words, size=_SIZE, weight="bold", color=tag.colour, **style.PLAIN)
        words.set(ha="center", va="center", zorder=4, clip_on=True, in_layout=False)
        words.set_bbox({"boxstyle": "round,pad=0.1", "fc": "white", "ec": "none", "alpha": 0.75})
