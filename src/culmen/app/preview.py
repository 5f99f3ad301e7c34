"""What `culmen fit` would take each column for, without the fit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from culmen.app.jobs import Tell
from culmen.app.worker import Progress
from culmen.errors import DataError
from culmen.text.words import series

if TYPE_CHECKING:
    import polars as pl

    from culmen.files.training import Training

MOST_COLUMNS = 300
_ROWS, _MOST_CLASSES = 2_000, 40
_TARGETS = ("species", "class", "label", "target", "sex")
"""Words that a target's name is likely to hold, the likeliest first."""


class Column(NamedTuple):
    name: str
    cells: str
    taken_for: str = ""
    why_not: str = ""
    has_classes: bool = False
    """Whether it has few enough values to be a target, or to name groups."""


class Preview(NamedTuple):
    columns: Sequence[Column] = ()
    target: str = ""
    notes: Sequence[str] = ()
    error: str = ""
    all_labelled: bool = False


def preview(tell: Tell, table: str, options: Mapping[str, Sequence[str]]) -> Preview:
    """`options` are those of the command, each with its values. A target is guessed if need be."""
    from culmen.files.chunk import Options
    from culmen.files.features import survey
    from culmen.files.source import Files
    from culmen.files.training import Choices, Training

    def one(name: str) -> str | None:
        return next(iter(options.get(name, ())), None)

    tell(Progress("Reading the table"))
    reading = Options.of(one("sheet"), one("encoding"), options.get("missing", ()), one("decimal"))
    listed = [name for name, usual in Choices._field_defaults.items() if usual == ()]
    lists = {name: options.get(name, ()) for name in listed}
    choices = Choices(one("target") or "", weights=one("weights"), groups=one("groups"), **lists)
    try:
        with Files([table], reading, choices.names) as source:
            head = source.head(_ROWS)
            cells = (survey(head, name).head(_ROWS) for name in source.names[:MOST_COLUMNS])
            columns = [_column(column.drop_nulls()) for column in cells]
            target = choices.target if choices.target in source.names else _guess(columns)
            try:
                found = Training(source, choices._replace(target=target))
                for _ in found if source.small else ():  # Any bad cell is named now.
                    pass
            except DataError as error:
                return Preview(columns, target, list(source.notes), str(error))
            columns = [_judged(one, found) for one in columns]
            return Preview(
                columns, target, list(source.notes), "", source.small and not found.unlabelled
            )
    except DataError as error:
        return Preview(error=str(error))


def _column(cells: pl.Series) -> Column:
    values = cells.unique(maintain_order=True)
    shown = [text if len(text) <= 24 else f"{text[:23]}…" for text in map(str, values[:4])]
    few = 2 <= len(values) <= min(_MOST_CLASSES, len(cells) / 2)
    return Column(cells.name, ", ".join(shown[:3]) + (", …" if shown[3:] else ""), has_classes=few)


def _guess(columns: Sequence[Column]) -> str:
    names = [column.name for column in columns if column.has_classes] or [columns[-1].name]
    likely = (name for word in _TARGETS for name in names if word in name.casefold())
    return next(likely, names[-1])


def _judged(column: Column, found: Training) -> Column:
    roles: dict[str, Sequence[str | None]] = {
        "the classes": [found.target],
        "a measurement": found.numbers,
        "a category": found.categories,
        "words": found.texts,
        "weights": [found.weights],
        "subjects, held out whole": [found.groups, found.subjects],
        "groups": found.by_columns,
    }
    taken = series([role for role, names in roles.items() if column.name in names])
    return column._replace(taken_for=taken, why_not=found.left_out.get(column.name, ""))
