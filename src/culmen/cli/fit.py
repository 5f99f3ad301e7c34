"""`culmen fit`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
import polars as pl
from msgspec.structs import replace

from culmen.cli import arguments, console
from culmen.cli.account import Account
from culmen.errors import CellError, DataError
from culmen.families.recipe import Kind, Recipe
from culmen.files.chunk import Options
from culmen.files.source import Source
from culmen.files.training import PLACE, UNIT, Choices, Training
from culmen.files.writers import check_outputs, refuse_table_names
from culmen.model import file
from culmen.model.grouped import Grouped
from culmen.model.model import Model
from culmen.model.recipe import make_recipe
from culmen.model.training import training_batch
from culmen.study.result import Evaluation
from culmen.study.run import study
from culmen.tables.schema import Label

_NOTES = 12
"""The most notes about the model that the terminal gets."""


class Settings(NamedTuple):
    kind: str
    priors: str | None
    estimate: str
    select: int | None
    scheduler: str | None


class Outputs(NamedTuple):
    model: Path | None
    report: Path | None
    as_json: bool
    command: Sequence[str]


def run(
    tables: Sequence[str], options: Options, choices: Choices, settings: Settings, out: Outputs
) -> None:
    with Source(tables, options, choices.names) as source:
        check_outputs([out.model, out.report], source.paths)
        refuse_table_names([out.model, out.report])
        with console.progress(not source.small) as source.progress:
            table = Training(source, choices)
            priors = arguments.priors(settings.priors, table.seen, source.small)
            recipe = make_recipe(
                cast(Kind, settings.kind), priors=priors, estimate=settings.estimate
            )
            if source.small and settings.scheduler is None:
                result, rows, counts = _in_memory(table, recipe, settings.select)
            else:
                result, rows, counts = _in_parts(table, recipe, settings)
        result.lines, files = table.locate(np.asarray(result.lines))
        account = Account(table, result, rows, counts, files)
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


@contextmanager
def _naming(table: Training, places: pl.Series | None = None) -> Iterator[None]:
    """Restate a bad cell's row, which indexes `places` or else is a place itself."""
    try:
        yield
    except CellError as error:
        place = table.place(error.row if places is None else places[error.row])
        column = error.column if error.column in table.source.names else table.weights
        raise DataError(f"{place}, column {column or table.groups!r}: {error.problem}") from None


def _study(
    table: Training,
    frame: pl.DataFrame,
    recipe: Recipe,
    select: int | None,
    weights: np.ndarray | None = None,
    model: Model | Grouped | None = None,
) -> Evaluation:
    own = frame[table.weights] if weights is None and table.weights else weights
    columns = [frame[name] for name in (table.by, *table.features) if name]
    with _naming(table, frame[PLACE]):
        return study(
            training_batch(pl.DataFrame(columns), frame[table.target], own),
            recipe,
            by=table.by,
            groups=frame[UNIT] if table.groups else False if table.independent else None,
            subjects=frame[UNIT] if table.subjects else None,
            select=select,
            lines=frame[PLACE].to_numpy(),
            target=table.target,
            model=model,
        )


def _whole(table: Training) -> pl.DataFrame:
    frame = pl.concat(table)
    table.finish()
    return frame


def _in_memory(
    table: Training, recipe: Recipe, select: int | None
) -> tuple[Evaluation, int, Counter[Label]]:
    frame = _whole(table)
    result = _study(table, frame, recipe, select)
    counts = np.bincount(result.batch.codes[result.used], minlength=len(result.classes)).tolist()
    return result, frame.height, Counter(dict(zip(result.classes, counts, strict=True)))


def _in_parts(
    table: Training, recipe: Recipe, settings: Settings
) -> tuple[Evaluation, int, Counter[Label]]:
    from culmen.fitting.fit import Fitted, fit_parts
    from culmen.fitting.parts import Roles

    def fit(
        parts: Iterable[pl.DataFrame], features: list[str], by: str | None, own: Recipe
    ) -> Fitted:
        subjects = UNIT if table.groups or table.subjects else None
        roles = Roles(table.target, features, table.weights, by, PLACE, subjects=subjects)
        with _naming(table):
            return fit_parts(parts, roles, own, scheduler=settings.scheduler)

    fitted = fit(table, table.features, table.by, recipe)
    table.finish()
    if fitted.whole:
        rows = _whole(table) if table.source.small else fitted.sample
        result = _study(table, rows, recipe, settings.select)
    else:
        sample = fitted.sample
        result = _study(table, sample, recipe, settings.select, fitted.sample_weights, fitted.model)
    if settings.select is None:
        result.fitted = fitted.model
    elif not fitted.whole:
        # The sample chose the columns; the model of those columns learns from every row.
        for name, part in (result.parts or {"": result}).items():
            parts = _Group(table, name) if table.by else table
            part.fitted = fit(parts, list(part.features), None, part.fitted.recipe).model
        if isinstance(result.fitted, Grouped):
            models = tuple(result.parts[name].fitted for name in result.fitted.groups)
            result.fitted = replace(result.fitted, models=models)
    groups = result.fitted.groups if isinstance(result.fitted, Grouped) else [None]
    return result, fitted.rows, sum((Counter(fitted.counts[key]) for key in groups), Counter())


class _Group:
    """The rows of one value of `--by`."""

    def __init__(self, table: Training, name: str) -> None:
        self.table, self.name = table, name

    def __iter__(self) -> Iterator[pl.DataFrame]:
        by = str(self.table.by)
        return (frame.filter(frame[by].cast(pl.String) == self.name) for frame in self.table)
