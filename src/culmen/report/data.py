"""The table itself: what was used and left out, and what its columns show."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from culmen.families.categorical import LevelCounts
from culmen.report import pictures, words
from culmen.report.images import embedded
from culmen.report.page import MOST_GROUPS, MOST_ROWS, Part, rest
from culmen.study.descriptives import Measurements, number_columns, rows_of
from culmen.tables.grouping import by_columns
from culmen.text.document import Bullets, Facts, Heading, Mark, Styled, Table
from culmen.text.words import amount, number, percent, series, short_names, spoken

if TYPE_CHECKING:
    from culmen.study.result import Study
    from culmen.study.separation import Separation
    from culmen.tables.batch import Batch

_SIDE_BY_SIDE = 7
"""The most classes that get a column each."""
_MOST_PAIRS = 15
_JSON = "--json lists them all."


def used_columns(result: Study) -> list[str]:
    """The columns that any model reads, in the table's order."""
    models = result.fitted.members.values()
    read = {model.schema.names[j] for model in models for j in model.used.tolist()}
    return [name for name in result.batch.schema.names if name in read]


def used(
    result: Study,
    rows_out: Mapping[str, int] | None,
    reasons: Mapping[str, str],
    notes: Sequence[str],
) -> list[Part]:
    batch, columns, count = result.batch, used_columns(result), int(result.used.sum())
    unlabelled, weighed = int((batch.codes < 0).sum()), int((batch.row_weights > 0).sum())
    if not rows_out:
        rows_out = {
            "no label": unlabelled,
            "a weight of 0": batch.values.count - unlabelled - weighed,
            "no model for their group": weighed - count,
        }
    rows = f"{count:,}"
    if result.sample_of is not None:
        rows = f"{amount(result.sample_of)}; the rest of this page is from a sample of {rows}"
    elif len(batch.weights):
        rows += f", with a total weight of {amount(batch.row_weights[result.used].sum())}"
    left = "; ".join(f"{size:,} ({why})" for why, size in rows_out.items() if size)
    facts = [("Rows used", rows), ("Rows left out", left or "none")]
    facts.append(("Columns used", series(columns, 40) or "none"))
    kept = {*columns, *by_columns(result.by, batch.schema.names)}
    selected = any(part.selection for part in words.parts(result).values())
    idle = "not selected" if selected else "not used by the model"
    by_reason: dict[str, list[str]] = {}
    unused = {name: idle for name in batch.schema.names if name not in kept}
    for name, why in (unused | dict(reasons)).items():
        by_reason.setdefault(why, []).append(name)
    found: list[Part] = [Facts(facts), _classes(result)]
    if by_reason:
        table = [[series(names, 20), why] for why, names in list(by_reason.items())[:MOST_ROWS]]
        found.append(Table(["Columns left out", "Why"], "ll", table, len(by_reason), rest=_JSON))
    if said := list(dict.fromkeys([*notes, *result.notes])):
        if len(said) > MOST_ROWS:
            said[MOST_ROWS:] = [f"And {len(said) - MOST_ROWS:,} more, which --json gives."]
        found += [Heading("Notes"), Bullets(said)]
    return found


def _classes(result: Study) -> Table:
    marks, fitted = words.marks(result, short=False), result.fitted
    rows: list[list[str | Mark]] = []
    for group, model in fitted.members.items():
        counts = model.counts
        if model.size or result.of_new_rows:  # Its counts are of other rows than these.
            part = result if group is None else result.parts.get(group)
            counts = part.batch.with_classes(model.classes).class_weights() if part else 0 * counts
        for c, label in enumerate(model.classes):
            rows.append([marks[label], amount(counts[c]), f"{model.priors[c]:#.3g}"])
            if group is not None:
                rows[-1].insert(0, "" if c else group)
    size = "Weight" if len(result.batch.weights) and result.sample_of is None else "Rows"
    head = [*filter(None, [result.by]), result.target or "Class", size, "Prior"]
    shown = rows[:MOST_ROWS]
    height = MOST_ROWS if result.by else max(10, -(-len(shown) // 3))
    return Table(
        head,
        "l" * (len(head) - 2) + "rr",
        shown,
        len(rows),
        height,
        rest("per_class_by_group" if result.by else "per_class"),
    )


def separation_of(result: Study) -> Separation | None:
    """The separation, unless its many pairs of wide classes would hold up the page."""
    pairs = sum(len(part.classes) ** 2 // 2 for part in words.parts(result).values())
    width = len(result.batch.schema.names)
    return result.separation if pairs * width**2 < 5_000_000 else None


def distances(result: Study, separation: Separation) -> Table:
    """For groups, the farthest first; otherwise the closest pairs, which are the ones confused."""
    marks, groups = words.marks(result), short_names(list(result.parts))
    found, ranked = separation.distances, bool(separation.rankings)
    if not result.by:
        found = sorted(found, key=lambda pair: np.nan_to_num(pair.distance, nan=np.inf))
    named = not result.by or len(result.classes) > 2
    rows: list[list[str | Mark]] = []
    for pair in found[: MOST_ROWS if result.by else _MOST_PAIRS]:
        rows.append([groups[pair.group]] if result.by else [])
        if named:
            rows[-1] += [marks[pair.first], marks[pair.second]]
        rows[-1] += pair.cells(ranked)
    names = [result.by] if result.by else []
    if named:
        names += ["Between", "and"]
    numbers = ["Distance", "95% interval", "Ranks first"][: 3 if ranked else 2]
    aligned = "l" * len(names) + "r" * len(numbers)
    return Table([*names, *numbers], aligned, rows, len(found), rest=rest("distances"))


def measurements(result: Study) -> list[Part]:
    separation, marks = separation_of(result), words.marks(result)
    groups = list(zip(result.parts or [None], words.parts(result).items(), strict=True))
    found: list[Part] = []
    for key, (name, part) in groups[:MOST_GROUPS]:
        effects = {}
        if separation and len(part.classes) == 2:
            effects = {
                change.measurement: [
                    number(change.percent / 100, "+.1%"),
                    number(change.effect_size, "+.2f"),
                ]
                for change in separation.differences
                if change.group == key
            }
        names = [marks[label].name for label in part.classes]
        batch = rows_of(part.batch, result.sample_of)
        numeric = number_columns(batch)
        if name:
            found.append(Heading(spoken(result.by, name)))
        found += _chosen(part)
        if numeric:
            found.append(_means(batch.select(numeric[:MOST_ROWS]), names, effects, len(numeric)))
        if levels := batch.schema.categories:
            found.append(_levels(batch.select(levels[:MOST_ROWS]), names, len(levels)))
    found += words.more_groups(result, MOST_GROUPS, rest("measurements"))
    found.append(Styled(_key(result, separation is not None), "soft"))
    if result.parts:
        return found
    if separation:
        about = (
            "Mahalanobis distance over all the measurements together, in standard deviations and "
            "corrected for bias. At 2, two normal classes are confused 16% of the time; "
            "at 4, 2%."
        )
        found += [
            Heading("How far apart the classes are, closest first"),
            distances(result, separation),
        ]
        found.append(Styled(about, "soft"))
    return [*found, *embedded(pictures.columns(result))]


def _key(result: Study, separated: bool) -> str:
    schemas = [part.batch.schema for part in words.parts(result).values()]
    said = []
    if any(len(schema.levels) < len(schema.names) for schema in schemas):
        said.append(
            "Measurements are given as mean ± standard deviation, with their range and the rows "
            "measured (n)."
        )
        if separated and len(result.classes) == 2:
            said.append(
                "The difference is the second class's mean against the first's, and the effect "
                "size is that difference in pooled standard deviations (Cohen's d)."
            )
    if any(schema.levels for schema in schemas):
        said.append(
            "For a category, the commonest level is given with its share of the n rows that have "
            "the column."
        )
    return " ".join(said)


def _chosen(part: Study) -> list[Part]:
    if (selection := part.selection) is None:
        return []
    said = f"Selected: {series(selection.features)}. Of random half-samples of the rows, "
    said += f"{selection.stability:.0%} select the same"
    said += f" and {rival[1]:.0%} select {series(rival[0])}." if (rival := selection.rival) else "."
    return [said if selection.is_stable else f"{said} The choice is not stable."]


def _means(batch: Batch, names: list[str], effects: dict[str, list[str]], total: int) -> Table:
    seen, means, spreads, lows, highs = Measurements.of(batch)
    gaps = 1 - seen.sum(axis=0) / batch.class_weights().sum()
    gappy, each = bool((gaps > 1e-9).any()), len(names) <= _SIDE_BY_SIDE
    rows = []
    for j, column in enumerate(batch.schema.names):
        cells = [
            f"{cell}\n{number(low, '.5g')} to {number(high, '.5g')}, n = {amount(n)}" if n else "-"
            for cell, low, high, n in zip(
                _plus_minus(means[:, j], spreads[:, j]),
                lows[:, j],
                highs[:, j],
                seen[:, j],
                strict=True,
            )
        ]
        if not each:
            ends = [
                np.where(seen[:, j] > 0, sign * means[:, j], np.inf).argmin() for sign in (1, -1)
            ]
            cells = [text for c in ends for text in (names[c], cells[c])]
        if effects:
            cells += effects.get(column, ["", ""])
        if gappy:
            cells.append(percent(gaps[j]) if gaps[j] > 1e-9 else "")
        rows.append([column, *cells])
    head, sides = (
        (names, "r" * len(names)) if each else (["Lowest in", "Mean", "Highest in", "Mean"], "lrlr")
    )
    extra = ["Difference", "Effect size"] if effects else []
    if gappy:
        extra.append("Missing")
    aligned = "l" + sides + "r" * len(extra)
    return Table(["Measurement", *head, *extra], aligned, rows, total, rest=rest("measurements"))


def _plus_minus(means: np.ndarray, spreads: np.ndarray) -> list[str]:
    """One column's cells, to the decimal place that gives a typical spread two digits."""
    positive = spreads[spreads > 0]
    places = 1 - int(np.floor(np.log10(np.median(positive)))) if len(positive) else 99
    form = f".{max(places, 0)}f" if -9 < places < 8 else ".4g"
    return [
        number(mean, form) + (f" ± {spread:{form}}" if spread == spread else "")
        for mean, spread in zip(means, spreads, strict=True)
    ]


def _levels(batch: Batch, names: list[str], total: int) -> Table:
    each, rows = len(names) <= _SIDE_BY_SIDE, []
    sizes = batch.class_weights() if each else [batch.class_weights().sum()]
    for column, tally in zip(batch.schema.names, LevelCounts.of(batch).counts, strict=True):
        levels = batch.schema.levels[column]
        cells = [
            f"{levels[counts.argmax()]} ({counts.max() / counts.sum():.0%})\n"
            f"n = {amount(counts.sum())} of {amount(size)}"
            if counts.any()
            else "-"
            for counts, size in zip(tally if each else [tally.sum(axis=0)], sizes, strict=True)
        ]
        rows.append([column, f"{len(levels):,}", *cells])
    head = names if each else ["All classes"]
    return Table(
        ["Category", "Levels", *head], "lr" + "l" * len(head), rows, total, rest=rest("categories")
    )
