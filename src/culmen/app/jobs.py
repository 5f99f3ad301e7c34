"""What the worker does. The engine is imported there alone, so that the server starts at once."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain
from typing import NamedTuple, TypeAlias

from culmen.app.worker import Progress
from culmen.errors import DataError
from culmen.text.document import Section, Table
from culmen.text.words import number

Tell: TypeAlias = Callable[[Progress], None]

_SHOWN_ROWS, _SHOWN_COLUMNS = 50, 200


class Done(NamedTuple):
    """What a command came to."""

    error: str
    notes: list[str]
    last_line: str
    sections: list[Section]


Perform: TypeAlias = Callable[[Sequence[str], Tell], Done]


class Answer(NamedTuple):
    """What a page shows of some commands."""

    notes: list[str]
    last_line: str
    markup: str


def commands(tell: Tell, perform: Perform, lines: Sequence[Sequence[str]]) -> Answer:
    """Run each in turn. The last one's result is shown."""
    from culmen.report.page import fragment

    for line in lines:
        tell(Progress("Reading"))
        if (done := perform(line, tell)).error:
            raise DataError(done.error)
    return Answer(done.notes, done.last_line, fragment(chain(*done.sections)))


def zipped(tell: Tell, folder: str) -> None:
    shutil.make_archive(folder, "zip", ".", folder)
    shutil.rmtree(folder)


def first_calls(tell: Tell, path: str) -> str:
    """The calls, and then the first columns that came with them."""
    import polars as pl

    from culmen.report.page import fragment

    table = pl.scan_csv(path, infer_schema=False)
    count, head = table.select(pl.len()).collect().item(), table.head(_SHOWN_ROWS).collect()
    at = head.columns.index("decision")
    names = [*head.columns[: min(at, 3)], *head.columns[at:][:_SHOWN_COLUMNS]]
    numeric = [
        name in ("probability", "low", "high", "typicality") or name[:2] == "p_" for name in names
    ]
    numeric[: min(at, 3)] = [False] * min(at, 3)
    rows = [
        [
            number(float(cell), ".3f") if cell and is_number else cell or ""
            for cell, is_number in zip(row, numeric, strict=True)
        ]
        for row in head.select(names).rows()
    ]
    aligned = "".join("r" if is_number else "l" for is_number in numeric)
    return fragment([Table(names, aligned, rows, count, rest="The downloads have them all.")])


class Field(NamedTuple):
    """A column that a model reads."""

    name: str
    levels: Sequence[str]
    hint: str


class ModelFacts(NamedTuple):
    kind: str
    classes: list[str]
    fields: list[Field]


def model_facts(tell: Tell, path: str) -> ModelFacts:
    from culmen.model import file

    model = file.load(path)
    schema, members = model.schema, model.members.values()
    read = {m.schema.names[j] for m in members for j in m.used.tolist()}
    read.update(getattr(model, "by_columns", ()))
    fields = []
    for name in [name for name in schema.names if name in read][:_SHOWN_COLUMNS]:
        ends = list(chain(*(m.ranges.get(name, ()) for m in members)))
        hint = f"{number(min(ends))} to {number(max(ends))}" if ends else ""
        fields.append(Field(name, schema.levels.get(name, ())[:1000], hint))
    return ModelFacts(model.recipe.kind, list(map(str, model.classes)), fields)


def sheets(tell: Tell, path: str) -> list[str]:
    """None, unless it is a workbook that can be read."""
    import fastexcel

    with suppress(fastexcel.FastExcelError):
        return list(fastexcel.read_excel(path).sheet_names)
    return []
