"""What `fit` and `score` print and write."""

import hashlib
import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from culmen.cli import console
from culmen.cli.account import Account
from culmen.errors import DataError
from culmen.files.writers import check_outputs, refuse_table_names
from culmen.model import file
from culmen.text.words import series

_NOTES = 12
"""The most notes about the model that the terminal gets."""


class Outputs(NamedTuple):
    model: Path | None
    report: Path | None
    figures: Path | None
    as_json: bool
    command: Sequence[str]

    def check(self, inputs: Sequence[Path]) -> None:
        folder, files = self.figures, [self.model, self.report]
        if folder is not None:
            if folder.exists() and not folder.is_dir():
                raise DataError(f"{folder} is a file. Name a folder for --figures.")
            if folder.resolve() in {path.resolve() for path in files if path}:
                raise DataError(f"{folder} is named for two outputs. Choose another name for one.")
            if any(path.parent.resolve() == folder.resolve() for path in inputs):
                raise DataError(f"{folder} holds an input. Give --figures a folder of its own.")
            if not folder.parent.is_dir():
                raise DataError(f"There is no folder {folder.parent} to make {folder.name} in.")
            if not folder.exists():  # Whatever else goes in it will have a place.
                files = [
                    path for path in files if path and path.parent.resolve() != folder.resolve()
                ]
        check_outputs(files, inputs)
        refuse_table_names([self.model, self.report])


def deliver(account: Account, out: Outputs, given: Sequence[str | Path]) -> None:
    """`given` are the command's inputs, as they were typed."""
    result, source = account.result, account.table.source
    found = account.to_dict() if out.as_json else None
    text = "" if found else f"{account.text()}\n\n{result.text()}{account.suspect_files()}"
    console.note([*source.notes, *result.notes[:_NOTES], *account.hints()])
    if more := len(result.notes[_NOTES:]):
        console.note([f"--json and --report give {more:,} more."])
    # Files come first, since whoever reads the text may hang up.
    if out.figures is not None:
        from culmen.report.figures import write_figures

        console.stage("Drawing the figures")
        kept = [*source.paths, *map(Path, given), *filter(None, [out.model, out.report])]
        write_figures(result, out.figures, _identifiers(account, given), kept)
    if out.model is not None:
        file.save(result.fitted, out.model)
    if out.report is not None:
        console.stage("Making the checks and the report")
        _write_report(
            account, out.report, out.command, [*given, out.model, out.report, out.figures]
        )
    if found:
        console.show_json(found | {"notes": [*source.notes, *result.notes]})
    else:
        console.show(text)
    if written := [str(path) for path in (out.model, out.report, out.figures) if path]:
        console.tell(f"Wrote {series(written)}.")


def _without_folders(command: Sequence[str], paths: Sequence[str | Path | None]) -> list[str]:
    """A command's words, with only the last part of each path."""
    known, words = set(map(Path, filter(None, paths))), []
    for word in command:
        option = found[0] if (found := re.match(r"--(output|report|figures)=|-o", word)) else ""
        path = Path(word.removeprefix(option))
        words.append(option + (path.name or ".") if word != option and path in known else word)
    return words


def _private(text: str, paths: Sequence[str | Path | None]) -> str:
    """Without the folders of `paths`, since what is written is made to be shared."""
    folders = {str(path).rstrip(os.sep).rpartition(os.sep)[0] for path in paths if path} - {""}
    pattern = "|".join(re.escape(folder + os.sep) for folder in sorted(folders, key=len)[::-1])
    return re.sub(rf"(?:^|(?<=, ))(?:{pattern})", "", text)


def _identifiers(account: Account, paths: Sequence[str | Path | None]) -> dict[str, Any]:
    table, files = account.table, account.result.files
    found = table.identifiers() if table.source.small else {}
    if files is None:
        return found
    short = {name: _private(name, [*table.source.paths, *paths]) for name in set(files)}
    return {"File": [short[name] for name in files], **found}


def _write_report(
    account: Account, path: Path, command: Sequence[str], paths: Sequence[str | Path | None]
) -> None:
    from culmen.report import write_report

    source, digest = account.table.source, hashlib.sha256()
    for name in source.paths:
        with name.open("rb") as stream:
            hashlib.file_digest(stream, lambda: digest)
    every_row, known = account.result.batch.values.count == account.rows, [*source.paths, *paths]
    write_report(
        account.result,
        path,
        command=shlex.join(["culmen", *_without_folders(command, paths)]),
        file_name=_private(source.name, known),
        data_hash=digest.hexdigest(),
        rows_left_out={} if every_row else account.rows_left_out,
        columns_left_out=account.left_out,
        notes=[_private(note, known) for note in source.notes],
        identifiers=_identifiers(account, paths),
    )
