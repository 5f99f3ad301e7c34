"""A drawing as an image: inside the page, or in a file of its own."""

from __future__ import annotations

import base64
import io
import threading
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import matplotlib.style
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

from culmen import forks
from culmen.errors import DataError
from culmen.text.document import Picture, Pictures

SIZE = (4.6, 3.6)
_SETTINGS = {
    "svg.fonttype": "none",
    "svg.hashsalt": "culmen",
    "pdf.fonttype": 42,  # Journals refuse Type 3.
    "axes.formatter.limits": (-4, 6),
}
_UNDATED = {
    "svg": dict.fromkeys(["Date", "Creator", "Format", "Type"]),
    "pdf": {"CreationDate": None},
}
_BLANK = b'<svg xmlns="http://www.w3.org/2000/svg" width="1" height="1"/>'
_DRAWING = threading.Lock()
forks.wait_for(_DRAWING)


class Drawing(NamedTuple):
    name: str
    """For its file."""
    draw: Callable[..., Any]
    """Takes `ax=`."""
    caption: str
    size: tuple[float, float] = SIZE

    @staticmethod
    def failed(name: str, error: Exception, caption: str = "") -> Drawing:
        """For one that could not even be chosen."""

        def draw(ax: Any) -> None:
            raise error

        return Drawing(name, draw, caption)

    def images(self, *formats: str) -> list[bytes]:
        """Drawn in Matplotlib's default style, whatever the user's is."""
        with _DRAWING, matplotlib.style.context(["default", _SETTINGS]):
            figure = FigureCanvasSVG(Figure(self.size)).figure
            self.draw(ax=figure.add_axes((0.13, 0.13, 0.85, 0.82)))
            return [_saved(figure, form) for form in formats]

    def left_out(self, error: Exception) -> str:
        """A line in its place. No failure of one picture is worth all the rest."""
        reason = str(error) if isinstance(error, DataError) else f"{type(error).__name__}: {error}"
        which = f" (“{self.caption.rstrip('.')}”)" if self.caption else ""
        return f"A picture could not be drawn, and is left out{which}. {reason}"


def _saved(figure: Figure, form: str) -> bytes:
    out = io.BytesIO()
    with warnings.catch_warnings():
        if form == "svg":  # Its viewer sets the text, and has fonts that Matplotlib lacks.
            warnings.filterwarnings("ignore", "Glyph .* missing")
        box = figure.get_tightbbox().padded(0.06)  # Asking for "tight" would draw it twice.
        figure.savefig(out, format=form, bbox_inches=box, metadata=_UNDATED[form])
    return out.getvalue()


def embedded(drawings: Sequence[Drawing]) -> list[Pictures]:
    return [Pictures([_picture(drawing) for drawing in drawings])] if drawings else []


def _picture(drawing: Drawing) -> Picture:
    try:
        (svg,), caption, inches = drawing.images("svg"), drawing.caption, drawing.size[0]
    except Exception as error:
        svg, caption, inches = _BLANK, drawing.left_out(error), 0.01
    source = "data:image/svg+xml;base64," + base64.b64encode(svg).decode()
    return Picture(source, caption, round(100 * inches), inches > 5)
