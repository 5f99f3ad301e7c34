"""Results in words and small tables, for a terminal or a notebook."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from culmen.text.document import Section, Table
from culmen.text.words import (
    amount,
    counted,
    each_with_groups,
    number,
    percent,
    series,
    short_names,
    spoken,
)

if TYPE_CHECKING:
    from culmen.study.result import Study
    from culmen.study.selection import Selection
    from culmen.study.separation import Separation

_MEASUREMENTS = 15
"""The most that a printed table of differences shows."""
_SUSPECTS = 5
_REST = "--json or to_dict() has them all."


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
        said.append(f"With no row to test, and so not tested: {series(unlabelled, 6)}.")
    if (accuracy := result.unlabelled_accuracy) is not None:
        said.append(
            f"With all of a group's labels hidden, its rows were {percent(accuracy)} right."
        )
    return [" ".join(said)]


def beyond_accuracy(result: Study) -> list[str]:
    """What to make of an accuracy that is no fair measure, or that does not pass the baseline."""
    guess = "the baseline" if result.parts else "that guess"
    if not result.beats_chance:
        return [
            "These rows do not show that the model does better than naming the commonest class."
        ]
    if result.beats_baseline and not result.is_uneven:
        return []
    scores, within = result.scores, f" within each {result.by}" if result.parts else ""
    doubt = f"Its accuracy is not clearly above {guess}, but the model"
    if result.is_uneven:
        doubt = "One class is so common that accuracy says little. The model"
    if np.isnan(auc := result.auc_within[0]):
        return []
    rows = scores.per_class.drop_nulls("recall").sort("recall").row(0, named=True)
    name = spoken(result.target, short_names(result.classes)[rows["class"]])
    said = (
        f"{doubt} does tell the classes apart: its AUC{within} is {auc:.2f}, where chance gives "
        f"0.5. It finds {percent(rows['recall'])} of {name} (95% interval "
        f"{percent(rows['recall_low'])} to {percent(rows['recall_high'])})."
    )
    if rows["recall"] < 0.5 and result.fitted.recipe.priors == "frequency" and not result.costs:
        said += " To find more of those, use uniform priors, or state the costs of errors."
    return [said]


def costs(result: Study) -> list[str]:
    if (found := result.costs) is None:
        return []
    short = {c: spoken(result.target, name) for c, name in short_names(result.classes).items()}
    rule = "give each row the call with the least expected cost"
    if found.threshold is not None:
        rule = (
            f"call {short[result.classes[1]]} when its probability is above {found.threshold:.3g}"
        )
    recalls = [f"{percent(share)} of {short[label]}" for label, share in found.recall.items()]
    return [
        f"With these costs, {rule}. That finds {series(recalls, 6)}. It costs "
        f"{number(found.least, '.3g')} a row, against {number(found.likeliest, '.3g')} for calling "
        f"the likeliest class and {number(found.constant, '.3g')} for one call for all."
    ]


def urgent(result: Study) -> list[str]:
    """The checks that change what the user should do: the first of each kind."""
    short, found = short_names(list(result.parts)), dict[str, list[tuple[str, str]]]()
    for name, part in (result.parts or {"": result}).items():
        for check in part.checked.urgent:
            found.setdefault(check.test, []).append((name, check.advice))
    said = []
    for (name, advice), *others in found.values():
        where = f" in {spoken(result.by, short[name])}" if name else ""
        more = f" So too in {counted(len(others), 'other group')}." if others else ""
        said.append(f"Check{where}: {advice}{more}")
    return said


def evaluation(result: Study) -> list[Section]:
    opening = f"{'Scored' if result.of_new_rows else 'Held out'} by {result.method}."
    if result.sample_of is not None:
        whole = "There are" if result.of_new_rows else "The model learnt from all"
        opening += (
            f" {whole} {amount(result.sample_of)} rows; these results are from "
            f"a sample of {len(result.scores.codes):,}, weighted to stand for them."
        )
    opening += unscored(result)
    body = _by_group(result, opening) if result.parts else _whole(result, opening)
    return [*body, [*costs(result)], [*urgent(result)], _suspects(result)]


def _whole(result: Study, opening: str) -> list[Section]:
    scores, short = result.scores, short_names(result.classes)
    headline: Section = [
        opening,
        f"Accuracy {percent(result.accuracy)} ({right(result)}; 95% interval "
        f"{interval(result)}). Always calling the commonest class: {percent(result.baseline)}.",
        f"Log loss {result.log_loss:.3f}, Brier score {result.brier:.3f}, "
        f"AUC {number(result.auc, '.3f')}.",
    ]
    headline += beyond_accuracy(result)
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
    table: Section = [Table.of(head, rows).shortened(rest=_REST)]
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
    ).shortened(rest=_REST)
    table = table._replace(rows=[*table.rows, row("(all)", result)], total=table.total + 1)
    blocks: list[Section] = [[opening, table, *beyond_accuracy(result), *borrowing(result)]]
    chosen = {short[name]: part.selection for name, part in result.parts.items() if part.selection}
    if chosen:
        rows = [
            [name, ", ".join(selection.features), f"{selection.stability:.0%}"]
            for name, selection in chosen.items()
        ]
        methods = each_with_groups(by, {name: one.ranking.method for name, one in chosen.items()})
        table = Table.of([by, "columns", "same in half-samples"], rows, 2).shortened(rest=_REST)
        blocks.append([f"Chosen from {methods}:", table])
    return blocks + (separation(result.separation, result.target) if result.separation else [])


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
        label = short[suspect.label] if group is None else f"{short[group]}, {short[suspect.label]}"
        cell = [suspect.column, number(suspect.value, ".6g"), number(suspect.expected, ".3g")]
        if suspect.fits is not None:
            cell = [result.target or "(label)", short[suspect.label], short[suspect.fits]]
        rows.append([str(place), label, *cell])
    return [*block, Table.of(rows[0], rows[1:], 3)]


def separation(result: Separation, target: str | None = None) -> list[Section]:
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
        Table.of(head, rows, len(names)).shortened(rest=_REST),
        *verdicts(result, target)[:3],
    ]
    if not one_pair:
        return [block]
    others = [f"Only the first 3 of {len(groups)} groups. {_REST}"] if len(groups) > 3 else []
    return [block, [*_differences(result, groups[:3], short), *others]]


def verdicts(result: Separation, target: str | None) -> list[str]:
    """For each pair of classes, a sentence on the group in which they differ most."""
    pairs = result.distances
    labels = short_names(list({label for pair in pairs for label in (pair.first, pair.second)}))
    groups = short_names(list({pair.group for pair in pairs}))
    return result.verdicts(
        {key: spoken(target, name) for key, name in labels.items()},
        {key: spoken(result.by, name) for key, name in groups.items()},
    )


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
        ).shortened(_MEASUREMENTS, _REST),
    ]
