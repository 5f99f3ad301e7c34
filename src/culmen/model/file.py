"""The model file: versioned JSON that holds numbers and names, never code or rows."""

import os
import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import astuple, replace

from culmen import limits
from culmen.atomic import replacing
from culmen.errors import DataError, listing
from culmen.families.base import expect
from culmen.families.recipe import Kind
from culmen.families.registry import (
    FAMILIES,
    NORMAL,
    TEXT,
    AnySummary,
    families_of,
    family_of,
)
from culmen.model import indicators
from culmen.model.calibration import MARKS, Calibration, Tallies
from culmen.model.extent import Extent, by_name
from culmen.model.grouped import Fitted, Grouped
from culmen.model.model import Model
from culmen.model.recipe import make_recipe, user_priors
from culmen.tables.labels import sort_classes
from culmen.tables.schema import Record

FORMAT, VERSION = "culmen model", 2


class _Header(msgspec.Struct):
    format: str = ""
    version: int = 0


class _Document(Record, frozen=True, omit_defaults=True):
    format: str
    version: int
    model: Model | None = None
    grouped: Grouped | None = None


def _to_list(value: np.ndarray | Calibration) -> Any:
    if isinstance(value, Calibration):
        return value.tallies if value.confusion else _to_list(value.tally)
    whole = (abs(value) < 2**53).all() and (value == np.rint(value)).all()
    return (value.astype(np.int64) if whole else value).tolist()


def _from_list(kind: type, value: Any) -> np.ndarray | Calibration:
    if kind is Calibration:
        fields = value if isinstance(value, dict) else {"tally": value}
        return Calibration(msgspec.convert(fields, Tallies, dec_hook=_from_list))
    array = np.array(value)
    if array.dtype.kind not in "if":
        raise ValueError("Expected an array of numbers")
    return array.astype(np.float64)


def _readable(text: bytes) -> bytes:
    """Indent, but keep each list of numbers on one line."""
    indented = msgspec.json.format(text, indent=1)
    # A real line break occurs only outside strings, so user text is never touched.
    return (
        re.sub(rb"\[\n[-+.,e\d\n ]+\]", lambda found: found[0].translate(None, b"\n "), indented)
        + b"\n"
    )


def _as_stored(model: Model) -> Model:
    """Without the terms that follow from its blend, or from the rule that it borrows."""
    if model.size:
        return replace(model, terms=(), calibration=None)
    return replace(model, terms=()) if model.blend else model


def save(model: Fitted, path: str | os.PathLike[str]) -> None:
    model = model.with_members(_as_stored)
    if isinstance(model, Grouped):
        model = replace(model, shared=model.shared and _as_stored(model.shared))
        document = _Document(FORMAT, VERSION, grouped=model)
    else:
        document = _Document(FORMAT, VERSION, model)
    text = _readable(msgspec.json.encode(document, enc_hook=_to_list))
    limits.require(
        len(text), limits.MODEL_FILE_BYTES, "bytes for a model file", "Use fewer columns."
    )
    with replacing(path) as draft:
        draft.write_bytes(text)


def load(path: str | os.PathLike[str]) -> Fitted:
    path = Path(path)
    limits.require(
        path.stat().st_size, limits.MODEL_FILE_BYTES, f"bytes in {path}", "Is it a model?"
    )
    text = path.read_bytes()
    try:
        header = msgspec.json.decode(text, type=_Header)
    except (ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise DataError(f"{path} is damaged, or is not a culmen model file: {error}.") from None
    if header.format != FORMAT:
        raise DataError(f"{path} is not a culmen model file.")
    if header.version > VERSION:
        raise DataError(
            f"{path} was saved by a newer culmen (format {header.version}; this one reads up to "
            f"{VERSION}). Upgrade culmen."
        )
    try:
        if header.version < 1:
            raise ValueError("it has no format version")
        document = msgspec.json.decode(text, type=_Document, dec_hook=_from_list)
        model = document.model or document.grouped
        if model is None or (document.model and document.grouped):
            raise ValueError("it needs either `model` or `grouped`")
        with np.errstate(all="ignore"):
            shared = document.grouped.shared if document.grouped else None
            shared = shared and _checked(shared)
            model = model.with_members(partial(_checked, shared=shared))
            if isinstance(model, Grouped):
                model = replace(model, shared=shared)
                _check_grouped(model)
    except (ValueError, OverflowError, RecursionError, msgspec.MsgspecError) as error:
        raise DataError(
            f"{path} is damaged: {str(error).rstrip('.')}. Fit the model again."
        ) from None
    return model.with_members(_with_limits) if header.version == 1 else model


def _with_limits(model: Model) -> Model:
    """Format 1 has no limits, so they are set from the ranges, which may hold typos."""
    if not model.ranges:
        return model
    extent = Extent.of_bounds(np.array(list(model.ranges.values())).T, float(model.counts.sum()))
    return replace(model, limits=by_name(list(model.ranges), extent.floor, extent.ceiling))


def _check_grouped(grouped: Grouped) -> None:
    groups, columns = grouped.groups, set(grouped.columns)
    if not groups or list(groups) != sorted(set(groups)) or len(groups) != len(grouped.models):
        raise ValueError("groups must be distinct and in order, with a model for each")
    if not columns >= set(grouped.by_columns) or len(columns) != len(grouped.columns):
        raise ValueError("`columns` must be distinct, and hold `by`")
    if {len(key) for key in grouped.keys} != {len(set(grouped.by_columns))} or not grouped.keys[0]:
        raise ValueError("each group needs a level of each column of `by`")
    sort_classes(grouped.classes)
    families = dict(zip(grouped.schema.names, grouped.schema.families, strict=True))
    families = {name: families[name] for name in families.keys() - grouped.by_columns}
    for model in grouped.models:
        if tuple(families.get(name) for name in model.schema.names) != model.schema.families:
            raise ValueError("the groups' models disagree about their columns")


def _checked(model: Model, shared: Model | None = None) -> Model:
    """With the terms that `save` left out. Kernels trust shapes, so every one is checked here."""
    _check(model)
    if (size := model.size) is not None:
        outline = model.classes, astuple(model.schema)
        if not shared or model.terms or outline != (shared.classes, astuple(shared.schema)):
            raise ValueError("a model with a `size` must match `shared`, and have no terms")
        size.check(model.schema)
        model = replace(model, terms=size.terms(shared.terms), calibration=shared.calibration)
    if (blend := model.blend) is not None:
        if model.terms or model.recipe.kind != "auto":
            raise ValueError("only the default model has a `blend`, in place of its terms")
        _check_summaries(model, blend.plain, "naive")
        blend.check(len(model.classes), model.schema)
        model = replace(model, terms=blend.terms(model.summary_of(blend.plain)))
    _check_terms(model)
    return model


def _check(model: Model) -> None:
    schema, recipe, classes = model.schema, model.recipe, len(model.classes)
    width = len(schema.names)
    if not width or len(set(schema.names)) != width or len(schema.families) != width:
        raise ValueError("each column needs one name of its own and one family")
    if unknown := set(schema.families) - set(FAMILIES):
        raise ValueError(f"there is no family {listing(sorted(unknown))}")
    categorical = [name for j, name in enumerate(schema.names) if family_of(schema, j).has_levels]
    if set(schema.levels) != set(categorical):
        raise ValueError("`levels` must list the categorical columns")
    if any(list(levels) != sorted(set(levels)) for levels in schema.levels.values()):
        raise ValueError("levels must be distinct and in order")
    if not classes or sort_classes(model.classes) != model.classes:
        raise ValueError("classes must be distinct and in order")
    settings = {name: getattr(recipe, name) for name in ("shrinkage", "pooling", "smoothing")}
    make_recipe(
        recipe.kind, priors=user_priors(recipe), random_state=recipe.random_state, **settings
    )
    expect("counts", model.counts, (classes,), 0.0)
    expect("priors", model.priors, (classes,), 0.0)
    if abs(model.priors.sum() - 1) > 1e-9 or not model.counts.any():
        raise ValueError("`priors` must sum to 1, and `counts` to more than 0")
    if model.calibration is not None:
        expect("calibration", model.calibration.tally, (2, len(MARKS)), 0.0)
        if confusion := model.calibration.confusion:
            confusion.check(classes)
    for group in model.unmeasured:
        fits = group.columns and set(group.columns) <= set(range(width))
        if not fits or not set(group.classes) < set(range(classes)):
            raise ValueError("`unmeasured` names a column or class that the model lacks")
    if model.cases is not None:
        expect("cases", model.cases, (classes,), 0.0)
    for ends in (model.ranges, model.limits):
        if not ends.keys() <= set(schema.names) or any(a > b for a, b in ends.values()):
            raise ValueError("`ranges` and `limits` need a low and a high end for known columns")
    for name, known in model.indicators.items():
        if (
            recipe.kind != "linear"
            or list(known) != sorted(set(known) & set(schema.levels.get(name, ())))
            or name not in schema.levels
        ):
            raise ValueError("`indicators` must list the levels of a linear model's categories")
    if not schema.groups.keys() <= set(families_of(recipe.kind)):
        raise ValueError("the model has a family that its kind cannot")
    if schema.texts != tuple(schema.names[j] for j in TEXT.columns(schema)):
        raise ValueError("`texts` must list the text columns")
    if set(model.weightless) & set(model.classes):
        raise ValueError("a class with no weight cannot have been learnt")
    if model.learned is not None:
        _check_summaries(model, model.learned, recipe.kind)


def _check_terms(model: Model) -> None:
    schema, classes, width = model.schema, len(model.classes), len(model.schema.names)
    for term in model.terms:
        term.check(classes, width)
        if (shares := term.density.level_shares) and term.transforms is None:
            _check_levels(model, [schema.names[j] for j in term.columns], shares)
    pictured = [(j, term) for term in model.terms if term.describes for j in term.columns]
    if len(dict(pictured)) < len(pictured):
        raise ValueError("two describing terms share a column")
    if any(type(term.density) not in family_of(schema, j).densities for j, term in pictured):
        raise ValueError("a describing term does not suit the family of its columns")


def _check_summaries(model: Model, blocks: Mapping[str, AnySummary], kind: Kind) -> None:
    schema = model.schema
    widths = {family: len(columns) for family, columns in schema.groups.items()}
    if model.indicators:
        widths[NORMAL.name] = widths.get(NORMAL.name, 0) + len(indicators.coded(model.indicators))
    if set(blocks) != set(widths):
        raise ValueError("`learned` needs a summary for each family")
    for family, block in blocks.items():
        if type(block) not in FAMILIES[family].summaries or not block.suits(kind):
            raise ValueError(f"`learned` has the wrong kind of summary for {family} columns")
        block.check(len(model.classes), widths[family])
        if tables := block.level_counts:
            _check_levels(model, [schema.names[j] for j in schema.categories], tables)


def _check_levels(model: Model, names: list[str], tables: Sequence[np.ndarray]) -> None:
    for name, table in zip(names, tables, strict=True):
        if table.shape[1] != len(model.schema.levels.get(name, ())):
            raise ValueError(f"the table of {name!r} does not match its levels")
