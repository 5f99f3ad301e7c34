"""Why each row got its class, in words."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING

import numpy as np

from culmen.kernels.threads import spans
from culmen.model.contributions import contributions
from culmen.tables.schema import Schema
from culmen.tables.values import Values

if TYPE_CHECKING:
    from culmen.model.model import Model

BLANK = "(blank)"
_WORDS = 3
_SLIGHT = 0.005
"""Log odds that would be written as 0.00."""
_CELLS = 1 << 22


def shown(values: Values, schema: Schema, j: int) -> list[float | str]:
    """A column's cells as a person would give them. Of a text, only its beginning."""
    name, cells = schema.names[j], values.select(np.array([j])).dense()[:, 0]
    if name in schema.texts and values.documents is not None:
        texts = values.documents.at(cells).to_list()
        return [textwrap.shorten(text, 40, placeholder="…") or BLANK for text in texts]
    levels = schema.levels.get(name)
    return [BLANK if x != x else x if levels is None else levels[int(x)] for x in cells.tolist()]


def titled(name: str, value: float | str) -> str:
    return f"{name} = {value if isinstance(value, str) else format(value, '.10g')}"


def _rivals(model: Model, values: Values) -> tuple[np.ndarray, np.ndarray]:
    """Each row's likeliest class, and the next."""
    order = np.argsort(-model.posterior(values, True, 1), axis=1, kind="stable")
    return order[:, 0], order[:, min(1, order.shape[1] - 1)]


def telling_words(
    model: Model, values: Values, most: int
) -> dict[int, list[list[tuple[str, float]]]]:
    """By text column and row: words, with their log odds for the likeliest class over the next."""
    found = {}
    for term in model.terms:
        if term.weight and model.schema.names[term.columns[0]] in model.schema.texts:
            each = term.density.words(term.inputs(values), *_rivals(model, values), most)
            for j, rows in zip(term.columns, each or (), strict=each is not None):
                found[j] = [[(word, odds * term.weight) for word, odds in row] for row in rows]
    return found


def reasons(model: Model, values: Values, count: int) -> np.ndarray:
    """As (rows, count): the columns that most favour the likeliest class over the next.

    Each is text, with the log odds that it adds; or `None` where no more favour it.
    """
    out = np.full((values.count, count), None, object)
    for span in spans(values.count, max(_CELLS // (values.width * len(model.classes)), 1)):
        part = values.slice(*span)
        parts, (called, rival) = contributions(model, part), _rivals(model, part)
        rows = np.arange(part.count)
        odds = parts[rows, :, called] - parts[rows, :, rival]
        strongest = np.argsort(-odds, axis=1, kind="stable")[:, :count]
        words = telling_words(model, part, 3 * _WORDS)
        for j in np.unique(strongest).tolist():
            at, places = np.nonzero((strongest == j) & (odds[:, [j]] > _SLIGHT))
            name = model.schema.names[j]
            if j in words:
                named = ([word for word, own in words[j][row] if own > 0] for row in at.tolist())
                titles = [f"{name}: {', '.join(some[:_WORDS])}" if some else name for some in named]
            else:
                cells = shown(part.select(np.array([j])).take(at), model.schema.select([j]), 0)
                titles = [titled(name, cell) for cell in cells]
            sizes = odds[at, j].tolist()
            out[span[0] + at, places] = [
                f"{t} ({x:+.2f})" for t, x in zip(titles, sizes, strict=True)
            ]
    return out
