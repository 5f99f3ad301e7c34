"""Bayes' rule one measurement at a time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from culmen.errors import DataError, listing, warn
from culmen.families.density import ATYPICAL
from culmen.families.registry import composition_columns, measured_columns
from culmen.kernels.threads import spans
from culmen.model.decide import STATUSES, verdicts
from culmen.model.reasons import shown, telling_words, titled
from culmen.model.specimen import MOST_SHOWN, Candidate, Specimen
from culmen.model.term import Term
from culmen.tables.cells import is_a, is_gap
from culmen.tables.convert import Mismatches, scoring_values
from culmen.tables.frames import open_table
from culmen.tables.schema import Label, find, match
from culmen.tables.values import NOT_GIVEN, Columns, Values, are_blank
from culmen.text.document import Section, Table
from culmen.text.render import Printable
from culmen.text.words import short_names

if TYPE_CHECKING:
    from culmen.model.model import Model

_WORDS = 10
_CELLS = 1 << 20
"""Cells of the rows that are built from one row at a time."""


@dataclass(frozen=True)
class Step:
    """One measurement's update; each array has an entry for each class."""

    name: str
    value: float | str
    prior: np.ndarray
    log_likelihood: np.ndarray
    """Of this measurement, given those before it."""
    posterior: np.ndarray

    @property
    def likelihood(self) -> np.ndarray:
        return np.asarray(np.exp(self.log_likelihood))

    @property
    def title(self) -> str:
        return titled(self.name, self.value)


@dataclass(frozen=True, repr=False)
class BayesTable(Printable):
    """The prior, likelihood and posterior after each measurement of one row."""

    classes: tuple[Label, ...]
    prior: np.ndarray
    steps: tuple[Step, ...]
    status: str
    """`called`, `atypical` or `no_data`."""
    typicality: float
    out_of_line: tuple[str, ...]
    """For an atypical row, the measurements without which it would fit a class."""
    relative: bool
    """Whether likelihoods are weighted evidence, scaled to 1 for the best class, not densities."""
    specimen: Specimen
    words: Sequence[tuple[str, float]] = ()
    """Of any text, the most telling, each with its log odds for the likeliest over the next."""

    line_width = None
    table_indent = ""

    @property
    def posterior(self) -> np.ndarray:
        return self.steps[-1].posterior if self.steps else self.prior

    @property
    def likeliest(self) -> Label:
        return self.classes[int(self.posterior.argmax())]

    @property
    def ranking(self) -> tuple[Candidate, ...]:
        """The classes, likeliest first, each with its interval, distance and typicality."""
        return self.specimen.ranking

    @property
    def expected_accuracy(self) -> float:
        """How often a row with just these measurements is called right."""
        return self.specimen.expected_accuracy

    @property
    def gains(self) -> dict[str, float]:
        """For each of `next`, the bits of doubt that it is expected to remove."""
        return dict(self.specimen.gains)

    @property
    def next(self) -> list[str]:
        """The unmeasured columns, first the one that is expected to settle the most."""
        return list(self.specimen.gains)

    @property
    def verdict(self) -> str:
        if self.status == "no_data":
            return "Nothing that the model uses was measured, so this is only the prior."
        if self.status == "called":
            chance = self.posterior.max()
            shown = f"{chance:.4f}" if chance < 0.99995 else "above 0.9999"
            return f"{self.likeliest}, with probability {shown}."
        culprit = f" Out of line: {listing(self.out_of_line)}." if self.out_of_line else ""
        return (
            f"Atypical: this does not fit even its likeliest class (typicality "
            f"{self.typicality:.1g}), so do not trust the probabilities.{culprit} Check the values "
            "and their units."
        )

    def rows(self) -> list[list[str]]:
        """The table as text, headings first."""
        likelihood = "relative likelihood" if self.relative else "likelihood"
        rows = [["measurement", "class", "prior", likelihood, "posterior"]]
        for step in self.steps:
            for c, label in enumerate(self.classes):
                numbers = (
                    f"{step.prior[c]:.6f}",
                    f"{step.likelihood[c]:.6g}",
                    f"{step.posterior[c]:.6f}",
                )
                rows.append(["" if c else step.title, str(label), *numbers])
        if not self.steps:
            pairs = zip(self.classes, self.prior, strict=True)
            rows += [["", str(label), f"{p:.6f}", "", f"{p:.6f}"] for label, p in pairs]
        return rows

    def to_dict(self) -> dict[str, Any]:
        """The explanation as plain data, ready for JSON."""
        arrays = ("prior", "likelihood", "log_likelihood", "posterior")
        steps = [
            {"name": s.name, "value": s.value} | {key: getattr(s, key).tolist() for key in arrays}
            for s in self.steps
        ]
        return {
            "classes": list(self.classes),
            "prior": self.prior.tolist(),
            "steps": steps,
            "posterior": self.posterior.tolist(),
            "likeliest": self.likeliest,
            "status": self.status,
            "typicality": self.typicality,
            "out_of_line": list(self.out_of_line),
            "ranking": [
                {"class": label}
                | {
                    key: x if x == x else None
                    for key, x in zip(Candidate._fields[1:], figures, strict=True)
                }
                for label, *figures in self.ranking
            ],
            "expected_accuracy": self.expected_accuracy,
            "next": self.next,
            "gains": self.gains,
            "words": dict(self.words),
        }

    def sections(self) -> list[Section]:
        if len(self.classes) <= MOST_SHOWN:
            head, *rows = self.rows()
            steps: Section = [Table.of(head, rows, 2)]
        else:
            steps = [
                "The probability of the likeliest classes after each measurement:",
                self._path(),
            ]
        advice = [] if self.status == "atypical" else self.specimen.advice(self.status != "no_data")
        ranking: Section = [self.specimen.table()] if self.steps else []
        return [steps, self._words(), ranking, [self.verdict, *advice]]

    def _words(self) -> Section:
        if not self.words:
            return []
        first, second = (candidate.label for candidate in self.ranking[:2])
        rows = [[word, f"{odds:+.2f}"] for word, odds in self.words]
        return [Table.of(["word", f"log odds of {first} against {second}"], rows)]

    def _path(self) -> Table:
        shown = np.argsort(-self.posterior, kind="stable")[:MOST_SHOWN]
        stages = [("(prior)", self.prior), *((step.title, step.posterior) for step in self.steps)]
        rows = [[title, *(f"{p:.3f}" for p in chances[shown])] for title, chances in stages]
        return Table.of(
            ["measurement", *short_names([self.classes[c] for c in shown]).values()], rows
        )


def _given(model: Model, row: Any) -> tuple[dict[int, Any], Values | None]:
    """The row's cells by the model's columns, in the order given; the row, unless typed."""
    names = model.schema.names
    if is_a(row, "pandas", "Series"):
        row = row.to_frame().T if row.index.inferred_type == "string" else row.to_numpy()
    if isinstance(row, Mapping):
        cells: dict[int, Any] = {}
        for key, value in row.items():
            j = find(key if isinstance(key, str) else f"x{key}", names, "measurement", prefix=True)
            if j in cells:
                raise DataError(f"{names[j]!r} is given twice.")
            cells[j] = value
        return cells, None
    if np.isscalar(row):
        if len(names) > 1:
            raise DataError(f"Say which measurement this is, as in {{{names[0]!r}: {row!r}}}.")
        return {0: row}, None
    if not hasattr(row, "columns") and not hasattr(row, "tocsr") and np.ndim(row) == 1:
        row = [list(row)]
    table = open_table(row)
    if table.count != 1:
        raise DataError(f"explain takes one row, not {table.count:,}.")
    read = scoring_values(row, model.schema)
    values = read.dense()[0]
    by_name = table.named and model.schema.named
    places = match(names, table.names) if by_name else range(len(names))
    order = sorted((place, j) for j, place in enumerate(places) if place is not None)
    return {j: values[j] for _, j in order}, read


def explain(model: Model, row: Any) -> BayesTable:
    """Explain a mapping of measurements, a row of a frame, or a sequence in the model's order."""
    schema = model.schema
    (cells, read), tallies = _given(model, row), set(composition_columns(schema))
    if read is None:
        raw = np.full((1, len(schema.names)), None, object)
        for j, value in cells.items():
            raw[0, j] = None if is_gap(value) else value
        noted = Mismatches()
        values = (read := scoring_values(raw, schema, noted)).dense()[0]
        values[[j for j in range(len(values)) if j not in cells]] = NOT_GIVEN
        if not cells.keys().isdisjoint(tallies):
            # Whoever lists the words of a message means that the others do not occur.
            values[[j for j in tallies if j not in cells]] = 0.0
        for message in noted.messages():
            warn(message)
    else:
        values = np.full(len(schema.names), NOT_GIVEN)
        values[list(cells)] = list(cells.values())
    whole = Columns.of_matrix(values[None], read.documents)
    told = values == values
    told[model.telling] |= are_blank(values[model.telling]) & model.has_data(whole)
    order = [j for j in cells if told[j] and (values[j] or j not in tallies)]
    # A row with no value at all keeps its prior, so blanks count only after the first value.
    first = next((at for at, j in enumerate(order) if values[j] == values[j]), 0)
    order = [*order[first : first + 1], *order[:first], *order[first + 1 :]]
    found = verdicts(model, whole)  # Refuses a cell that the model cannot take, as row 0.
    status, typicality = STATUSES[found.status[0]], found.typicality[0]
    relative = any(_is_weighted(term) for term in model.terms)
    steps, prior, before = [], model.priors, np.zeros(len(model.classes))
    rank = np.full(len(values), len(order))
    rank[order] = np.arange(len(order))
    blank = np.where(np.isin(np.arange(len(values)), list(tallies)), values * 0, NOT_GIVEN)
    for start, stop in spans(len(order), max(1, _CELLS // len(values))):
        # Row i holds the first i + 1 measurements, and nothing for the rest.
        first_few = np.where(rank <= np.arange(start, stop)[:, None], values, blank)
        rows = Columns.of_matrix(first_few, whole.documents)
        scored = zip(
            order[start:stop], model.log_likelihood(rows), model.posterior(rows), strict=True
        )
        for j, after, posterior in scored:
            name, change = schema.names[j], after - before
            value = shown(whole, schema, j)[0]
            steps.append(Step(name, value, prior, change - relative * change.max(), posterior))
            prior, before = posterior, after
    culprits: tuple[str, ...] = ()
    if status == "atypical":
        culprits = out_of_line(
            model, np.where(np.isin(schema.names, schema.texts), NOT_GIVEN, values)
        )
    texts = telling_words(model, whole, _WORDS).values() if schema.texts else ()
    words = sorted((pair for rows in texts for pair in rows[0]), key=lambda pair: -abs(pair[1]))
    fit = status, float(typicality), culprits
    return BayesTable(
        model.classes,
        model.priors,
        tuple(steps),
        *fit,
        relative,
        Specimen(model, whole),
        words[:_WORDS],
    )


def _is_weighted(term: Term) -> bool:
    """Whether a term's scores are something other than the density of its columns as measured."""
    return term.weight != 1.0 or term.transforms is not None or term.density.is_tempered


def _fits(model: Model, values: np.ndarray, columns: np.ndarray, alone: bool) -> np.ndarray:
    """The row's typicality with each of `columns` alone, or else with each one left out."""
    found = []
    for start, stop in spans(len(columns), max(1, _CELLS // len(values))):
        kept = (np.arange(len(values)) == columns[start:stop, None]) == alone
        found.append(
            verdicts(model, Columns.of_matrix(np.where(kept, values, NOT_GIVEN))).typicality
        )
    return np.concatenate(found)


def out_of_line(model: Model, values: np.ndarray) -> tuple[str, ...]:
    """The impossible values; then, until the row fits, the one whose absence helps most."""
    values = values.copy()
    impossible = model.limited[0][model.impossible(Columns.of_matrix(values[None]))[0]]
    culprits = [model.schema.names[j] for j in impossible]
    values[impossible] = NOT_GIVEN
    if culprits and verdicts(model, Columns.of_matrix(values[None])).typicality[0] >= ATYPICAL:
        return tuple(culprits)
    numeric = np.isin(np.arange(len(values)), measured_columns(model.schema))
    while len(culprits) < 5 and len(left := np.flatnonzero(numeric & ~np.isnan(values))):
        own_fit, rest_fit = (_fits(model, values, left, alone) for alone in (True, False))
        # A value that fits no class even on its own is to blame before any that only disagrees.
        worst = own_fit.argmin() if own_fit.min() < ATYPICAL / len(left) else rest_fit.argmax()
        culprits.append(model.schema.names[left[worst]])
        values[left[worst]] = NOT_GIVEN
        if rest_fit[worst] >= ATYPICAL:
            break
    return tuple(culprits)
