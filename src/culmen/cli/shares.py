"""`culmen shares`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from culmen.cli import console
from culmen.cli.measurements import Measurements
from culmen.files.chunk import Options, Origins
from culmen.files.source import Files
from culmen.fitting.cluster import connect
from culmen.fitting.sources import Layout, Stream
from culmen.model import file
from culmen.model.grouped import Fitted
from culmen.shares.passes import estimate_shares
from culmen.shares.result import Shares
from culmen.tables.batch import Batch, of_one_class
from culmen.tables.convert import Mismatches


def run(
    path: Path,
    tables: Sequence[str],
    options: Options,
    level: float,
    scheduler: str | None,
    as_json: bool,
    unlabelled: str | None,
) -> None:
    model = file.load(path)
    with Files(tables, options, model.schema.names) as source:
        found, noted = shares_in(model, Measurements(model, source, unlabelled), level, scheduler)
    console.note(notes := [*source.notes, *noted.messages()])
    if as_json:
        console.show_json(found.to_dict() | {"notes": notes})
    else:
        console.present(found)


class _Batches:
    """The rows of the files, as often as they are asked for."""

    def __init__(self, measurements: Measurements) -> None:
        self._measurements, self.origins, self.noted = measurements, Origins(), Mismatches()

    def __iter__(self) -> Iterator[Batch]:
        measurements, self.noted = self._measurements, Mismatches()
        for chunk in measurements.chunks(sorted(measurements.numbers)):
            values = measurements.values(chunk, self.noted)
            yield of_one_class(measurements.schema, values, self.origins.of(chunk))


def shares_in(
    model: Fitted, measurements: Measurements, level: float, scheduler: str | None
) -> tuple[Shares, Mismatches]:
    source, batches = measurements.source, _Batches(measurements)
    with (
        console.progress(not source.small) as source.progress,
        connect(scheduler) as client,
        batches.origins.naming(),
    ):
        rows = Stream(batches, Layout(model.schema), None, client, source.small)
        return estimate_shares(model, rows, level), batches.noted
