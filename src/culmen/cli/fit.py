"""`culmen fit`."""

from collections.abc import Sequence
from typing import NamedTuple, cast

from culmen.cli import arguments, console
from culmen.cli.account import Account
from culmen.cli.outputs import Outputs, deliver
from culmen.errors import DataError, listing
from culmen.families.recipe import Kind
from culmen.files.chunk import Options
from culmen.files.source import Files
from culmen.files.training import Choices, Training
from culmen.fitting.cluster import connect
from culmen.fitting.sources import Layout, Stream
from culmen.model.decide import cost_matrix
from culmen.model.recipe import make_recipe
from culmen.study.run import study


class Settings(NamedTuple):
    kind: str
    priors: str | None
    estimate: str
    select: int | None
    scheduler: str | None
    borrow: bool | None
    costs: str | None


def run(
    tables: Sequence[str], options: Options, choices: Choices, settings: Settings, out: Outputs
) -> None:
    with Files(tables, options, choices.names) as source:
        out.check(source.paths)
        with console.progress(not source.small) as source.progress:
            table = Training(source, choices)
            if table.texts and settings.kind not in ("auto", "naive"):
                raise DataError(
                    f"The {settings.kind} model cannot read the text in {listing(table.texts)}. "
                    "Use --model auto or naive."
                )
            priors = arguments.priors(settings.priors, table.seen, source.small)
            recipe = make_recipe(
                cast(Kind, settings.kind), priors=priors, estimate=settings.estimate
            )
            if source.small:  # A slip should not cost a whole fit.
                cost_matrix(arguments.costs(settings.costs, table.seen) or {}, table.seen)
            console.stage("Fitting, and testing on held-out rows")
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
        result = result.with_costs(arguments.costs(settings.costs, result.fitted.classes))
        deliver(Account(table, result), out, tables)
