"""How well the model does: the verdict, the groups side by side, and the held-out results."""

from __future__ import annotations

from typing import TYPE_CHECKING

from culmen.report import data, pictures, words
from culmen.report.page import MOST_ROWS, Part
from culmen.study.text import borrowing, interval, right, unscored
from culmen.text.document import Facts, Heading, Mark, Styled, Table
from culmen.text.words import amount, number, percent, short_names

if TYPE_CHECKING:
    from culmen.study.result import Study

SURE = 0.95


def _rankings(result: Study) -> list[str]:
    """For each pair of classes, a sentence on the group in which they differ most."""
    if not result.parts or (separation := data.separation_of(result)) is None:
        return []
    classes, groups = short_names(result.classes), short_names(list(result.parts))
    if classes.keys().isdisjoint(groups):
        classes = {key: words.spoken(result.target, name) for key, name in classes.items()}
        groups = {key: words.spoken(result.by, name) for key, name in groups.items()}
    return separation.verdicts(classes | groups)


def verdict(result: Study) -> str:
    """Two sentences."""
    subject, guess = "the model", "the commonest class"
    if result.by:
        subject, guess = f"a model for each {result.by}", "each group's commonest class"
    accuracy = (
        f"On rows that it had not seen, {subject} was right {percent(result.accuracy)} of the time "
        f"(95% interval {interval(result)}), against {percent(result.baseline)} for always naming "
        f"{guess}."
    )
    if result.accuracy_interval[0] <= result.baseline:
        return f"{accuracy} These data do not show that it does better than that guess."
    if len(ranked := _rankings(result)) == 1:
        return f"{ranked[0]} {accuracy}"
    sure = next(step for step in result.scores.coverage.to_dicts() if step["certainty"] == SURE)
    if not sure["called"]:
        return f"{accuracy} It could call no row with {SURE:.0%} certainty."
    return (
        f"{accuracy} It was at least {SURE:.0%} sure of {percent(sure['share'])} of the rows, and "
        f"{percent(sure['accuracy'])} of those calls were right."
    )


def groups(result: Study) -> list[Part]:
    if not result.parts:
        return []
    found: list[Part] = []
    if separation := data.separation_of(result):
        found += [
            (sentence) for sentence in _rankings(result)[:6] if sentence not in verdict(result)
        ]
        found += [*pictures.distances(separation), data.distances(result, separation)]
        found.append(Heading("How well each group's model does on held-out rows"))
    rows = [
        [name, percent(part.accuracy), interval(part), right(part), percent(part.baseline), loss]
        for name, part in list(words.parts(result).items())[:MOST_ROWS]
        for loss in [f"{part.log_loss:.3f}"]
    ]
    head = [str(result.by), "Accuracy", "95% interval", "Right", "Baseline", "Log loss"]
    return [*found, Table(head, "lrrrrr", rows, len(result.parts)), *borrowing(result)]


def held_out(result: Study) -> list[Part]:
    scores, marks = result.scores, words.marks(result)
    opening = f"Each row was called by a model that was fitted without it: {result.method}."
    opening += unscored(result)
    if result.parts:
        opening += " The groups are pooled here."
    facts = [
        (
            "Accuracy",
            f"{percent(result.accuracy)}: {right(result)}; 95% interval {interval(result)}",
        ),
        ("Baseline", f"{percent(result.baseline)}, from always naming the commonest class"),
        ("Log loss", f"{result.log_loss:.3f} (0 is perfect)"),
        ("Brier score", f"{result.brier:.3f} (0 is perfect)"),
        ("AUC", f"{number(result.auc, '.3f')} (1 is perfect, and 0.5 is chance)"),
    ]
    classes: list[list[str | Mark]] = [
        [
            marks[row["class"]],
            *map(amount, (row["rows"], row["right"])),
            *map(percent, (row["recall"], row["precision"])),
            number(row["auc"], ".3f"),
        ]
        for row in scores.per_class.head(MOST_ROWS).to_dicts()
    ]
    steps = [
        [f"{s['certainty']:.0%}", amount(s["called"]), percent(s["share"]), percent(s["accuracy"])]
        for s in scores.coverage.to_dicts()
    ]
    head = ["Class", "Rows", "Right", "Recall", "Precision", "AUC"]
    return [
        (opening),
        Facts(facts),
        pictures.performance(result),
        Heading("Class by class"),
        Table(head, "lrrrrr", classes, len(result.classes)),
        Styled(
            "Recall is the share of a class that was found; precision is the share of its calls "
            "that were right.",
            "soft",
        ),
        Heading("If only the surer rows are called"),
        Table(["Certainty at least", "Rows called", "Share", "Right"], "rrrr", steps),
    ]
