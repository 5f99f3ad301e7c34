"""`culmen score`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from culmen.cli import arguments, console
from culmen.cli.account import Account
from culmen.cli.measurements import Measurements
from culmen.cli.outputs import Outputs, deliver
from culmen.errors import DataError
from culmen.files.chunk import Options
from culmen.files.source import Files
from culmen.files.training import Choices, Training
from culmen.fitting.sources import Layout, Stream
from culmen.model import file
from culmen.study.new_rows import score
from culmen.study.result import Study
from culmen.tables.batch import Batch
from culmen.tables.convert import Mismatches
from culmen.tables.schema import find
from culmen.text.document import Section


class _Rows:
    """Labels as a fit reads them, beside values as `predict` reads them."""

    def __init__(self, table: Training, measurements: Measurements) -> None:
        self._table, self._measurements, self.noted = table, measurements, Mismatches()

    def __iter__(self) -> Iterator[Batch]:
        found = self._measurements
        return self._table.batches(
            sorted(found.numbers), lambda chunk: (found.schema, found.values(chunk, self.noted))
        )


class _Scored(Account):
    """The model has chosen the columns, so there is little to tell."""

    def __init__(self, table: Training, result: Study) -> None:
        super().__init__(table, result)
        self.left_out = {}

    def sections(self) -> list[Section]:
        return [[self.opening()]]

    def hints(self) -> list[str]:
        return []


def run(
    path: Path,
    tables: Sequence[str],
    options: Options,
    choices: Choices,
    priors: str | None,
    costs: str | None,
    out: Outputs,
) -> None:
    model = file.load(path)
    if priors is not None:
        model = model.with_priors(arguments.priors(priors, model.classes))
    prices = arguments.costs(costs, model.classes)
    with Files(tables, options, [*choices.names, *model.schema.names]) as source:
        out.check([path, *source.paths])
        measurements = Measurements(model, source)
        columns = list(measurements.columns.values())
        if (target := source.names[find(choices.target, source.names)]) in columns:
            raise DataError(f"The model reads {target!r}, so that cannot be the target.")
        with console.progress(not source.small) as source.progress:
            texts = [
                measurements.columns[k] for k in model.schema.texts if k in measurements.columns
            ]
            asked = choices._replace(
                features=columns, categorical=[target], literal=columns, text=texts
            )
            table = Training(source, asked)
            rows = _Rows(table, measurements)
            with table.origins.naming():
                stream = Stream(rows, Layout(model.schema), small=source.small)
                result = score(stream, model, table.grouping, table.target).with_costs(prices)
        result = replace(result, column_notes=[*rows.noted.messages(), *result.column_notes])
        deliver(_Scored(table, result), out, [path, *tables])
