"""The field equation: a linear model as a rule to work by hand or in a spreadsheet."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from numbers import Real
from typing import Any, overload

import numpy as np

from culmen.errors import DataError, listing
from culmen.export import require_size, spreadsheet
from culmen.export.rule import Rule, linear_rule, rounded
from culmen.export.rule_intervals import RuleIntervals, rule_intervals
from culmen.export.spreadsheet import OUT_OF_RANGE, UNDECIDED, number
from culmen.model.certainty import required_odds
from culmen.model.collinearity import of_equation
from culmen.model.grouped import Fitted, Grouped
from culmen.model.model import Model
from culmen.model.posterior import check_level
from culmen.tables.schema import Label
from culmen.text.document import Block, Code, Heading, Section, Styled, Table
from culmen.text.render import Printable

NUMBERS = 20_000
"""The most coefficients of an equation."""


class _Printed(Printable):
    """Each block stands apart, and no sentence is broken."""

    line_width = None

    def _blocks(self) -> Iterator[Block]:
        raise NotImplementedError

    def sections(self) -> list[Section]:
        return [[block] for block in self._blocks()]


class Equation(_Printed):
    """A linear model's rule, with every number as it is printed.

    With two classes, `intercept`, each of `coefficients` and each entry of `levels` is one number,
    a part of the log odds of `classes[1]` against `classes[0]`. With more it is a mapping from
    class to its part of that class's score.

    Attributes
    ----------
    classes : those with a prior above 0
    coefficients : by number column
    levels : by categorical column and level, the amount to add
    cutoffs : with two classes, the log odds at or past which each is called; otherwise `None`.
        They allow for how few rows the rule rests on, as `decide` does
    intervals, intercept_interval, level_intervals : `(low, high)` in place of each number of
        `coefficients`, `intercept` and `levels`: its credible interval at `level`
    cut_point, cut_point_interval : with two classes and no categories, where they are equally
        likely. For one column that is in its units, and for more it is the sum of the measurements
        times their coefficients. Otherwise `None`
    ranges : the lowest and highest training value of each number column
    cells : the spreadsheet cell of each column
    formula : gives the call from those cells; `None` if it is too long for a spreadsheet
    example : the row of the worked example
    caution : what to beware of, if measurements nearly follow from each other; otherwise `None`
    """

    def __init__(self, model: Model, certainty: float, level: float) -> None:
        self._model, self.level = model, level
        width = len(model.used) + sum(map(len, model.schema.levels.values()))
        require_size(width * (len(model.classes) - 1), NUMBERS, "numbers", "an equation")
        self._rule = rule = linear_rule(model)
        self._priors = model.priors[model.priors > 0].tolist()
        self.classes, self.certainty = rule.classes, certainty
        self.intercept = self._published(rule.intercepts)
        self.coefficients = {name: self._published(odds) for name, odds in rule.slopes.items()}
        self.levels = {
            name: {level: self._published(odds) for level, odds in table.items()}
            for name, table in rule.levels.items()
        }
        self._required = required = _required(model, certainty, rule.tolerance)
        self.cutoffs = (0.0 - required[0], required[1]) if len(rule.classes) == 2 else None
        self.ranges = {name: model.ranges[name] for name in rule.slopes if name in model.ranges}
        self.cells = spreadsheet.addresses(rule)
        self.formula = spreadsheet.formula(rule, required)
        self.caution = of_equation(model).caution
        self.example = {name: rule.example[name] for name in rule.columns}

    def _published(self, odds: list[Any], first: Any = 0.0) -> Any:
        return odds[0] if len(odds) == 1 else dict(zip(self.classes, [first, *odds], strict=True))

    @cached_property
    def _intervals(self) -> RuleIntervals:
        return rule_intervals(self._model, self._rule, self.level)

    def _pairs(self, ends: np.ndarray) -> Any:
        return self._published([tuple(pair) for pair in ends.T.tolist()], (0.0, 0.0))

    @property
    def intervals(self) -> dict[str, Any]:
        return {name: self._pairs(ends) for name, ends in self._intervals.slopes.items()}

    @property
    def intercept_interval(self) -> Any:
        return self._pairs(self._intervals.intercepts)

    @property
    def level_intervals(self) -> dict[str, dict[str, Any]]:
        return {
            name: {level: self._pairs(ends) for level, ends in table.items()}
            for name, table in self._intervals.levels.items()
        }

    @property
    def cut_point(self) -> float | None:
        return None if (found := self._intervals.cut_point) is None else found[0]

    @property
    def cut_point_interval(self) -> tuple[float, float] | None:
        return None if (found := self._intervals.cut_point) is None else found[1:]

    def rows(self) -> list[tuple[Label, str, float, float, float]]:
        """Class, term, coefficient and its interval, in the log odds against the first class."""
        ends = {} if self._model.is_given else _terms(self._intervals)
        return [
            (label, term, odds[c], low, high)
            for c, label in enumerate(self.classes[1:])
            for term, odds in _terms(self._rule).items()
            for low, high in [ends[term][:, c].tolist() if ends else (math.nan, math.nan)]
        ]

    def _scores(self, row: Mapping[str, Any]) -> np.ndarray:
        parts = [self._rule.intercepts, *self._rule.parts(row).values()]
        return np.append(0.0, np.sum(parts, axis=0))

    def probabilities(self, row: Mapping[str, Any]) -> dict[Label, float]:
        """Each class's probability by the printed numbers, for a mapping from column to value."""
        scores = self._scores(row)
        chances = np.exp(scores - np.logaddexp.reduce(scores))
        return dict(zip(self.classes, chances.tolist(), strict=True))

    def call(self, row: Mapping[str, Any]) -> Label:
        """What the rule says of a row: a class, "undecided" or "out of range"."""
        scores = self._scores(row)
        if not self._rule.covers(row):
            return OUT_OF_RANGE
        best = int(scores.argmax())
        odds = scores[best] - np.logaddexp.reduce(np.delete(scores, best))
        return self.classes[best] if odds >= self._required[best] else UNDECIDED

    def _blocks(self) -> Iterator[Block]:
        if self.caution:
            yield Styled(f"Caution: {self.caution}", "caution")
        yield from self._two_classes(*self.cutoffs) if self.cutoffs else self._many_classes()
        pairs = zip(self.classes, self._priors, strict=True)
        yield f"The priors are {', '.join(f'{prior:.3g} for {label}' for label, prior in pairs)}."
        if not self._model.is_given and len(self.classes) > 1:
            yield from self._uncertainty()
        if self._rule.bounds:
            yield "Every value is needed, in the training table's units."
            # A borrowed rule knows the range of all the groups, brought to this one's size.
            known = "Expected" if self._model.size else "Measured"
            spans = [
                [name, _span(self.ranges.get(name)), _span(ends)]
                for name, ends in self._rule.bounds.items()
            ]
            yield Table.of(["Column", known, "No call outside"], spans)
        yield from self._worked_example()
        if self.formula is None:
            yield "The rule is too long for one spreadsheet formula. Fit it on fewer columns."
        else:
            places = ", ".join(f"{name} in {cell}" for name, cell in self.cells.items())
            yield f"In a spreadsheet, with {places}:" if places else "In a spreadsheet:"
            yield Code(self.formula)

    def _two_classes(self, low: float, high: float) -> Iterator[Block]:
        first, second = self.classes
        terms = [(b, f" * {name}") for name, b in self.coefficients.items()]
        terms.append((self.intercept, ""))
        text = "".join(f" {'-' if b < 0 else '+'} {number(abs(b))}{tail}" for b, tail in terms)
        yield f"The log odds of {second} against {first}:"
        yield Code("  L =" + text.removeprefix(" +") + (" + categories" if self.levels else ""))
        if self.levels:
            yield Table.of(["Category", "Add"], self._level_rows())
        sure = f"For {self.certainty * 100:.6g}% certainty, call" if high else "Call"
        between = " Between them it is undecided." if high else ""
        calls = [
            f"{label} never" if math.isinf(cutoff) else f"{label} if L {sign} {number(cutoff)}"
            for label, sign, cutoff in [(second, ">=", high), (first, "<=", low)]
        ]
        yield f"{sure} {' and '.join(calls)}.{between}"
        yield f"The probability of {second} is 1 / (1 + exp(-L))."

    def _many_classes(self) -> Iterator[Block]:
        rule = self._rule
        yield (
            "A class's score is its constant, plus each measurement times its coefficient"
            f"{', plus the amount for each category' if self.levels else ''}. "
            f"The score of {self.classes[0]} is 0."
        )
        if len(self.classes) > 1:
            rows = {"(constant)": rule.intercepts}.items(), rule.slopes.items()
            table = [[name, *map(number, odds)] for part in rows for name, odds in part]
            yield Table.of(["", *map(str, self.classes[1:])], [*table, *self._level_rows()])
        yield (
            "A class's probability is exp(its score) over the sum of exp(score) for all classes. "
            f"For {self.certainty * 100:.6g}% certainty, call the likeliest if it reaches its mark."
        )
        pairs = zip(self.classes, self._required, strict=True)
        marks = [
            [str(label), "never" if needed == math.inf else f"{spreadsheet.chance(needed):.8g}"]
            for label, needed in pairs
        ]
        yield Table.of(["Class", "Called from"], marks)

    def _uncertainty(self) -> Iterator[Block]:
        found, title = self._intervals, f"{self.level * 100:.4g}% interval"
        named = _terms(found).items()
        rows = [
            [name, *(f"{low:.4g} to {high:.4g}" for low, high in ends.T)] for name, ends in named
        ]
        yield f"How far other training rows might move each number ({title}s):"
        yield Table.of(["", *(["Interval"] if self.cutoffs else map(str, self.classes[1:]))], rows)
        if found.cut_point is not None:
            at, low, high = found.cut_point
            what = (
                next(iter(self.coefficients))
                if len(self.coefficients) == 1
                else "L less its constant"
            )
            ends = f"{low:.5g} to {high:.5g}" if math.isfinite(high - low) else "unbounded"
            where = f"{what} = {at:.5g} ({title} {ends})"
            yield f"The cut point, at which the classes are equally likely: {where}."

    def _level_rows(self) -> list[list[str]]:
        return [
            [f"{name} is {level}", *map(number, odds)]
            for name, table in self._rule.levels.items()
            for level, odds in table.items()
        ]

    def _worked_example(self) -> Iterator[Block]:
        def line(name: str, value: float | str, odds: Any) -> list[str]:
            shown = value if isinstance(value, str) else number(value)
            return [name, shown, *(f"{part:.4f}" for part in odds)]

        parts, chances = self._rule.parts(self.example), self.probabilities(self.example)
        likeliest = max(chances, key=chances.__getitem__)
        yield "A worked example:"
        head = ["Column", "Value", *(["Adds"] if self.cutoffs else map(str, self.classes[1:]))]
        rows = [
            *(line(name, value, parts[name]) for name, value in self.example.items()),
            line("(constant)", "", self._rule.intercepts),
            line("L" if self.cutoffs else "Score", "", self._scores(self.example)[1:]),
        ]
        yield Table.of(head, rows)
        chance = "above 0.9999" if chances[likeliest] > 0.9999 else f"{chances[likeliest]:.4f}"
        yield f"The probability of {likeliest} is {chance}. The call: {self.call(self.example)}."


def _terms(numbers: Rule | RuleIntervals) -> dict[str, Any]:
    levels = {
        f"{name} is {level}": odds
        for name, table in numbers.levels.items()
        for level, odds in table.items()
    }
    return {**numbers.slopes, "(constant)": numbers.intercepts, **levels}


def _required(model: Model, certainty: float, tolerance: float) -> list[float]:
    """The log odds from which each class that has a prior is called, rounded for writing down."""
    odds = required_odds(model, certainty)[model.priors > 0]
    if len(odds) > 1 and (odds == np.inf).all():
        raise DataError(
            f"The rule rests on too few rows for its columns, or erred too often on rows held out, "
            f"to call anything with {certainty * 100:.6g}% certainty. Label more, use other "
            "columns, or ask for less."
        )
    odds = np.maximum(odds, 0.0) if len(odds) == 2 else odds
    return [
        rounded(needed, tolerance) if math.isfinite(needed) else needed for needed in odds.tolist()
    ]


def _span(ends: tuple[float, float] | None) -> str:
    return "" if ends is None else f"{ends[0]:.12g} to {ends[1]:.12g}"


class Equations(_Printed, Mapping[str, Equation]):
    """An `Equation` for each level of the column `by`; `refused` says why any has none."""

    def __init__(self, model: Grouped, certainty: float, level: float) -> None:
        self.by = model.by
        self._rules: dict[str, Equation] = {}
        self.refused: dict[str, str] = {}
        for group, member in zip(model.groups, model.models, strict=True):
            try:
                self._rules[group] = Equation(member, certainty, level)
            except DataError as error:
                self.refused[group] = str(error)
                if len(self.refused) == len(model.groups):
                    raise type(error)(f"For {model.by!r} {listing([group])}: {error}") from None

    def __getitem__(self, group: str) -> Equation:
        return self._rules[group]

    def __iter__(self) -> Iterator[str]:
        return iter(self._rules)

    def __len__(self) -> int:
        return len(self._rules)

    def _blocks(self) -> Iterator[Block]:
        for group, rule in self.items():
            yield Heading(f"Where {self.by} is {group}")
            yield from rule._blocks()
        for group, reason in self.refused.items():
            yield Heading(f"Where {self.by} is {group}")
            yield reason


@overload
def equation(model: Model, certainty: float = 0.95, level: float = 0.95) -> Equation: ...
@overload
def equation(model: Grouped, certainty: float = 0.95, level: float = 0.95) -> Equations: ...
def equation(model: Fitted, certainty: float = 0.95, level: float = 0.95) -> Equation | Equations:
    """A linear model's rule with its cut-offs for `certainty`, or a rule for each group."""
    if not isinstance(certainty, Real) or not 0 <= certainty < 1:
        raise DataError(
            f"certainty must be at least 0 and below 1, such as 0.95, not {certainty!r}."
        )
    check_level(level)
    if isinstance(model, Grouped):
        return Equations(model, float(certainty), level)
    return Equation(model, float(certainty), level)
