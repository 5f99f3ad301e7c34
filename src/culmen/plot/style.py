"""What makes the pictures one family: a look for each class, and names that stay text.

Everything is set on the artists, so Matplotlib's global settings are never touched.
"""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib.colors import is_color_like
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation

from culmen.errors import DataError, listing
from culmen.model.recipe import class_places
from culmen.tables.schema import Label

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

# Okabe and Ito's colours, with Paul Tol's wine in place of the yellow that white paper swallows.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#882255", "#333333")
# Nine markers to eight colours, so a pair comes round again only after 72 classes.
MARKERS = ("o", "^", "s", "D", "v", "P", "X", "<", ">")
DASHES: tuple[Any, ...] = ("-", "--", "-.", ":")
INK, GREY = "#222222", "#767676"

PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Text settings under which `$` is only a dollar sign."""

Entry = tuple["Artist", str]


class Look(NamedTuple):
    """How the class at some place in the sorted classes is drawn.

    Marker, fill and dashes all differ between neighbours, so that a picture can be read in grey.
    """

    place: int
    chosen: Any = None
    """The user's colour for it."""

    @property
    def colour(self) -> Any:
        return COLOURS[self.place % len(COLOURS)] if self.chosen is None else self.chosen

    @property
    def marker(self) -> str:
        return MARKERS[self.place % len(MARKERS)]

    @property
    def hollow(self) -> bool:
        return self.place % 2 == 1

    @property
    def dashes(self) -> Any:
        return DASHES[(self.place + self.place // len(COLOURS)) % len(DASHES)]

    def dots(self, size: float = 5, lined: bool = False) -> dict[str, Any]:
        """Settings for `Axes.plot`."""
        dashes, face = self.dashes if lined else "none", "white" if self.hollow else self.colour
        look = {"color": self.colour, "marker": self.marker, "mfc": face}
        return look | {"ms": size, "linestyle": dashes}

    def entry(self, label: object, lined: bool = False) -> Entry:
        return Line2D([], [], **self.dots(lined=lined)), text(label, 48, 2)


def looks(
    classes: Sequence[Label], colors: Any = None, palette: Sequence[Label] = ()
) -> list[Look]:
    """`colors` is a list in the order of `classes`, or a mapping for some of them.

    `palette` has all the classes that share out the looks, if there are more than these.
    """
    chosen: dict[int | None, Any] = {}
    if isinstance(colors, Mapping):
        chosen = dict(zip(class_places(list(colors), classes), colors.values(), strict=True))
    elif colors is not None:
        if isinstance(colors, str) or not hasattr(colors, "__len__") or len(colors) < len(classes):
            raise DataError(
                f"colors needs a colour for each of {listing(classes)}, or a mapping from class to "
                "colour."
            )
        chosen = dict(enumerate(colors))
    if wrong := [colour for colour in chosen.values() if not is_color_like(colour)]:
        raise DataError(f"{wrong[0]!r} is not a colour that Matplotlib knows.")
    places = {label: c for c, label in enumerate(palette or classes)}
    return [Look(places[label], chosen.get(c)) for c, label in enumerate(classes)]


def text(name: object, width: int = 48, lines: int = 1) -> str:
    """A name in at most so many lines; cut in the middle, since names often differ at the end."""
    whole = " ".join("".join(ch if ch.isprintable() else " " for ch in str(name)).split())
    room = width * lines
    while len(wrapped := textwrap.wrap(_cut(whole, room), width)) > lines:
        room -= 1
    return "\n".join(wrapped)


def _cut(whole: str, room: int) -> str:
    tail = room // 3
    return whole if len(whole) <= room else f"{whole[: room - tail - 1]}…{whole[-tail:]}"


def canvas(ax: Axes | None, size: tuple[float, float] = (5.6, 4.2)) -> Axes:
    """The user's axes, or those of a new pyplot figure."""
    if ax is None:
        from matplotlib import pyplot

        figure, ax = pyplot.subplots(figsize=size, layout="constrained")
        figure.set_gid("culmen")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def name_axes(ax: Axes, x: object, y: object) -> None:
    ax.set_xlabel(text(x, 48, 3), **PLAIN)
    ax.set_ylabel(text(y, 38, 3), **PLAIN)


def footnote(ax: Axes, notes: Sequence[str]) -> None:
    """Say in the top corner what the picture leaves out."""
    if any(notes):
        said = "; ".join(filter(None, notes))
        look: dict[str, Any] = {"ha": "right", "va": "bottom", "size": 7, "c": GREY, **PLAIN}
        ax.text(1, 1.005, said, transform=ax.transAxes, **look)


def _columns_that_fit(labels: Sequence[str], inches: float) -> int:
    lengths = np.array([len(label) for label in labels])
    for down in range(1, len(labels)):
        columns = np.array_split(lengths, -(-len(labels) // down))
        if sum(0.52 + 0.068 * column.max() for column in columns) <= inches:
            return len(columns)
    return 1


def legend(ax: Axes, entries: Sequence[Entry], below: bool = False) -> None:
    """A small key goes in the emptiest corner, and a large one under the axes."""
    if not entries:
        return
    handles, labels = zip(*entries, strict=True)
    longest = max(map(len, labels))
    look: dict[str, Any] = {"fontsize": 9, "handlelength": 2.4, "handletextpad": 0.5}
    if len(labels) <= 5 and longest <= 24 and not below:
        key = ax.legend(handles, labels, loc="best", edgecolor="0.8", framealpha=0.85, **look)
    else:
        figure = ax.get_figure(root=True)
        assert figure is not None
        across = _columns_that_fit(labels, ax.bbox.width / figure.dpi + 0.3)
        down = sum(1 + label.count("\n") for label in labels) / across + 0.5
        drop = 0.42 + 0.17 * ax.get_xlabel().count("\n")
        key = ax.legend(
            handles,
            labels,
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            bbox_transform=ax.transAxes + ScaledTranslation(0, -drop, figure.dpi_scale_trans),
            ncols=across,
            columnspacing=1.2,
            frameon=False,
            **look,
        )
        if figure.get_gid() == "culmen":
            # The figure is ours and new, so it may grow once to make room.
            figure.set_gid(None)
            figure.set_figheight(figure.get_figheight() + 0.19 * down)
    for label in key.get_texts():
        label.set(**PLAIN)
