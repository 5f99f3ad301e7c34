"""One user's files, choices and results, and the steps that change them."""

from __future__ import annotations

import re
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

from culmen.app import forms, jobs
from culmen.app.forms import Form
from culmen.app.preview import Preview, preview
from culmen.app.warming import warm_up
from culmen.app.worker import Worker
from culmen.errors import DataError

UPLOAD_BYTES = 200_000_000
MODEL, REPORT, SCORE, FIGURES = "model.json", "report.html", "score.html", "figures"
CALLS = ("calls.xlsx", "calls.csv")
EXPORTS = {"equation": "equation.txt", "sql": "score.sql", "onnx": "model.onnx"}
_OURS = {MODEL, REPORT, SCORE, FIGURES, f"{FIGURES}.zip", *CALLS, *EXPORTS.values()}
_SHEET_BYTES = 50_000_000
"""Bytes of calls past which no workbook is made, since its sheet might not hold them."""


class Shown(NamedTuple):
    """The latest result of using the model."""

    title: str
    answer: jobs.Answer
    commands: Sequence[str]
    downloads: Sequence[str] = ()


class Desk:
    """Each step raises `DataError` with what to tell the user, and keeps every choice."""

    def __init__(self, folder: Path, perform: jobs.Perform) -> None:
        self.folder, self._perform = folder, perform
        self.worker = Worker(folder, partial(warm_up, perform))
        self.table = self.other = self.model = ""
        """The names of the files: the one to learn from, another to call, and the model."""
        self.choices: dict[str, str] = {}
        self.uses: dict[str, str] = {"certainty": "0.95"}
        self.sheets: list[str] = []
        self.preview, self.downloads = Preview(), set[str]()
        self.facts: jobs.ModelFacts | None = None
        self.fitted: Shown | None = None
        self.fitted_with: dict[str, str] = {}
        """The choices behind the report, while its table is still the open one."""
        self.shown: Shown | None = None

    def _free(self, name: str, instead_of: str) -> str:
        """A name that can be taken for no path, pattern, option or other file."""
        name = re.sub(r"[^\w .()+-]", "_", re.split(r"[/\\]", name)[-1]).lstrip(" .-_~")
        name = name.encode()[-150:].decode(errors="ignore").strip() or "table"
        taken = {*_OURS, self.table, self.model, self.other} - {instead_of}
        while name != instead_of and name.casefold() in map(str.casefold, {*taken, instead_of}):
            name = f"my {name}"
        return name

    def keep(self, name: str, content: BinaryIO, instead_of: str = "") -> str:
        """Store a file, and give its name. The only one that it may overwrite is `instead_of`."""
        with (self.folder / (name := self._free(name, instead_of))).open("wb") as stream:
            shutil.copyfileobj(content, stream)
        return name

    def _forget(self, *names: str) -> None:
        for name in filter(None, names):
            (self.folder / name).unlink(missing_ok=True)
        self.downloads -= set(names)

    def _run(self, title: str, lines: Sequence[Sequence[str]], made: Sequence[str] = ()) -> Shown:
        answer = self.worker.call(jobs.commands, self._perform, lines)
        self.downloads.update(made)
        return Shown(title, answer, list(map(forms.typed, lines)), made)

    def open_table(self, name: str) -> None:
        """A corrected file keeps its choices. The last report stays until the next one."""
        if name != self.table:
            self._forget(self.table)
            self.choices = {}
        self.table, self.fitted_with, self.preview = name, {}, Preview()
        self.sheets = self.worker.call(jobs.sheets, name)
        self.look(self.choices)

    def look(self, form: Form) -> None:
        self.choices = dict(form)
        self.preview = found = self.worker.call(preview, self.table, forms.of_fit(form))
        self.choices["target"] = found.target or form.get("target", "")
        if found.error:
            raise DataError(found.error)

    def _fit(self, form: Form) -> list[str]:
        return ["fit", self.table, *forms.words(forms.of_fit(form))]

    def fit(self, form: Form) -> None:
        self.look(form)
        line = [*self._fit(self.choices), "-o", MODEL, "--report", REPORT]
        # A fit that is stopped half way must not leave a new model beside an old report.
        self._forget(*_OURS - {FIGURES})
        if self.model == MODEL:
            self.model, self.facts = "", None
        self.fitted = self.shown = None
        fitted = self._run("Report", [line], [REPORT, MODEL])
        self._use(MODEL)
        self.fitted, self.fitted_with = fitted, dict(self.choices)
        self.uses["missing"] = self.choices.get("missing", "")

    def figures(self, form: Form) -> None:
        assert self.fitted is not None
        shutil.rmtree(self.folder / FIGURES, ignore_errors=True)
        made = self._run("", [[*self._fit(self.fitted_with), "--figures", FIGURES]])
        self.worker.call(jobs.zipped, FIGURES)
        self.downloads.add(archive := f"{FIGURES}.zip")
        commands, files = [self.fitted.commands[0], *made.commands], [REPORT, MODEL, archive]
        self.fitted = self.fitted._replace(commands=commands, downloads=files)

    def _use(self, name: str) -> None:
        self.facts = self.worker.call(jobs.model_facts, name)
        self.model, self.shown = name, None

    def open_model(self, kept: str, name: str) -> None:
        """Only a model that opens takes the last one's place, and with it its own `name`."""
        last = self.model
        self._use(kept)
        self._forget(last, MODEL, REPORT)
        name = self._free(name, MODEL if name == MODEL else kept)
        self.model = (self.folder / kept).replace(self.folder / name).name
        self.fitted, self.fitted_with = None, {}

    def open_other(self, name: str) -> None:
        if name != self.other:
            self._forget(self.other)
        self.other = name

    def _rows(self, form: Form, labelled: bool = False) -> list[str]:
        """The table that a form chose, and how to read it."""
        own = form.get("rows", "other") != "other"
        if not (table := self.table if own else self.other):
            raise DataError("Choose a file of rows first.")
        choices = (self.fitted_with or self.choices) if own else form
        gaps = ",".join(one.get("missing", "") for one in (choices, form))
        options = forms.given({**choices, "missing": gaps}, forms.READING)
        if form.get("rows") == "unlabelled" and not labelled:
            options["unlabelled"] = [choices.get("target", "")]
        return [self.model, table, *forms.words(options)]

    def calls(self, form: Form) -> None:
        line = ["predict", *self._rows(form), *forms.words(forms.given(form, forms.CALLING))]
        self._forget(*CALLS)
        self.shown = None
        shown = self._run("Calls", [[*line, "-o", CALLS[1]]], CALLS[1:])
        if (self.folder / CALLS[1]).stat().st_size < _SHEET_BYTES:
            shown = self._run("Calls", [[*line, "-o", CALLS[0]]], CALLS)
        rows, summary = self.worker.call(jobs.first_calls, CALLS[1]), shown.answer.last_line
        answer = shown.answer._replace(markup=rows, last_line=summary.partition(". ")[2])
        self.shown = shown._replace(answer=answer)

    def shares(self, form: Form) -> None:
        self._show(self._run("Class shares", [["shares", *self._rows(form)]]))

    def score(self, form: Form) -> None:
        options = forms.given(form, ["target", "costs"]) | {"report": [SCORE]}
        line = ["score", *self._rows(form, labelled=True), *forms.words(options)]
        self._show(self._run("The model, tested on these rows", [line], [SCORE]), self.page(SCORE))

    def explain(self, form: Form) -> None:
        if not (cells := forms.each_column(form, forms.CELL)):
            raise DataError("Type at least one measurement.")
        pairs = [f"{name}={value}" for name, value in cells.items()]
        dashes = ["--"] if any(pair.startswith("-") for pair in pairs) else []
        self._show(self._run("One specimen", [["explain", self.model, *dashes, *pairs]]))

    def export(self, form: Form) -> None:
        if (kind := form.get("to", "")) not in EXPORTS:
            raise DataError("Choose what to export with --to.")
        options = {"to": [kind]} | forms.given(form, ["dialect", "table"] if kind == "sql" else [])
        if kind != "onnx" and (certainty := form.get("cutoff", "").strip()):
            options["certainty"] = [certainty]
        line = ["export", self.model, *forms.words(options), "-o", EXPORTS[kind]]
        self._show(self._run("Export", [line], [EXPORTS[kind]]))

    def _show(self, shown: Shown, markup: str = "") -> None:
        self.shown = shown._replace(
            answer=shown.answer._replace(last_line="", markup=markup or shown.answer.markup)
        )

    def page(self, name: str) -> str:
        """What a report holds. Its text is escaped, so these tags can only be its own."""
        return (
            (self.folder / name).read_text("utf-8").partition("<main>")[2].rpartition("</main>")[0]
        )
