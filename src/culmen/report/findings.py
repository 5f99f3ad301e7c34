"""A paragraph of results for a paper."""

from __future__ import annotations

from typing import TYPE_CHECKING

from culmen.report import words
from culmen.study.checks import Check
from culmen.study.text import beyond_accuracy, interval, right
from culmen.text.words import amount, number, p_value, percent, series, spoken

if TYPE_CHECKING:
    from culmen.study.result import Study

_LISTED = 8


def findings(result: Study) -> list[str]:
    scores, marks = result.scores, words.marks(result)
    said = [
        f"Accuracy was {percent(result.accuracy)} ({right(result)}; 95% Wilson interval "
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
    if not result.beats_chance:
        said += beyond_accuracy(result)
    if not result.parts:
        return [*said, *_tests(result.checked.all)]
    ranked = sorted(words.parts(result).items(), key=lambda pair: pair[1].accuracy)
    if len(ranked) > 1:
        low, high = (
            f"{percent(part.accuracy)} in {spoken(result.by, name)} "
            f"(n = {amount(part.scores.total)})"
            for name, part in (ranked[0], ranked[-1])
        )
        said.append(f"Accuracy ran from {low} to {high}.")
    return said


def _tests(checks: list[Check]) -> list[str]:
    found = [
        f"{check.test} was {number(check.statistic)} ({amount(check.df)} df, "
        f"p {p_value(check.p_value, True)})"
        for check in checks
        if check.test in ("Wilks' lambda", "Box's M") and check.p_value == check.p_value
    ]
    return [f"{series(found[::-1])}."] if found else []
