"""`culmen fit`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, cast

from culmen.cli import arguments, console
from culmen.cli.account import Account
from culmen.families.recipe import Kind
from culmen.files.chunk import Options
from culmen.files.source import Files
from culmen.files.training import Choices, Training
from culmen.files.writers import check_outputs, refuse_table_names
from culmen.fitting.cluster import connect
from culmen.fitting.sources import Layout, Stream
from culmen.model import file
from culmen.model.recipe import make_recipe
from culmen.study.run import study

_NOTES = 12
"""The most notes about the model that the terminal gets."""


class Settings(NamedTuple):
    kind: str
    priors: str | None
    estimate: str
    select: int | None
    scheduler: str | None
    borrow: bool | None


class Outputs(NamedTuple):
    model: Path | None
    report: Path | None
    as_json: bool
    command: Sequence[str]


def run(
    tables: Sequence[str], options: Options, choices: Choices, settings: Settings, out: Outputs
) -> None:
    with Files(tables, options, choices.names) as source:
        check_outputs([out.model, out.report], source.paths)
        refuse_table_names([out.model, out.report])
        with console.progress(not source.small) as source.progress:
            table = Training(source, choices)
            priors = arguments.priors(settings.priors, table.seen, source.small)
            recipe = make_recipe(
                cast(Kind, settings.kind), priors=priors, estimate=settings.estimate
            )
            with connect(settings.scheduler) as client, table.origins.naming():
                rows = Stream(table, Layout(table.schema, table.by), None, client, source.small)
                result = study(
                    rows,
                    recipe,
                    groups=table.grouping,
                    select=settings.select,
                    target=table.target,
                    borrow=settings.borrow,
                )
        lines, files = table.origins.locate(result.batch.origins)
        result = replace(result, lines=lines, files=files)
        account = Account(table, result)
        found = account.to_dict() if out.as_json else None
        text = "" if found else f"{account.text()}\n\n{result.text()}{account.suspect_files()}"
        console.note([*source.notes, *result.notes[:_NOTES], *account.hints()])
        if more := len(result.notes[_NOTES:]):
            console.note([f"--json and --report give {more:,} more."])
        # Files come first, since whoever reads the text may hang up.
        if out.model is not None:
            file.save(result.fitted, out.model)
        if out.report is not None:
            account.write_report(out.report, out.command, [*tables, out.model, out.report])
    if found:
        console.show_json(found | {"notes": [*source.notes, *result.notes]})
    else:
        console.show(text)
    if written := [str(path) for path in (out.model, out.report) if path]:
        console.tell(f"Wrote {' and '.join(written)}.")
