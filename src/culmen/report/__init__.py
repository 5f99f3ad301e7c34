"""A study as one web page that needs no other file and no network."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from culmen.atomic import replacing
from culmen.report import checks, data, equations, methods, performance, pictures, records
from culmen.report.calculator import calculator
from culmen.report.images import embedded
from culmen.report.page import Chapter, render
from culmen.report.words import more_groups
from culmen.version import __version__

if TYPE_CHECKING:
    from culmen.study.result import Study

__all__ = ["write_report"]


def write_report(
    result: Study,
    path: str | os.PathLike[str],
    *,
    command: str | None = None,
    file_name: str | None = None,
    data_hash: str | None = None,
    rows_left_out: Mapping[str, int] | None = None,
    columns_left_out: Mapping[str, str] | None = None,
    notes: Sequence[str] = (),
    identifiers: Mapping[str, Any] | None = None,
) -> None:
    """Write the report. The keywords say what only the reader of a file knows.

    command : the command line, as it could be typed again
    file_name, data_hash : the table's name, and the SHA-256 of its bytes in hexadecimal
    rows_left_out : how many of the file's rows took no part in the fit, by reason, the
        unlabelled ones included; if there are none they are counted in `result.batch`
    columns_left_out : the reason for each column that is not in the batch
    notes : shown before `result.notes`; a repeated one is shown once
    identifiers : columns that name rows, each with a value for every row of the batch
    """
    places = records.Places(result, identifiers or {})
    used = data.used(result, rows_left_out, columns_left_out or result.left_out, notes)
    others = more_groups(result, pictures.MOST_GROUPS, "--figures, or figures(), draws more.")
    sections = [
        Chapter("groups", "The groups compared", performance.groups(result)),
        Chapter("data", "The data", used),
        Chapter("calculator", "Calculator", calculator(result.fitted)),
        Chapter("equation", "Field equation", equations.equations(result)),
        Chapter("picture", "The classes", [*embedded(pictures.main(result)), *others]),
        Chapter("performance", "Held-out performance", performance.held_out(result)),
        Chapter("measurements", "Measurements and separation", data.measurements(result)),
        Chapter("importance", "What each column is worth", performance.importance(result)),
        Chapter("checks", "Checks", checks.checks(result)),
        Chapter("canonical", "Canonical analysis", checks.canonical(result)),
        Chapter("learning", "Would more labels help?", performance.learning(result)),
        Chapter("records", "Records to check", records.to_check(result, places)),
        Chapter("calls", "Calls for unlabelled rows", records.calls(result, places)),
        Chapter(
            "methods", "Methods and results", methods.methods(result, command, file_name, data_hash)
        ),
    ]
    title = f"Classifying {result.target}" if result.target else "Classification report"
    title += f" within each {result.by}" if result.by else ""
    about = " · ".join(filter(None, [os.path.basename(file_name or ""), f"culmen {__version__}"]))
    page = render(title, about, performance.verdict(result), sections)
    with replacing(path) as draft:
        # A file name that the system could not decode holds characters that UTF-8 cannot.
        draft.write_text(page, "utf-8", errors="replace")
