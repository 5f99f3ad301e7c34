"""A paragraph of results for a paper."""

from __future__ import annotations

from typing import TYPE_CHECKING

from culmen.report import words
from culmen.report.page import SURE
from culmen.study.checks import Check
from culmen.study.text import beyond_accuracy, interval, right
from culmen.text.words import amount, counted, number, p_value, percent, series, spoken

if TYPE_CHECKING:
    from culmen.study.result import Study

_LISTED = 8
_OUTCOMES = {
    ("Box's M",): ("The covariances differed", "There was no clear sign of unequal covariances"),
    ("Mardia's skewness", "Mardia's kurtosis"): (
        "Some class departed from normality",
        "No class clearly departed from normality",
    ),
    ("Variance inflation",): ("Some measurements were collinear", "Collinearity was low"),
    ("Wilks' lambda",): ("The class means were not shown to differ", "The class means differed"),
}
"""What to say if a check was flagged, and if not."""


def findings(result: Study) -> list[str]:
    scores, marks = result.scores, words.marks(result)
    said = [
        f"Accuracy was {percent(result.accuracy)} ({right(result)}; 95% interval "
        f"{interval(result)}), against a no-information rate of {percent(result.baseline)} "
        f"(permutation p {p_value(result.permutation, True)}). The AUC was "
        f"{number(result.auc, '.3f')}, and the log loss {result.log_loss:.3f}."
    ]
    if len(result.classes) <= _LISTED:
        recalls = [
            f"{percent(row['recall'])} ({percent(row['recall_low'])} to "
            f"{percent(row['recall_high'])}) for {spoken(result.target, marks[row['class']].name)}"
            for row in scores.per_class.drop_nulls("recall").to_dicts()
        ]
        said.append(f"Recall was {series(recalls)}.")
    if result.flattered:
        said.insert(0, "These records appear to be the training records, so what follows flatters.")
    sure = scores.called_at(SURE)
    right_ones = (
        f", and {percent(sure['accuracy'])} of those calls were right" if sure["called"] else ""
    )
    said.append(f"At {SURE:.0%} certainty, {percent(sure['share'])} could be called{right_ones}.")
    if flagged := len(result.flagged):
        said.append(f"We kept {counted(flagged, 'record')} that lay unusually far out.")
    if not result.beats_chance:
        said += beyond_accuracy(result)
    if not result.parts:
        return [*said, *_tests(result.checked.all), *_flags(result)]
    ranked = sorted(words.parts(result).items(), key=lambda pair: pair[1].accuracy)
    if len(ranked) > 1:
        low, high = (
            f"{percent(part.accuracy)} in {spoken(result.by, name)} "
            f"(n = {amount(part.scores.total)})"
            for name, part in (ranked[0], ranked[-1])
        )
        said.append(f"Accuracy ran from {low} to {high}.")
    if (unlabelled := result.unlabelled_accuracy) is not None:
        said.append(f"With all the labels of a {result.by} hidden, it was {percent(unlabelled)}.")
    return [*said, *_flags(result)]


def _flags(result: Study) -> list[str]:
    """What each check found and, with groups, where."""
    parts, said = words.parts(result), []
    for tests, (found, clear) in _OUTCOMES.items():
        outcomes = {
            name: [
                c.flagged
                for c in part.checked.all
                if c.test in tests and c.statistic == c.statistic
            ]
            for name, part in parts.items()
        }
        failed = [name for name, flags in outcomes.items() if any(flags)]
        if any(outcomes.values()):
            where = f" in {result.by} {series(failed, _LISTED)}" if result.by else ""
            said.append(f"{found}{where}." if failed else f"{clear}.")
    return said


def _tests(checks: list[Check]) -> list[str]:
    found = [
        f"{check.test} was {number(check.statistic)} ({amount(check.df)} df, "
        f"p {p_value(check.p_value, True)})"
        for check in checks
        if check.test in ("Wilks' lambda", "Box's M") and check.p_value == check.p_value
    ]
    return [f"{series(found[::-1])}."] if found else []
