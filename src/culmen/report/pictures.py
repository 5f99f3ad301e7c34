"""Which pictures a study gets."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from culmen import plot
from culmen.plot import style
from culmen.plot.subject import CROWD, Subject, View
from culmen.report import words
from culmen.report.images import SIZE, Drawing
from culmen.study.checks import by_class
from culmen.study.statistics import whitened
from culmen.text.words import short_names, spoken

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from culmen.study.result import Study
    from culmen.study.separation import Separation

MOST_GROUPS = 6
MOST_COLUMNS = 4
_WORTH = 2
"""Classes are left out, rather than the columns they lack, if that shows so many times as much."""


def _view(part: Study, whole: Study) -> View:
    return View(part.fitted, part.batch, whole.fitted.classes)


def _each_group(result: Study, most: int) -> Iterator[tuple[Study, str, str]]:
    """Each with the ending of its files' names, and the beginning of its captions."""
    for name, part in list(words.parts(result).items())[:most]:
        opening = f"In {spoken(result.by, name)} (n = {int(part.used.sum()):,}). "
        yield (part, f" {name}", opening) if name else (part, "", "")


def main(result: Study, most: int = MOST_GROUPS, brief: bool = True) -> list[Drawing]:
    """The columns that part the classes best: two pictures or, if `brief`, one for each group."""
    found = []
    for part, ending, group in _each_group(result, most):
        single = bool(group) and brief
        try:
            drawings = _main_pictures(_view(part, result), single)[-1 if single else 0 :]
        except Exception as error:
            found.append(Drawing.failed(f"classes{ending}", error, group.strip()))
            continue
        size = (6.4, 5.2) if len(part.classes) > CROWD else SIZE
        found += [
            Drawing(name + ending, draw, group + said, size) for name, draw, said, _ in drawings
        ]
    return found


def _main_pictures(view: View, grouped: bool) -> list[Drawing]:
    subject = Subject(view, None, None, None)
    best = subject.best_pair()
    if not best:
        caption = "Bars show each level's share of a class, and markers the model's chances."
        if len(subject.shown) > CROWD:
            caption = "Each level's share of a class."
        first = [] if subject.model.schema.texts else [0]
        columns = subject.ranked_categories()[: 1 if grouped else 2] or first
        return [_densities(view, j, caption) for j in columns]
    model, common = subject.model, subject.common_columns()
    if len(common) == 1:
        best = common  # Any pair would hide a class.
    alone = "" if len(best) == len(model.used) else ", if nothing else is measured"
    caption = f"Where each class is called with 95% certainty{alone}."
    calls = Drawing("regions", partial(plot.regions, view, columns=best), caption)
    if len(best) == 1:
        caption = "Each class's values, and its fitted distribution."
        return [_densities(view, best[0], caption), calls]
    caption = "The rows, and the model's contours for each class."
    if len(model.used) > 2:
        caption = "The two columns that part the classes best, with the model's contours."
    if len(common) < len(subject.ranked_columns()):
        caption += " Those measured in more classes are preferred."
    contours = Drawing("contours", partial(plot.joint, view, columns=best), caption)
    scores = None if grouped else _scores(view, subject)
    if scores is None:
        return [contours, calls]
    if len(model.classes) > CROWD:
        return [scores, contours]
    linear = model.recipe.kind == "linear" and not model.unmeasured
    return [scores if linear or len(model.classes) > 3 else contours, calls]


def _densities(view: View, j: int, caption: str, size: tuple[float, float] = SIZE) -> Drawing:
    name = f"density {view.fitted.schema.names[j]}"
    return Drawing(name, partial(plot.densities, view, column=j), caption, size)


def _scores(view: View, subject: Subject) -> Drawing | None:
    """Canonical scores, if three classes or more have three columns or more in common."""
    caption = "The two blends of the numeric columns along which the class means differ most."
    classes, common = subject.model.classes, len(subject.common_columns())
    complete, width = subject.complete_classes(), len(subject.ranked_columns())
    if (
        min(len(complete), width) >= 3
        and len(complete) * width > _WORTH * len(subject.shown) * common
    ):
        caption += f" Only the {len(complete)} classes with every column measured are shown."
        shown = [classes[c] for c in complete]
        return Drawing("canonical", partial(plot.canonical, view, classes=shown), caption)
    enough = min(len(classes), common) >= 3
    return Drawing("canonical", partial(plot.canonical, view), caption) if enough else None


def performance(result: Study) -> list[Drawing]:
    side = 4.2 if len(result.classes) <= 10 else 7.0
    mistakes = "Held-out calls for each true class; darker cells hold more of their class."
    honesty = (
        "How often the likeliest class was right, with 95% intervals and numbers of rows. Below "
        "the diagonal the model was surer than it should be."
    )
    found = [
        Drawing("confusion", partial(plot.confusion, result), mistakes, (side, side * 0.85)),
        Drawing("calibration", partial(plot.calibration, result), honesty),
    ]
    if not len(result.scores.roc):
        return found
    some = f", for the {CROWD} largest classes" if len(result.classes) > CROWD else ""
    marker = "A marker shows the result of calling the likeliest class."
    ranking = f"ROC{some}: what is found and what is taken by mistake, at each threshold. {marker}"
    trade = f"Precision against recall{some}, at each threshold. {marker}"
    return [
        *found,
        Drawing("roc", partial(plot.roc, result), ranking),
        Drawing("precision_recall", partial(plot.precision_recall, result), trade),
    ]


def learning(result: Study) -> list[Drawing]:
    if result.learning_curve is None or len(result.learning_curve.points) < 2:
        return []
    caption = "Held-out results of the same procedure, given fewer labelled rows."
    return [Drawing("learning_curve", partial(plot.learning_curve, result), caption)]


def normality(result: Study, most: int = MOST_GROUPS) -> list[Drawing]:
    found = []
    for part, ending, group in _each_group(result, most):
        if (batch := part.checked.complete) and any(
            whitened(r) is not None for r in by_class(batch)
        ):
            view = View(part.fitted, part.cases.independent, result.fitted.classes)
            draw = partial(plot.qq, view, columns=batch.schema.names)
            caption = f"{group}Q-Q plot of all the measurements: a normal class follows the line."
            found.append(Drawing(f"qq{ending}", draw, caption, (4.6, 3.2)))
    return found


def columns(result: Study) -> list[Drawing]:
    """The columns that say most on their own, unless the main picture was of the only one."""
    if result.parts:
        return []
    view = _view(result, result)
    try:
        subject = Subject(view, None, None, None)
        chosen = subject.ranked_columns()[:MOST_COLUMNS]
    except Exception as error:
        return [Drawing.failed("density", error)]
    if len(chosen) < 2 or len(subject.shown) > CROWD:
        return []
    return [
        _densities(view, j, f"{subject.names[j]}, with the fitted curves.", (4.6, 2.9))
        for j in chosen
    ]


def distances(separation: Separation) -> list[Drawing]:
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
    return [Drawing("distances", draw, caption, (4.2, 0.5 + 0.4 * len(shown)))]
