"""How well the model does: the verdict, the groups side by side, and the held-out results."""

from __future__ import annotations

from typing import TYPE_CHECKING

from culmen.report import data, pictures, words
from culmen.report.images import embedded
from culmen.report.page import MOST_ROWS, SURE, Part, rest
from culmen.study.text import beyond_accuracy, borrowing, costs, interval, right, unscored, verdicts
from culmen.text.document import Facts, Heading, Mark, Styled, Table
from culmen.text.words import amount, capital, number, p_value, percent

if TYPE_CHECKING:
    from culmen.study.result import Study


def _rankings(result: Study) -> list[str]:
    """For each pair of classes, a sentence on the group in which they differ most."""
    if not result.parts or (separation := data.separation_of(result)) is None:
        return []
    return verdicts(separation, result.target)


def verdict(result: Study) -> str:
    """A few sentences."""
    subject, guess = "the model", "the commonest class"
    if result.by:
        subject, guess = f"a model for each {result.by}", "each group's commonest class"
    if result.borrowers:
        subject = f"a rule shared across {result.by}"
    rows = (
        "what look like its own training rows" if result.flattered else "rows that it had not seen"
    )
    accuracy = (
        f"On {rows}, {subject} was right {percent(result.accuracy)} of the time "
        f"(95% interval {interval(result)}), against {percent(result.baseline)} for always naming "
        f"{guess}."
    )
    if result.flattered:
        return f"{accuracy} That flatters it, and is no test."
    if beyond := beyond_accuracy(result):
        return " ".join([accuracy, *beyond])
    if len(ranked := _rankings(result)) == 1:
        return f"{accuracy} {capital(ranked[0])}"
    sure = result.scores.called_at(SURE)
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
            said for said in map(capital, _rankings(result)[:6]) if said not in verdict(result)
        ]
        found += [*embedded(pictures.distances(separation)), data.distances(result, separation)]
        found.append(Heading("How well each group's model does on held-out rows"))
    rows = [
        [
            *(name, percent(part.accuracy), interval(part), right(part), percent(part.baseline)),
            *(f"{part.log_loss:.3f}", number(part.auc, ".3f")),
            percent(part.scores.called_at(SURE)["share"]),
            *([p_value(part.permutation)] if result.tests_groups_apart else []),
        ]
        for name, part in list(words.parts(result).items())[:MOST_ROWS]
    ]
    head = [str(result.by), "Accuracy", "95% interval", "Right", "Baseline", "Log loss", "AUC"]
    head.append(f"Called at {SURE:.0%}")
    head += ["Permutation p"] if result.tests_groups_apart else []
    table = Table.of(head, rows)._replace(total=len(result.parts), rest=rest("performance"))
    return [*found, table, *borrowing(result)]


def permutation(result: Study) -> str:
    test = result.permutation
    least = ", the least that is possible" if test * (test.permutations + 1) < 1.5 else ""
    return f"p {p_value(test, True)} in {test.permutations} permutations{least}"


def held_out(result: Study) -> list[Part]:
    scores, marks = result.scores, words.marks(result)
    opening = f"Each row was called by a model that was fitted without it: {result.method}."
    if result.of_new_rows:
        opening = f"Each row was called by {result.method}."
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
        ("Mean recall", percent(result.balanced_accuracy)),
        ("Against chance", permutation(result)),
    ]
    classes: list[list[str | Mark]] = [
        [
            marks[row["class"]],
            *map(amount, (row["rows"], row["right"])),
            percent(row["recall"]),
            f"{percent(row['recall_low'])} to {percent(row['recall_high'])}"
            if row["rows"]
            else "-",
            percent(row["precision"]),
            number(row["auc"], ".3f"),
        ]
        for row in scores.per_class.head(MOST_ROWS).to_dicts()
    ]
    steps = [
        [f"{s['certainty']:.0%}", amount(s["called"]), percent(s["share"]), percent(s["accuracy"])]
        for s in scores.coverage.to_dicts()
    ]
    head = ["Class", "Rows", "Right", "Recall", "95% interval", "Precision", "AUC"]
    return [
        (opening),
        Facts(facts),
        *costs(result),
        *embedded(pictures.performance(result)),
        Heading("Class by class"),
        Table(head, "lrrrrrr", classes, len(result.classes), rest=rest("per_class")),
        Styled(
            "Recall is the share of a class that was found; precision is the share of its calls "
            "that were right.",
            "soft",
        ),
        Heading("If only the surer rows are called"),
        Table(["Certainty at least", "Rows called", "Share", "Right"], "rrrr", steps),
        Styled("A row that fits no class, or has nothing measured, is never called.", "soft"),
    ]


def learning(result: Study) -> list[Part]:
    if (curve := result.learning_curve) is None:
        return []
    return [curve.advice, *embedded(pictures.learning(result)), curve.shown()]


def importance(result: Study) -> list[Part]:
    if len(result.worths) < 2:
        return []
    rows = [
        [name, f"{rise:.3f} ± {error:.3f}", f"{100 * lost:.1f}", f"{alone:.3f}"]
        for name, rise, error, lost, alone in result.worths[:MOST_ROWS]
    ]
    head = [
        "Column",
        "Log loss added without it",
        "Points of accuracy lost",
        "Log loss saved alone",
    ]
    about = (
        "On held-out rows, with the column left unmeasured and no refitting; ± is a standard "
        "error. A column that others can stand in for costs little to lose, and yet may be worth "
        "much alone."
    )
    table = Table(head, "lrrr", rows, len(result.worths), rest=rest("importance"))
    return [table, Styled(about, "soft")]
