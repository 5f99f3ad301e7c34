"""Results in words and small tables, for a terminal or a notebook."""

from __future__ import annotations

import html
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from culmen.study.result import Evaluation
    from culmen.study.selection import Selection
    from culmen.study.separation import Separation

_WIDTH = 100
_TABLE = "white-space: nowrap; overflow-x: auto; margin-bottom: 1em"
_ROWS = 15
"""The most rows that a printed table shows."""


class Grid(NamedTuple):
    """A table of text, headings first. The first `labels` columns align left."""

    rows: list[list[str]]
    labels: int = 1


Block: TypeAlias = list[str | Grid]
"""Sentences and tables that stand together."""


def _shown(text: str) -> str:
    """A name's control characters, spelt out so that no terminal obeys them."""
    return "".join(own if own.isprintable() else repr(own)[1:-1] for own in text)


def _lines(item: str | Grid) -> list[str]:
    if isinstance(item, str):
        return textwrap.wrap(_shown(item), _WIDTH, break_on_hyphens=False)
    rows = [[_shown(cell) for cell in row] for row in item.rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pads = [str.ljust if j < item.labels else str.rjust for j in range(len(widths))]
    return [
        "  " + "  ".join(pads[j](cell, widths[j]) for j, cell in enumerate(row)).rstrip()
        for row in rows
    ]


def _markup(item: str | Grid) -> str:
    if isinstance(item, str):
        return f"<p>{html.escape(item)}</p>"
    rows = [
        "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row)
        for tag, row in zip(["th"] + ["td"] * len(item.rows), item.rows, strict=False)
    ]
    return f'<div style="{_TABLE}"><table><tr>{"</tr><tr>".join(rows)}</tr></table></div>'


class Printable:
    """A result that shows itself as text, and as tables in a notebook."""

    def blocks(self) -> list[Block]:
        raise NotImplementedError

    def text(self) -> str:
        blocks = ([line for item in block for line in _lines(item)] for block in self.blocks())
        return "\n\n".join("\n".join(lines) for lines in blocks if lines)

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        body = "".join(_markup(item) for block in self.blocks() for item in block)
        # The classes keep a notebook from reading a name between dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


class Tabular(Printable):
    """A result that also answers as its main `table` does: `result["column"]`, `result.head()`."""

    # Frame libraries disagree on what a loop over a table gives, so the caller must say `table`.
    __iter__ = None

    @property
    def table(self) -> Any:
        raise NotImplementedError

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, key: Any) -> Any:
        return self.table[key]

    if not TYPE_CHECKING:  # Or no misspelt attribute would be caught.

        def __getattr__(self, name: str) -> Any:
            if name[0] != "_" and name != "table" and hasattr(table := self.table, name):
                return getattr(table, name)
            raise AttributeError(f"Neither {type(self).__name__} nor its table has {name!r}.")


def capped(head: list[str], rows: Sequence[list[str]], labels: int = 1) -> Grid:
    more = [[f"({len(rows) - _ROWS:,} more)"] + [""] * (len(head) - 1)] * (len(rows) > _ROWS)
    return Grid([head, *rows[:_ROWS], *more], labels)


def short_names(labels: Sequence[Any]) -> dict[Any, str]:
    """Long names by their first words, where those tell them apart."""
    texts = [str(label) for label in labels]
    if max(map(len, texts), default=0) > 16:
        for count in (1, 2, 3):
            cut = [" ".join(text.split()[:count]) for text in texts]
            if len(set(cut)) == len(cut):
                return dict(zip(labels, cut, strict=True))
    return dict(zip(labels, texts, strict=True))


def number(value: float | None, form: str = ".4g") -> str:
    if value is None or value != value:
        return "-"
    return f"{value:.0f}" if form[-1] == "g" and 1000 <= abs(value) < 1e9 else format(value, form)


def percent(value: float | None) -> str:
    # Rounding must not turn a few mistakes into none.
    return ">99.9%" if value is not None and 0.9995 <= value < 1 - 1e-12 else number(value, ".1%")


def lead(share: float) -> str:
    """How often a group ranks first, rounded down so that it never seems to pass a mark."""
    return number(np.floor(100 * share + 1e-9) / 100, ".0%")


def amount(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 or value == round(value) else f"{value:.3g}"


def interval(result: Evaluation) -> str:
    return " to ".join(map(percent, result.accuracy_interval))


def right(result: Evaluation) -> str:
    total = result.scores.total
    weighted = " by weight" if len(result.batch.weights) else ""
    return f"{amount(round(result.accuracy * total, 6))} of {amount(total)}{weighted}"


def unscored(result: Evaluation) -> str:
    """A sentence to follow another, if some rows are counted apart."""
    apart = [f"{n:,} row{'s' * (n > 1)} {reason}" for reason, n in result.unscored.items()]
    return f" Counted as neither right nor wrong: {'; '.join(apart)}." if apart else ""


def evaluation(result: Evaluation) -> list[Block]:
    opening = f"Held out by {result.method}."
    if result.sample_of is not None:
        opening += (
            f" The model learnt from all {amount(result.sample_of)} rows; these results are from "
            f"a sample of {len(result.scores.codes):,}, weighted to stand for them."
        )
    opening += unscored(result)
    body = _by_group(result, opening) if result.parts else _whole(result, opening)
    return [*body, _suspects(result)]


def _whole(result: Evaluation, opening: str) -> list[Block]:
    scores, short = result.scores, short_names(result.classes)
    headline: Block = [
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
    table: Block = [*["Calls, by true class:"] * calls, capped(head, rows)]
    return [_chosen(result.selection), headline, table, [Grid(coverage)]]


def _chosen(selection: Selection | None) -> Block:
    if selection is None:
        return []
    words = f"{selection.stability:.0%} of half-samples of the rows choose the same"
    if selection.stability < 0.5:
        words = f"The choice is not stable: only {words}"
    if rival := selection.rival:
        words += f"; {rival[1]:.0%} choose {', '.join(rival[0])}"
    chosen = f"Chose {', '.join(selection.features)}"
    return [f"{chosen}, from {selection.ranking.method}.", f"{words}."]


def _by_group(result: Evaluation, opening: str) -> list[Block]:
    by, short = str(result.by), short_names(list(result.parts))

    def row(name: str, own: Evaluation) -> list[str]:
        shares = percent(own.accuracy), interval(own), percent(own.baseline)
        return [name, right(own), *shares, f"{own.log_loss:.3f}", number(own.auc, ".3f")]

    head = [by, "right", "accuracy", "95% interval", "baseline", "log loss", "AUC"]
    table = capped(head, [row(short[name], own) for name, own in result.parts.items()])
    table.rows.append(row("(all)", result))
    blocks: list[Block] = [[opening, table]]
    chosen = {short[name]: own.selection for name, own in result.parts.items() if own.selection}
    if chosen:
        rows = [
            [name, ", ".join(own.features), f"{own.stability:.0%}"] for name, own in chosen.items()
        ]
        methods = " or ".join(dict.fromkeys(own.ranking.method for own in chosen.values()))
        table = capped([by, "columns", "same in half-samples"], rows, 2)
        blocks.append([f"Chosen from {methods}:", table])
    return blocks + (separation(result.separation) if result.separation else [])


def _suspects(result: Evaluation) -> Block:
    count = len(result.flagged)
    if not count:
        return []
    block: Block = [f"{count:,} suspect {'record' if count == 1 else 'records'}:"]
    if count > 5:
        block = [
            f"{count:,} suspect records. These are the farthest 5; --json or `suspects` has all:"
        ]
    short = short_names(result.classes) | short_names(list(result.parts))
    rows = [["line" if result.lines is not None else "row", "class", "column", "value", "expected"]]
    for group, own in result.flagged[:5]:
        place = own.row if result.lines is None else result.lines[own.row]
        label = short[own.label] if group is None else f"{short[group]} {short[own.label]}"
        cell = [own.column, number(own.value, ".6g"), number(own.expected, ".3g")]
        if own.fits is not None:
            cell = [result.target or "(label)", short[own.label], short[own.fits]]
        rows.append([str(place), label, *cell])
    return [*block, Grid(rows, 3)]


def separation(result: Separation) -> list[Block]:
    distances = result.distances
    groups = list(dict.fromkeys(own.group for own in distances))
    labels = list(dict.fromkeys(label for own in distances for label in (own.first, own.second)))
    short = short_names(labels) | short_names(groups)
    one_pair, ranked = len(labels) == 2, bool(result.rankings)
    names = [result.by or ""] * bool(result.by) + ["classes"] * (not one_pair or not result.by)
    rows = [
        [
            *[short[own.group]] * bool(result.by),
            *[f"{short[own.first]}, {short[own.second]}"] * (not one_pair or not result.by),
            number(own.distance, ".2f"),
            f"{own.low:.2f} to {own.high:.2f}" if own.low == own.low else "too few rows",
            *[lead(own.ranks_first)] * ranked,
        ]
        for own in distances
    ]
    head = [*names, "distance", "95% interval", *["ranks first"] * ranked]
    block: Block = [
        "How far apart the classes are (Mahalanobis distance, corrected for bias):",
        capped(head, rows, len(names)),
        *result.verdicts(short)[:3],
    ]
    return [block, _differences(result, groups[:3], short)] if one_pair else [block]


def _differences(result: Separation, groups: list[Any], short: dict[Any, str]) -> Block:
    cells: dict[str, dict[Any, str]] = {}
    largest: dict[str, float] = {}
    for own in result.differences:
        means = f"{number(own.mean_first, '.3g')}, {number(own.mean_second, '.3g')}"
        change = f"{number(own.percent, '+.1f'):>5}% {number(own.effect_size, '+.2f')}"
        cells.setdefault(own.measurement, {})[own.group] = f"{means} {change}"
        size = float(np.nan_to_num(abs(own.effect_size)))
        largest[own.measurement] = max(size, largest.get(own.measurement, 0.0))
    order = list(cells) if len(cells) <= _ROWS else sorted(cells, key=lambda own: -largest[own])
    rows = [[name, *(cells[name][group] for group in groups)] for name in order]
    first, second = short[result.distances[0].first], short[result.distances[0].second]
    return [
        f"Means of {first} and {second}, percent difference, and effect size:",
        capped(["measurement", *(short[group] if result.by else "" for group in groups)], rows),
    ]
