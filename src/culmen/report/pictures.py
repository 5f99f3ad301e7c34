"""The page's pictures, as SVG images inside it."""

from __future__ import annotations

import base64
import io
import threading
import warnings
from collections.abc import Callable
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, ParamSpec

import matplotlib.style
from matplotlib.figure import Figure

from culmen import forks, plot
from culmen.errors import DataError
from culmen.plot import style
from culmen.plot.subject import CROWD, Subject, View
from culmen.report import words
from culmen.report.page import Part
from culmen.text.document import Picture, Pictures, Styled
from culmen.text.words import short_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from culmen.study.result import Study
    from culmen.study.separation import Separation

P = ParamSpec("P")

MOST_GROUPS = 6
MOST_COLUMNS = 4
_WORTH = 2
"""Classes are left out, rather than the columns they lack, if that shows so many times as much."""
_SIZE = (4.6, 3.6)
_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "culmen", "axes.formatter.limits": (-4, 6)}
_BLANK = b'<svg xmlns="http://www.w3.org/2000/svg" width="1" height="1"/>'
_DRAWING = threading.Lock()
forks.wait_for(_DRAWING)


def _left_out(error: Exception, caption: str = "") -> Picture:
    """A line in a picture's place. No failure of one is worth the rest of the page."""
    reason = str(error) if isinstance(error, DataError) else f"{type(error).__name__}: {error}"
    which = f" (“{caption.rstrip('.')}”)" if caption else ""
    line = f"A picture could not be drawn, and is left out{which}. {reason}"
    return Picture(_source(_BLANK), line, 1, False)


def _source(svg: bytes) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg).decode()


def _optional(choose: Callable[P, list[Part]]) -> Callable[P, list[Part]]:
    """Choosing pictures may fail, as drawing them may."""

    @wraps(choose)
    def attempt(*args: P.args, **kwargs: P.kwargs) -> list[Part]:
        try:
            return choose(*args, **kwargs)
        except Exception as error:
            return [Pictures([_left_out(error)])]

    return attempt


def picture(draw: Callable[..., Any], caption: str, size: tuple[float, float] = _SIZE) -> Picture:
    """The picture that `draw(ax=...)` makes, or a line that says why there is none."""
    try:
        return Picture(_image(draw, size), caption, round(100 * size[0]), size[0] > 5)
    except Exception as error:
        return _left_out(error, caption)


def _image(draw: Callable[..., Any], size: tuple[float, float]) -> str:
    """Drawn in Matplotlib's default style, whatever the user's is."""
    svg = io.BytesIO()
    with _DRAWING, matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        # The browser sets the text, and has fonts for scripts that Matplotlib's lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(size)
        draw(ax=figure.add_axes((0.13, 0.13, 0.85, 0.82)))
        blank = dict.fromkeys(["Date", "Creator", "Format", "Type"])
        figure.savefig(svg, format="svg", bbox_inches="tight", pad_inches=0.06, metadata=blank)
    return _source(svg.getvalue())


def _view(part: Study, whole: Study) -> View:
    return View(part.fitted, part.batch, whole.fitted.classes)


def main(result: Study) -> list[Part]:
    """The columns that part the classes best: two pictures, or one for each group."""
    groups = list(words.parts(result).items())
    found = []
    for name, part in groups[:MOST_GROUPS]:
        group = f"{words.spoken(result.by, name)}. " if name else ""
        try:
            drawings = _main_pictures(_view(part, result), bool(name))[-1 if name else 0 :]
        except Exception as error:
            found.append(_left_out(error, group.strip()))
            continue
        size = (6.4, 5.2) if len(part.classes) > CROWD else _SIZE
        found += [picture(draw, group + said, size) for draw, said in drawings]
    if len(groups) <= MOST_GROUPS:
        return [Pictures(found)]
    return [Pictures(found), Styled(f"The first {MOST_GROUPS} of {len(groups):,} groups.", "soft")]


def _main_pictures(view: View, grouped: bool) -> list[tuple[Callable[..., Any], str]]:
    subject = Subject(view, None, None, None)
    best = subject.best_pair()
    if not best:
        caption = "Bars show each level's share of a class, and markers the model's chances."
        if len(subject.shown) > CROWD:
            caption = "Each level's share of a class."
        columns = subject.ranked_categories()[: 1 if grouped else 2] or [0]
        return [(partial(plot.densities, view, column=j), caption) for j in columns]
    model, common = subject.model, subject.common_columns()
    if len(common) == 1:
        best = common  # Any pair would hide a class.
    alone = "" if len(best) == len(model.used) else ", if nothing else is measured"
    calls = partial(plot.regions, view, columns=best), f"Where each class is called{alone}."
    if len(best) == 1:
        caption = "Each class's values, and its fitted distribution."
        return [(partial(plot.densities, view, column=best[0]), caption), calls]
    caption = "The rows, and the model's contours for each class."
    if len(model.used) > 2:
        caption = "The two columns that part the classes best, with the model's contours."
    if len(common) < len(subject.ranked_columns()):
        caption += " Those measured in more classes are preferred."
    contours = partial(plot.joint, view, columns=best), caption
    scores = None if grouped else _scores(view, subject)
    if scores is None:
        return [contours, calls]
    if len(model.classes) > CROWD:
        return [scores, contours]
    linear = model.recipe.kind == "linear" and not model.unmeasured
    return [scores if linear or len(model.classes) > 3 else contours, calls]


def _scores(view: View, subject: Subject) -> tuple[Callable[..., Any], str] | None:
    """Canonical scores, if three classes or more have three columns or more in common."""
    caption = "The two blends of the numeric columns along which the class means differ most."
    classes, common = subject.model.classes, len(subject.common_columns())
    complete, width = subject.complete_classes(), len(subject.ranked_columns())
    if (
        min(len(complete), width) >= 3
        and len(complete) * width > _WORTH * len(subject.shown) * common
    ):
        caption += f" Only the {len(complete)} classes with every column measured are shown."
        return partial(plot.canonical, view, classes=[classes[c] for c in complete]), caption
    return (partial(plot.canonical, view), caption) if min(len(classes), common) >= 3 else None


def performance(result: Study) -> Pictures:
    side = 4.2 if len(result.classes) <= 10 else 7.0
    mistakes = "Held-out calls for each true class; darker cells hold more of their class."
    honesty = (
        "How often the likeliest class was right, with 95% intervals and numbers of rows. Below "
        "the diagonal the model was surer than it should be."
    )
    return Pictures(
        [
            picture(partial(plot.confusion, result), mistakes, (side, side * 0.85)),
            picture(partial(plot.calibration, result), honesty),
        ]
    )


@_optional
def columns(result: Study) -> list[Part]:
    """The columns that say most on their own, unless the main picture was of the only one."""
    view = _view(result, result)
    subject = Subject(view, None, None, None)
    chosen = subject.ranked_columns()[:MOST_COLUMNS]
    if len(chosen) < 2 or len(subject.shown) > CROWD:
        return []
    found = [
        picture(
            partial(plot.densities, view, column=j),
            f"{subject.names[j]}, with the fitted curves.",
            (4.6, 2.9),
        )
        for j in chosen
    ]
    return [Pictures(found)]


@_optional
def distances(separation: Separation) -> list[Part]:
    """The groups' distances between classes, with their intervals."""
    shown = [pair for pair in separation.distances if pair.distance == pair.distance][:20]
    if not shown:
        return []
    short = short_names(list({pair.group for pair in shown}))
    pairs = {(pair.first, pair.second) for pair in shown}
    names = [
        f"{short[pair.group]}: {pair.first}, {pair.second}" if len(pairs) > 1 else short[pair.group]
        for pair in shown
    ]

    def draw(ax: Axes) -> None:
        at = range(len(shown))
        style.canvas(ax).hlines(at, [o.low for o in shown], [o.high for o in shown], style.INK)
        ax.plot([pair.distance for pair in shown], at, "o", color=style.INK)
        ax.set_yticks(at, [style.text(name, 24, 2) for name in names], **style.PLAIN)
        style.name_axes(ax, "Distance between the classes", separation.by)
        ax.set(xlim=(0, None), ylim=(len(shown) - 0.4, -0.6))

    caption = "Mahalanobis distance, corrected for bias, with its 95% interval."
    return [Pictures([picture(draw, caption, (4.2, 0.5 + 0.4 * len(shown)))])]
