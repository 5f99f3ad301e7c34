"""Results in words and small tables, for a terminal or a notebook."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from culmen.text.document import Section, Table
from culmen.text.words import amount, counted, number, percent, series, short_names

if TYPE_CHECKING:
    from culmen.study.result import Study
    from culmen.study.selection import Selection
    from culmen.study.separation import Separation

_MEASUREMENTS = 15
"""The most that a printed table of differences shows."""
_SUSPECTS = 5


def interval(result: Study) -> str:
    return " to ".join(map(percent, result.accuracy_interval))


def right(result: Study) -> str:
    total = result.scores.total
    weighted = " by weight" if len(result.batch.weights) else ""
    return f"{amount(round(result.accuracy * total, 6))} of {amount(total)}{weighted}"


def unscored(result: Study) -> str:
    """A sentence to follow another, if some rows are counted apart."""
    apart = [f"{counted(n, 'row')} {reason}" for reason, n in result.unscored.items()]
    return f" Counted as neither right nor wrong: {'; '.join(apart)}." if apart else ""


def borrowing(result: Study) -> list[str]:
    """Sentences on the groups that share a rule, if any do."""
    if not (borrowers := result.borrowers):
        return []
    own = [str(key) for key in result.fitted.members if key not in borrowers]
    said = ["The groups share one rule, each at its own size."]
    if own:
        said = [f"The groups share one rule, each at its own size, but for {series(own, 6)}."]
    if unlabelled := [key for key in borrowers if key not in result.parts]:
        said.append(f"With no labels, and so not tested: {series(unlabelled, 6)}.")
    if (accuracy := result.unlabelled_accuracy) is not None:
        said.append(
            f"With all of a group's labels hidden, its rows were {percent(accuracy)} right."
        )
    return [" ".join(said)]


def evaluation(result: Study) -> list[Section]:
    opening = f"Held out by {result.method}."
    if result.sample_of is not None:
        opening += (
            f" The model learnt from all {amount(result.sample_of)} rows; these results are from "
            f"a sample of {len(result.scores.codes):,}, weighted to stand for them."
        )
    opening += unscored(result)
    body = _by_group(result, opening) if result.parts else _whole(result, opening)
    return [*body, _suspects(result)]


def _whole(result: Study, opening: str) -> list[Section]:
    scores, short = result.scores, short_names(result.classes)
    headline: Section = [
        opening,
        f"Accuracy {percent(result.accuracy)} ({right(result)}; 95% interval "
        f"{interval(result)}). Always calling the commonest class: {percent(result.baseline)}.",
        f"Log loss {result.log_loss:.3f}, Brier score {result.brier:.3f}, "
        f"AUC {number(result.auc, '.3f')}.",
    ]
    if result.accuracy_interval[0] <= result.baseline:
        headline.append(
            "These rows do not show that the model is right more often than that guess."
        )
    names = list(short.values())
    calls = len(names) <= 12 and sum(max(len(name), 5) + 2 for name in names) < 60
    head = ["true class", *(names if calls else ["rows"]), "recall", "precision"]
    rows = [
        [
            names[c],
            *map(amount, scores.matrix[c] if calls else [row["rows"]]),
            percent(row["recall"]),
            percent(row["precision"]),
        ]
        for c, row in enumerate(scores.per_class.to_dicts())
    ]
    steps = scores.coverage.to_dicts()
    coverage = [
        ["certainty", *(f"{step['certainty']:g}" for step in steps)],
        ["rows called", *(percent(step["share"]) for step in steps)],
        ["right", *(percent(step["accuracy"]) for step in steps)],
    ]
    table: Section = [Table.of(head, rows).shortened()]
    if calls:
        table.insert(0, "Calls, by true class:")
    return [_chosen(result.selection), headline, table, [Table.of(coverage[0], coverage[1:])]]


def _chosen(selection: Selection | None) -> Section:
    if selection is None:
        return []
    words = f"{selection.stability:.0%} of half-samples of the rows choose the same"
    if not selection.is_stable:
        words = f"The choice is not stable: only {words}"
    if rival := selection.rival:
        words += f"; {rival[1]:.0%} choose {', '.join(rival[0])}"
    chosen = f"Chose {', '.join(selection.features)}"
    return [f"{chosen}, from {selection.ranking.method}.", f"{words}."]


def _by_group(result: Study, opening: str) -> list[Section]:
    by, short = str(result.by), short_names(list(result.parts))

    def row(name: str, part: Study) -> list[str]:
        shares = percent(part.accuracy), interval(part), percent(part.baseline)
        return [name, right(part), *shares, f"{part.log_loss:.3f}", number(part.auc, ".3f")]

    head = [by, "right", "accuracy", "95% interval", "baseline", "log loss", "AUC"]
    table = Table.of(
        head, [row(short[name], part) for name, part in result.parts.items()]
    ).shortened()
    table = table._replace(rows=[*table.rows, row("(all)", result)], total=table.total + 1)
    blocks: list[Section] = [[opening, table, *borrowing(result)]]
    chosen = {short[name]: part.selection for name, part in result.parts.items() if part.selection}
    if chosen:
        rows = [
            [name, ", ".join(selection.features), f"{selection.stability:.0%}"]
            for name, selection in chosen.items()
        ]
        methods = " or ".join(
            dict.fromkeys(selection.ranking.method for selection in chosen.values())
        )
        table = Table.of([by, "columns", "same in half-samples"], rows, 2).shortened()
        blocks.append([f"Chosen from {methods}:", table])
    return blocks + (separation(result.separation) if result.separation else [])


def _suspects(result: Study) -> Section:
    count = len(result.flagged)
    if not count:
        return []
    block: Section = [f"{counted(count, 'suspect record')}:"]
    if count > _SUSPECTS:
        block = [
            f"{count:,} suspect records. These are the farthest {_SUSPECTS}; --json or `suspects` "
            "has all:"
        ]
    short = short_names(result.classes) | short_names(list(result.parts))
    rows = [["line" if result.lines is not None else "row", "class", "column", "value", "expected"]]
    for group, suspect in result.flagged[:_SUSPECTS]:
        place = suspect.row if result.lines is None else result.lines[suspect.row]
        label = short[suspect.label] if group is None else f"{short[group]} {short[suspect.label]}"
        cell = [suspect.column, number(suspect.value, ".6g"), number(suspect.expected, ".3g")]
        if suspect.fits is not None:
            cell = [result.target or "(label)", short[suspect.label], short[suspect.fits]]
        rows.append([str(place), label, *cell])
    return [*block, Table.of(rows[0], rows[1:], 3)]


def separation(result: Separation) -> list[Section]:
    distances = result.distances
    groups = list(dict.fromkeys(pair.group for pair in distances))
    labels = list(dict.fromkeys(label for pair in distances for label in (pair.first, pair.second)))
    short = short_names(labels) | short_names(groups)
    one_pair, ranked = len(labels) == 2, bool(result.rankings)
    rows = []
    for pair in distances:
        rows.append(pair.cells(ranked))
        if not (one_pair and result.by):
            rows[-1].insert(0, f"{short[pair.first]}, {short[pair.second]}")
        if result.by:
            rows[-1].insert(0, short[pair.group])
    names = [result.by] if result.by else []
    if not (one_pair and result.by):
        names.append("classes")
    head = [*names, "distance", "95% interval", "ranks first"][: len(rows[0])]
    block: Section = [
        "How far apart the classes are (Mahalanobis distance, corrected for bias):",
        Table.of(head, rows, len(names)).shortened(),
        *result.verdicts(short)[:3],
    ]
    return [block, _differences(result, groups[:3], short)] if one_pair else [block]


def _differences(result: Separation, groups: list[Any], short: dict[Any, str]) -> Section:
    cells: dict[str, dict[Any, str]] = {}
    largest: dict[str, float] = {}
    for difference in result.differences:
        means = f"{number(difference.mean_first, '.3g')}, {number(difference.mean_second, '.3g')}"
        change = (
            f"{number(difference.percent, '+.1f'):>5}% {number(difference.effect_size, '+.2f')}"
        )
        cells.setdefault(difference.measurement, {})[difference.group] = f"{means} {change}"
        size = float(np.nan_to_num(abs(difference.effect_size)))
        largest[difference.measurement] = max(size, largest.get(difference.measurement, 0.0))
    order = (
        list(cells)
        if len(cells) <= _MEASUREMENTS
        else sorted(cells, key=lambda name: -largest[name])
    )
    rows = [[name, *(cells[name][group] for group in groups)] for name in order]
    first, second = short[result.distances[0].first], short[result.distances[0].second]
    return [
        f"Means of {first} and {second}, percent difference, and effect size:",
        Table.of(
            ["measurement", *(short[group] if result.by else "" for group in groups)], rows
        ).shortened(_MEASUREMENTS),
    ]
