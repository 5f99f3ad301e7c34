"""What the calculator's form needs to know of each model."""

from __future__ import annotations

import math
from typing import Any

from culmen.errors import DataError
from culmen.export import TooLarge
from culmen.export.javascript import to_javascript
from culmen.families.registry import family_of
from culmen.model.certainty import required_odds
from culmen.model.grouped import Fitted
from culmen.model.model import Model
from culmen.plot import style
from culmen.report.page import Calculator, Part
from culmen.text.words import number

CERTAINTIES = (0.8, 0.9, 0.95, 0.99)
MOST_FIELDS = 200
MOST_BYTES = 5_000_000
"""Of all the groups' scoring functions together."""


def calculator(fitted: Fitted) -> list[Part]:
    """The calculator, or the reason why there is none."""
    models = tuple(fitted.members.values())
    try:
        scorers = _scorers(models)
    except DataError as error:
        return [(f"This page has no calculator. {error}")]
    slots = {label: c for c, label in enumerate(fitted.classes)}
    return [
        ("Type what was measured and leave the rest blank. Nothing leaves this page."),
        Calculator(
            [_form(model, slots) for model in models],
            scorers,
            fitted.by,
            list(filter(None, fitted.members)),
        ),
    ]


def _scorers(models: tuple[Model, ...]) -> list[str]:
    remedy = "Score new rows with culmen predict, or from Python."
    scorers, size = [], 0
    for model in models:
        if len(model.used) > MOST_FIELDS:
            raise TooLarge(f"The model has {len(model.used):,} columns: too many to type. {remedy}")
        scorers.append(to_javascript(model))
        if (size := size + len(scorers[-1])) > MOST_BYTES:
            raise TooLarge(f"It would take more than {MOST_BYTES / 1e6:g} MB. {remedy}")
    return scorers


def _form(model: Model, slots: dict[Any, int]) -> dict[str, Any]:
    return {
        "classes": [str(label) for label in model.classes],
        "colours": [style.Look(slots[label]).colour for label in model.classes],
        "priors": model.priors.tolist(),
        # JSON has no infinity, and null stands for it.
        "required": {
            str(level): [
                None if math.isinf(needed) else needed
                for needed in required_odds(model, level).tolist()
            ]
            for level in CERTAINTIES
        },
        "width": len(model.schema.names),
        "fields": [_field(model, j) for j in model.used.tolist()],
    }


def _field(model: Model, column: int) -> dict[str, Any]:
    name = model.schema.names[column]
    field: dict[str, Any] = {"name": name, "column": column}
    if name in model.schema.levels:
        return field | {"levels": model.schema.levels[name]}
    if name not in model.ranges:
        return field | {"hint": "", "signed": family_of(model.schema, column).support.least < 0}
    low, high = model.ranges[name]
    hint = f"{number(low)} to {number(high)}"
    return field | {"range": [low, high], "hint": hint, "signed": bool(low - (high - low) / 4 < 0)}
