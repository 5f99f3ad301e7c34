"""A model as an expression of one row: what `Model` computes, for languages other than Python."""

from __future__ import annotations

import numpy as np

from culmen.expr import graph as g
from culmen.expr.graph import Cells, Node, Value
from culmen.expr.matrices import softmax
from culmen.expr.tails import fisher, log_tail
from culmen.families.registry import composition_columns, family_of
from culmen.model.model import Model
from culmen.model.term import Term
from culmen.model.transforms import Transform


class Expression:
    """The expressions of a model over one row's `cells`, which are in the schema's order."""

    def __init__(self, model: Model, cells: Cells) -> None:
        self.model, self.cells = model, cells
        self._inputs: dict[tuple[int, Transform], Node] = {}
        self._terms: dict[tuple[int, frozenset[int]], list[Value]] = {}

    def probabilities(self) -> list[Value]:
        scores, log_priors = self._scores(), self.model.log_priors.tolist()
        if self.model.telling:
            measured = g.smallest([self.has_data(), 1.0])
            scores = [score * measured for score in scores]
        possible = np.flatnonzero(self.model.priors > 0).tolist()
        found = softmax([scores[c] for c in possible], [log_priors[c] for c in possible])
        chances = dict(zip(possible, found, strict=True))
        return [chances.get(c, 0.0) for c in range(len(scores))]

    def faults(self) -> dict[int, Value]:
        """For each number column in use, 1 if its cell is one that Python refuses, and else 0."""
        found = {}
        for j in self.model.used.tolist():
            family = family_of(self.model.schema, j)
            if not family.has_levels:
                cell = self.cells[j]
                fault = family.support.expression(cell.filled(0.0))
                found[j] = cell.seen * fault if family.support.excludes(np.zeros(())) else fault
        return found

    def impossible(self) -> dict[int, Value]:
        """As `Model.impossible`: by column, 1 or 0."""
        found = {}
        for j, floor, ceiling in zip(
            *(array.tolist() for array in self.model.limited), strict=True
        ):
            x = self.cells[j].filled(floor)
            found[j] = g.below(x, floor, 1.0, g.below(ceiling, x, 1.0, 0.0))
        return found

    def has_data(self) -> Value:
        """As `Model.has_data`: above 0, or 0."""
        drawn = set(composition_columns(self.model.schema))
        return g.total(
            g.largest([self.cells[j].filled(0.0), 0.0]) if j in drawn else self.cells[j].seen
            for j in self.model.used.tolist()
        )

    def typicality(self) -> list[Value]:
        """As `Model.typicality`."""
        blind = [frozenset(self.model.blind_columns(c)) for c in range(len(self.model.classes))]
        tails = {columns: self._combined_tails(columns) for columns in set(blind)}
        return [tails[columns][c] for c, columns in enumerate(blind)]

    def _combined_tails(self, absent: frozenset[int]) -> list[Value]:
        parts, tests = [], []
        for term in self.model.terms:
            if term.describes and not absent.issuperset(term.widest.columns):
                cells = self._cells(term, absent)
                if tails := term.widest.density.typicality_expression(cells):
                    parts.append(tails)
                    tests.append(g.smallest([g.count_seen(cells), 1.0]))
        if len(parts) < 2:
            return parts[0] if parts else [1.0] * len(self.model.classes)
        count = g.total(tests)
        return [fisher(list(map(log_tail, tails)), count) for tails in zip(*parts, strict=True)]

    def _cells(self, term: Term, absent: frozenset[int]) -> Cells:
        """What the density of `term.widest` sees."""
        widest = term.widest
        cells = [self.cells[j] for j in widest.columns]
        for at, key in enumerate(zip(widest.columns, widest.transforms or (), strict=False)):
            # Records compare by identity, so one transform is written once however often it is met.
            if key not in self._inputs:
                self._inputs[key] = key[1].expression(cells[at])
            cells[at] = self._inputs[key]
        cells = [g.GAP if j in absent else c for j, c in zip(widest.columns, cells, strict=True)]
        return cells if term.stand_ins is None else term.stand_ins.needed_cells(cells)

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
                    scores = term.widest.density.expression(self._cells(term, absent))
                    self._terms[key] = [score * term.weight for score in scores]
                parts.append(self._terms[key])
        return [g.total(part[c] for part in parts) for c in range(len(self.model.classes))]
