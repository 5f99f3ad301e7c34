"""The commands and their options. Each imports its work only when it runs, so help is quick."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from culmen.cli.console import guarded
from culmen.version import __version__

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

Shape = StrEnum("Shape", "auto naive linear quadratic")
Estimate = StrEnum("Estimate", "unbiased mle predictive")
Decimal = StrEnum("Decimal", "point comma")
Form = StrEnum("Form", "equation sql onnx")
Dialect = StrEnum("Dialect", "sqlite duckdb postgres")

Tables = Annotated[
    list[str],
    Argument(
        metavar="TABLE",
        help="CSV, gzip, Excel, Parquet, SPSS or Stata files, folders, or - for stdin.",
    ),
]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model file, as fit -o writes.")]
Sheet = Annotated[str | None, Option(metavar="NAME", help="The workbook's sheet.")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="Of text that is not UTF-8.")]
Missing = Annotated[
    list[str] | None, Option(metavar="TEXTS", help="More ways of writing a gap, such as -999,nd.")
]
Mark = Annotated[Decimal | None, Option(help="The decimal mark, if 1.234 leaves it in doubt.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Work on this Dask cluster.")]
Priors = Annotated[
    str | None,
    Option(metavar="WEIGHTS", help="frequency, uniform, or weights: MALE=1,FEMALE=3 or 1,3."),
]
Costs = Annotated[
    str | None, Option("--costs", metavar="COSTS", help="TRUTH:CALL=COST,... or rows: '0,1;5,0'.")
]
Target = Annotated[str, Option(metavar="COLUMN", help="The column that holds the classes.")]
Weights = Annotated[
    str | None, Option(metavar="COLUMN", help="How many cases each row stands for.")
]
Groups = Annotated[
    str | None, Option(metavar="COLUMN", help="Rows that share a value are one subject; or none.")
]
Classes = Annotated[list[str] | None, Option(metavar="LABELS", help="Use only these classes.")]
Report = Annotated[Path | None, Option(metavar="FILE", help="Write an HTML report.")]
Figures = Annotated[
    Path | None, Option(metavar="FOLDER", help="Write pictures as SVG and PDF, tables as CSV.")
]
Unlabelled = Annotated[
    str | None, Option(metavar="COLUMN", help="Take only the rows that have no class in this.")
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]


def _version(asked: bool) -> None:
    if asked:
        print(f"culmen {__version__}")
        raise typer.Exit


@app.callback()
def culmen(
    version: Annotated[
        bool, Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """A Bayesian classifier for tables of measurements: which class, how sure, and why."""


@app.command()
def fit(
    context: typer.Context,
    tables: Tables,
    target: Target,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Save the model, as JSON.")
    ] = None,
    report: Report = None,
    figures: Figures = None,
    model: Annotated[Shape, Option(help="auto chooses its own shape.")] = Shape.auto,
    features: Annotated[
        list[str] | None, Option(metavar="COLUMNS", help="Use only these: 'Culmen*,Body*'.")
    ] = None,
    exclude: Annotated[list[str] | None, Option(metavar="COLUMNS", help="Leave these out.")] = None,
    categorical: Annotated[
        list[str] | None, Option(metavar="COLUMNS", help="Their numbers are codes for categories.")
    ] = None,
    text: Annotated[
        list[str] | None, Option(metavar="COLUMNS", help="Learn from the words in these.")
    ] = None,
    classes: Classes = None,
    priors: Priors = None,
    costs: Costs = None,
    estimate: Annotated[
        Estimate | None, Option(help="How a fixed model estimates spread.  [default: unbiased]")
    ] = None,
    weights: Weights = None,
    by: Annotated[
        list[str] | None, Option(metavar="COLUMNS", help="Fit and compare a model for each value.")
    ] = None,
    borrow: Annotated[
        bool | None,
        Option(
            help="Let the groups of --by share a rule.  [default: auto chooses, others do not]",
            show_default=False,
        ),
    ] = None,
    groups: Groups = None,
    select: Annotated[
        int | None, Option(metavar="N", min=1, help="Keep the best N features.")
    ] = None,
    literal: Annotated[
        list[str] | None, Option(metavar="COLUMNS", help="Their 0 or 999 is no code for a gap.")
    ] = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    missing: Missing = None,
    decimal: Mark = None,
    scheduler: Scheduler = None,
    json: Json = False,
) -> None:
    """Learn from labelled rows, and test on held-out ones."""
    if estimate and model == Shape.auto:
        raise typer.BadParameter(
            "it needs --model naive, linear or quadratic.", None, None, "--estimate"
        )
    if borrow and not by:
        raise typer.BadParameter("it needs --by, which names the groups.", None, None, "--borrow")
    with guarded():
        from culmen.cli import arguments, fit
        from culmen.cli.outputs import Outputs
        from culmen.files.training import Choices

        lists = features or (), exclude or (), categorical or (), classes or ()
        fit.run(
            tables,
            arguments.reading(sheet, encoding, missing, decimal),
            Choices(target, *lists, weights, by or (), groups, literal or (), text or ()),
            fit.Settings(
                model.value, priors, str(estimate or "unbiased"), select, scheduler, borrow, costs
            ),
            Outputs(output, report, figures, json, context.obj),
        )


@app.command()
def score(
    context: typer.Context,
    model: ModelFile,
    tables: Tables,
    target: Target,
    report: Report = None,
    figures: Figures = None,
    classes: Classes = None,
    priors: Priors = None,
    costs: Costs = None,
    weights: Weights = None,
    groups: Groups = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    missing: Missing = None,
    decimal: Mark = None,
    json: Json = False,
) -> None:
    """Test a saved model on new labelled rows."""
    with guarded():
        from culmen.cli import arguments, score
        from culmen.cli.outputs import Outputs
        from culmen.files.training import Choices

        score.run(
            model,
            tables,
            arguments.reading(sheet, encoding, missing, decimal),
            Choices(target, classes=classes or (), weights=weights, groups=groups),
            priors,
            costs,
            Outputs(None, report, figures, json, context.obj),
        )


@app.command()
def predict(
    model: ModelFile,
    tables: Tables,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="A .csv, .parquet or .xlsx file."),
    ] = None,
    certainty: Annotated[
        float,
        Option(metavar="P", min=0, max=1, help="Call a row only at this probability or more."),
    ] = 0.0,
    interval: Annotated[
        float | None,
        Option(metavar="LEVEL", min=0.5, max=0.999, help="Add a credible interval, such as 0.95."),
    ] = None,
    priors: Annotated[
        str | None,
        Option(metavar="WEIGHTS", help="As for fit; or estimate, for this table's own shares."),
    ] = None,
    costs: Costs = None,
    reasons: Annotated[
        int,
        Option(
            metavar="N",
            min=0,
            max=100,
            help="Add each row's N strongest reasons.",
            show_default=False,
        ),
    ] = 0,
    unlabelled: Unlabelled = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMNS", help="Copy only these input columns.")
    ] = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    missing: Missing = None,
    decimal: Mark = None,
    scheduler: Scheduler = None,
) -> None:
    """Write every row with its class and probabilities."""
    with guarded():
        from culmen.cli import arguments, predict

        predict.run(
            model,
            tables,
            arguments.reading(sheet, encoding, missing, decimal),
            predict.Settings(
                certainty, interval, priors, costs, keep, scheduler, reasons, unlabelled
            ),
            output,
        )


@app.command()
def shares(
    model: ModelFile,
    tables: Tables,
    interval: Annotated[
        float, Option(metavar="LEVEL", min=0.5, max=0.999, help="Of the intervals.")
    ] = 0.95,
    unlabelled: Unlabelled = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    missing: Missing = None,
    decimal: Mark = None,
    scheduler: Scheduler = None,
    json: Json = False,
) -> None:
    """Estimate what share of a table's rows is each class."""
    with guarded():
        from culmen.cli import arguments, shares

        options = arguments.reading(sheet, encoding, missing, decimal)
        shares.run(model, tables, options, interval, scheduler, json, unlabelled)


@app.command()
def explain(
    model: ModelFile,
    measurements: Annotated[
        list[str], Argument(metavar="NAME=VALUE", help="The start of a name is enough.")
    ],
    priors: Priors = None,
    json: Json = False,
) -> None:
    """Show Bayes' rule at work, one measurement at a time."""
    with guarded():
        from culmen.cli import explain

        explain.run(model, measurements, priors, json)


@app.command()
def export(
    model: ModelFile,
    to: Annotated[Form, Option(help="A linear model's field rule, a query, or a graph.")],
    dialect: Annotated[Dialect, Option(help="Of the query.")] = Dialect.sqlite,
    table: Annotated[
        str, Option(metavar="NAME", help="The table that the query scores.")
    ] = "measurements",
    certainty: Annotated[
        float | None,
        Option(
            metavar="P",
            min=0,
            max=1,
            help="For the equation's cut-offs (0.95), or the query's calls.",
        ),
    ] = None,
    costs: Costs = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Write to this file.")
    ] = None,
) -> None:
    """Turn a model into an equation, SQL or ONNX."""
    if to == Form.onnx and output is None:
        raise typer.BadParameter("ONNX is no text, so name a file for it.", None, None, "--output")
    if (costs and to != Form.sql) or (certainty is not None and to == Form.onnx):
        raise typer.BadParameter(
            f"it is not for --to {to}.", None, None, "--costs" if costs else "--certainty"
        )
    with guarded():
        from culmen.cli import export

        export.run(model, to.value, dialect.value, table, certainty, costs, output)


@app.command("app")
def serve(
    table: Annotated[Path | None, Argument(help="A table to begin with.")] = None,
    port: Annotated[
        int,
        Option(metavar="N", min=0, max=65535, help="By default, any free one.", show_default=False),
    ] = 0,
    browser: Annotated[bool, Option(help="Open the page.")] = True,
) -> None:
    """Do the whole study in a browser."""
    with guarded():
        from culmen.app.server import serve
        from culmen.cli.heard import perform

        serve(perform, table, port, browser, lambda address: print(address, flush=True))


@app.command()
def demo(
    folder: Annotated[Path, Argument(help="Where its files go.")] = Path("culmen-demo"),
) -> None:
    """Classify the bundled penguins, and write a report."""
    with guarded():
        from culmen.cli import demo, run

        demo.run(folder, run)
