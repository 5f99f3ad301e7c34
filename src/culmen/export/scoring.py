"""A model's posterior as an expression graph: `Model.scores` and Bayes' rule, written once."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from culmen.blocks.categorical import Categorical
from culmen.blocks.correlated import Correlated
from culmen.blocks.families import COUNTS, AnyDensity
from culmen.blocks.independent import Independent
from culmen.blocks.mixture import Mixture
from culmen.blocks.multinomial import Multinomial
from culmen.blocks.offset import Offset
from culmen.blocks.poisson import Poisson
from culmen.export import TooLarge
from culmen.export import graph as g
from culmen.export.graph import Node, Value
from culmen.kernels.reshape import FARTHEST
from culmen.model.model import Model
from culmen.model.term import Bins, Lookup, Power, Term, Transform

LARGEST = 1e300
"""No count is above this, and no measurement is taken to be."""

Cells: TypeAlias = Sequence[Node | None]
"""A density's columns. `None` is a column that is left out of every row."""


class Measured(NamedTuple):
    """Over a row's observed cells: by class, the squared distance and the log determinant."""

    distance: list[Value]
    log_det: list[Value]
    dimensions: Value


Measure: TypeAlias = Callable[[Correlated, Sequence[Node]], Measured]
"""The one step that differs between languages: SQL has no loops to integrate gaps out with."""


def components(density: AnyDensity) -> AnyDensity:
    return density.components if isinstance(density, Mixture) else density


def is_diagonal(density: Correlated) -> bool:
    return bool(np.count_nonzero(density.covariance) == density.covariance[:, 0].size)


def parameters(term: Term) -> int:
    """About how many numbers it takes to write a term out."""
    density = components(term.widest.density)
    if isinstance(density, Correlated):
        width = density.mean.shape[1]
        return density.mean.size * (3 if is_diagonal(density) else (width + 5) // 2)
    if isinstance(density, Independent):
        return 3 * density.mean.size
    if isinstance(density, Categorical):
        return sum(table.size for table in density.probability)
    if isinstance(density, Poisson):
        return 2 * density.rate.size
    if isinstance(density, Offset):
        return density.log_factor.size
    assert isinstance(density, Multinomial)
    return 2 * density.probability.size


def require_size(size: int, limit: int, what: str, form: str) -> None:
    if size > limit:
        raise TooLarge(
            f"This model is too large for {form}: it needs about {size:,} {what}, and the limit is "
            f"{limit:,}. Fit it on fewer columns or classes, or fit a linear or naive model."
        )


def held(cell: Node, centre: np.ndarray | float, spread: float) -> Value:
    """A cell as a number whose square neither overflows nor underflows; any such for a gap."""
    low, high = float(np.min(centre)), float(np.max(centre))
    reach = FARTHEST * spread
    x = g.largest([cell.filled(low), max(low - reach, -LARGEST)])
    return g.untiny(g.smallest([x, min(high + reach, LARGEST)]), spread)


def held_columns(cells: Sequence[Node], mean: np.ndarray, variance: np.ndarray) -> list[Value]:
    spreads = np.sqrt(variance.min(axis=0)).tolist()
    return [held(cell, mean[:, j], spreads[j]) for j, cell in enumerate(cells)]


def _power(cell: Node, transform: Power) -> Value:
    z = (held(cell, transform.centre, transform.scale) - transform.centre) / transform.scale
    if transform.power == 1:
        return z
    log = g.log(Node("abs", z) + 1.0)

    def side(power: float) -> Value:
        return (Node("exp", log * power) - 1.0) / power if power else log

    return g.below(z, 0.0, 0.0 - side(2 - transform.power), side(transform.power))


def _transformed(cell: Node, transform: Transform) -> Node:
    if isinstance(transform, Lookup):
        value = g.entry(cell, transform.scores)
    elif isinstance(transform, Bins):
        x = cell.filled(0.0)
        value = g.total(g.below(edge, x, 1.0, 0.0) for edge in transform.edges)
    elif (transform.centre, transform.scale, transform.power) == (0, 1, 1):
        # This one may carry a level's index, which must stay exact.
        return cell
    else:
        value = _power(cell, transform)
    result = Node("below", cell.seen, 0.5, g.GAP, value)
    # Sharing this shows which of a density's columns can only be missing together.
    result.seen = cell.seen
    return result


def _log1p(x: Value, power: float) -> Value:
    """power * log(1 + x). Only a large power brings the rounding of 1 + x into view."""
    return (g.log1p(x) if power > 1e3 else g.log(x + 1.0)) * power


def independent_sums(density: Independent, cells: Cells, terms: np.ndarray) -> list[Value]:
    """What the kernels make of `terms`, which are laid out as `Independent.terms`."""
    present = [j for j, cell in enumerate(cells) if cell is not None]
    own = [cell for cell in cells if cell is not None]
    xs = held_columns(own, density.mean[:, present], density.variance[:, present])

    def part(x: Value, mean: float, factor: float, constant: float, *tail: float) -> Value:
        square = g.square((x - mean) * factor)
        return constant - (_log1p(square, tail[0]) if tail else square)

    return [
        g.total(cell.seen * part(x, *term) for cell, x, term in zip(own, xs, row, strict=True))
        for row in terms[:, present].tolist()
    ]


def _count(cell: Node) -> Value:
    return g.untiny(g.smallest([g.largest([cell.filled(0.0), 0.0]), LARGEST]))


class Scoring:
    """The expressions of one model over one row's `cells`, which are in the schema's order."""

    def __init__(
        self, model: Model, cells: Sequence[Node], measure: Measure, gaps: bool = True
    ) -> None:
        """Unless `gaps`, no column stands in for another, and such rows are `standing_in`."""
        self.model, self.cells, self._measure, self._gaps = model, cells, measure, gaps
        self.standing_in: list[Value] = []
        self._inputs: dict[tuple[int, Transform], Node] = {}
        self._measured: dict[tuple[int, tuple[Node | None, ...]], Measured] = {}
        self._terms: dict[tuple[int, frozenset[int]], list[Value]] = {}

    def probabilities(self) -> list[Value]:
        scores, log_priors = self._scores(), self.model.log_priors.tolist()
        possible = np.flatnonzero(self.model.priors > 0).tolist()
        # The largest likelihood comes off first, or far rows would round the prior away.
        top = g.largest(scores[c] for c in possible)
        joint = {c: scores[c] - top + log_priors[c] for c in possible}
        best = g.largest(joint.values())
        odds = {c: g.exp_or_zero(joint[c] - best) for c in possible}
        evidence = g.total(odds.values())
        return [odds[c] / evidence if c in odds else 0.0 for c in range(len(scores))]

    def faults(self) -> dict[int, Value]:
        """For each number column in use, 1 if its cell is one that Python refuses, and else 0."""
        found = {}
        for j in self.model.used.tolist():
            family, x = self.model.schema.families[j], self.cells[j].filled(0.0)
            if family in COUNTS:
                found[j] = g.below(x, 0.0, 1.0, g.below(LARGEST, x, 1.0, 0.0))
            elif family == "normal":
                found[j] = g.below(1.79e308, Node("abs", x), 1.0, 0.0)
        return found

    def inputs(self, term: Term, without: Iterable[int] = ()) -> tuple[AnyDensity, Cells]:
        """The term's density, and what it sees: as `StandIns.needed` gives that, if it has any."""
        cells = list(self._cells(term.widest, without))
        if (spares := term.stand_ins) is None:
            return term.density, cells
        seen, first = [0.0 if cell is None else cell.seen for cell in cells], len(term.columns)
        used: list[Value] = []
        for at, (sources, rivals) in enumerate(
            zip(spares.sources, spares.rivals, strict=True), first
        ):
            filled = g.total([*(seen[j] for j in sources), *(used[i] for i in rivals)])
            used.append(g.below(filled, len(sources) - 0.5, seen[at], 0.0))
            if (cell := cells[at]) is not None:
                cells[at] = Node("below", used[-1], 0.5, g.GAP, cell)
        if self._gaps:
            return spares.term.density, cells
        self.standing_in += used
        return term.density, cells[:first]

    def _cells(self, term: Term, without: Iterable[int]) -> Cells:
        cells: list[Node] = [self.cells[j] for j in term.columns]
        for at, key in enumerate(zip(term.columns, term.transforms or (), strict=False)):
            # Records compare by identity, so one transform is written once however often it is met.
            if key not in self._inputs:
                self._inputs[key] = _transformed(cells[at], key[1])
            cells[at] = self._inputs[key]
        absent = set(without)
        return [None if j in absent else cell for j, cell in zip(term.columns, cells, strict=True)]

    def measured(self, density: Correlated, cells: Cells) -> Measured:
        key = id(density), tuple(cells)
        if key not in self._measured:
            own, present = _present(density, cells)
            zeros: list[Value] = [0.0] * len(density.mean)
            self._measured[key] = (
                self._measure(own, present) if present else Measured(zeros, zeros, 0.0)
            )
        return self._measured[key]

    def _scores(self) -> list[Value]:
        """As `Model.scores`: columns that some classes never had measured come in last."""
        groups, floor = self.model.unmeasured, np.maximum(self.model.log_priors, -700.0).tolist()
        absent = frozenset(j for group in groups for j in group.columns)
        scores = before = self._sum_terms(absent)
        for group in groups:
            absent -= set(group.columns)
            after = self._sum_terms(absent)
            seeing = [c for c in range(len(scores)) if c not in group.classes]
            step = {c: after[c] - before[c] for c in seeing}
            joint = {c: scores[c] + floor[c] for c in seeing}
            top = g.largest(joint.values())
            odds = {c: joint[c] - top for c in seeing}
            average = g.log_sum_exp([odds[c] + step[c] for c in seeing])
            average -= g.log_sum_exp(list(odds.values()))
            scores = [score + step.get(c, average) for c, score in enumerate(scores)]
            before = after
        return scores

    def _sum_terms(self, absent: frozenset[int]) -> list[Value]:
        parts = []
        for at, term in enumerate(self.model.terms):
            key = at, absent.intersection(term.widest.columns)
            if term.weight and not absent.issuperset(term.widest.columns):
                if key not in self._terms:
                    scores = self._log_likelihood(*self.inputs(term, absent))
                    self._terms[key] = [score * term.weight for score in scores]
                parts.append(self._terms[key])
        return [g.total(part[c] for part in parts) for c in range(len(self.model.classes))]

    def _log_likelihood(self, density: AnyDensity, cells: Cells) -> list[Value]:
        """By class, and all off by the same amount if that is simpler."""
        if isinstance(density, Mixture):
            scores = self._log_likelihood(density.components, cells)
            parts = [a + b for a, b in zip(scores, np.log(density.share).tolist(), strict=True)]
            return [g.log_sum_exp(own) for own in by_class(density, parts)]
        if isinstance(density, Correlated):
            return self._correlated(density, cells)
        if isinstance(density, Independent):
            return independent_sums(density, cells, density.terms)
        present = {j: cell for j, cell in enumerate(cells) if cell is not None}
        classes = range(len(self.model.classes))
        if isinstance(density, Categorical):
            tables = {j: t.tolist() for j in present if (t := density.log_tables[j]).any()}
            return [g.total(g.entry(present[j], tables[j][c]) for j in tables) for c in classes]
        if isinstance(density, Offset):
            factors = density.log_factor.tolist()
            return [g.total(present[j].seen * own[j] for j in present) for own in factors]
        counts = {j: _count(cell) for j, cell in present.items()}
        if isinstance(density, Poisson):
            logs, rate = np.log(density.rate).tolist(), density.rate.tolist()
            return [
                g.total(counts[j] * logs[c][j] - present[j].seen * rate[c][j] for j in counts)
                for c in classes
            ]
        return _multinomial(density, cells, counts)

    def _correlated(self, density: Correlated, cells: Cells) -> list[Value]:
        distance, log_det, dimensions = self.measured(density, cells)
        density, present = _present(density, cells)
        linear = _linear(density, present)
        scores = [(a + b) * -0.5 for a, b in zip(distance, log_det, strict=True)]
        if density.tails is not None:
            constants = density.log_constant(np.zeros((1, 1)), np.arange(len(present) + 1.0))
            for c, dof in enumerate(density.tails.dof.tolist()):
                excess = distance[c] * float(1 / (dof * density.tails.stretch[c]))
                decay = _log1p(excess, dof) * (dimensions / dof + 1.0)
                scores[c] = g.pick(dimensions, constants[c].tolist()) - (log_det[c] + decay) * 0.5
        if not isinstance(dimensions, Node):
            # The measure assumed every cell. It also serves a row with none, which is no evidence.
            return [present[0].seen * score for score in linear or scores]
        if linear:
            whole = len(present) - 0.5
            return [g.below(dimensions, whole, a, b) for a, b in zip(scores, linear, strict=True)]
        return scores


def _multinomial(density: Multinomial, cells: Cells, counts: dict[int, Value]) -> list[Value]:
    draws, scores = g.total(counts.values()), []
    gaps = [1.0 if cell is None else 1.0 - cell.seen for cell in cells]
    for chances, logs in zip(density.probability, density.log_probability.tolist(), strict=True):
        lost = g.total(gap * chance for gap, chance in zip(gaps, chances.tolist(), strict=True))
        counted = g.log(g.largest([1.0 - lost, 1e-15]))
        scores.append(g.total(counts[j] * logs[j] for j in counts) - draws * counted)
    return scores


def _present(density: Correlated, cells: Cells) -> tuple[Correlated, list[Node]]:
    columns = np.flatnonzero([cell is not None for cell in cells])
    own = density if len(columns) == len(cells) else density.marginal(columns)
    return own, [cell for cell in cells if cell is not None]


def _linear(density: Correlated, cells: Sequence[Node]) -> list[Value]:
    """The scores of a row with no gap, if they are linear. They keep the digits of far rows."""
    if density.slopes is None:
        return []
    xs = held_columns(cells, density.mean, density.covariance.diagonal(0, 1, 2))
    centred = [x - centre for x, centre in zip(xs, density.centre.tolist(), strict=True)]
    return [
        g.total(x * slope for x, slope in zip([*centred, 1.0], slopes, strict=True))
        for slopes in density.slopes[: len(density.mean)].tolist()
    ]


def by_class(density: Mixture, parts: Sequence[Value]) -> list[Sequence[Value]]:
    """Values by component, gathered by class."""
    edges = density.edges.tolist()
    return [parts[edges[c] : edges[c + 1]] for c in range(len(density.sizes))]
