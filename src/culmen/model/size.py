"""A group's own size, at which it borrows a rule that several groups share."""

from __future__ import annotations

import numpy as np
from msgspec.structs import replace

from culmen.families.base import expect
from culmen.model.term import Term
from culmen.model.transforms import Bins, Power, Transform
from culmen.tables.schema import Record, Schema

_FAINT, _OFTEN = 0.55, 0.05


class Size(Record, frozen=True):
    """Where the shared rule has x in a column, the group has `shift + scale * x`."""

    shift: np.ndarray
    scale: np.ndarray
    cut_error: float
    """The standard error that its uncertain size gives to the group's log odds."""
    weight: float
    """The factor on the evidence: for that, and for how far apart the group's classes lie."""
    mistaken: float = 0.0
    """The chance that the group is all of one class, and has been taken for another."""

    @property
    def is_vague(self) -> bool:
        """Whether the group's calls say little."""
        return self.weight < _FAINT or self.mistaken > _OFTEN

    def terms(self, shared: tuple[Term, ...]) -> tuple[Term, ...]:
        return tuple(
            replace(self._moved(term), weight=term.weight * self.weight) for term in shared
        )

    def ends(
        self, schema: Schema, shared: dict[str, tuple[float, float]]
    ) -> dict[str, tuple[float, float]]:
        """The shared rule's ranges or limits, at this size."""
        places = {name: j for j, name in enumerate(schema.names)}
        moved = {
            name: self.shift[places[name]] + self.scale[places[name]] * np.array(pair)
            for name, pair in shared.items()
        }
        return {name: (float(low), float(high)) for name, (low, high) in moved.items()}

    def _moved(self, term: Term) -> Term:
        shift, scale = self.shift[term.index], self.scale[term.index]
        if spare := term.stand_ins:
            term = replace(term, stand_ins=replace(spare, term=self._moved(spare.term)))
        if not shift.any() and (scale == 1).all():
            return term
        transforms = term.transforms or ()
        as_measured = all(
            t.is_identity if isinstance(t, Power) else not isinstance(t, Bins) for t in transforms
        )
        if not transforms or (as_measured and term.density.joint):
            return replace(term, density=term.density.in_units(shift, scale))
        return replace(
            term, transforms=tuple(map(_undoing, transforms, shift.tolist(), scale.tolist()))
        )

    def check(self, schema: Schema) -> None:
        expect("shift", self.shift, (len(schema.names),))
        expect("scale", self.scale, (len(schema.names),), 0.0, strict=True)
        expect("size", np.array([self.cut_error, self.weight, self.mistaken]), (3,), 0.0)
        if any(self.shift[j] or self.scale[j] != 1 for j in schema.categories):
            raise ValueError("a category has no size")


def _undoing(transform: Transform, shift: float, scale: float) -> Transform:
    """The transform that makes of `shift + scale * x` what this one makes of x."""
    if isinstance(transform, Power):
        return Power(shift + scale * transform.centre, scale * transform.scale, transform.power)
    if isinstance(transform, Bins):
        return Bins(tuple(shift + scale * edge for edge in transform.edges))
    return transform
