"""A study as files for a paper: each picture as SVG and PDF, and each table as CSV."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from culmen.atomic import replacing
from culmen.errors import listing, warn
from culmen.files import writers
from culmen.report import data, equations, methods, pictures, records
from culmen.report.images import Drawing
from culmen.study import frames
from culmen.tables.grouping import group_codes

if TYPE_CHECKING:
    from culmen.study.result import Study

_GROUPS = 30
"""The most that get pictures of their own."""
_FORMATS = ("svg", "pdf")


def write_figures(
    result: Study,
    folder: str | os.PathLike[str],
    identifiers: Mapping[str, Any] | None = None,
    kept: Sequence[Path] = (),
) -> None:
    """`identifiers` are as the report takes them. None of the files `kept` is written over."""
    folder, drawings = Path(folder), _drawings(result)
    tables = [*frames.named(result), *_of_rows(result, identifiers or {}), _coefficients(result)]
    tables = [(name, frame) for name, frame in tables if len(frame)]
    texts = {"methods.txt": methods.paragraphs(result), "equation.txt": _equations(result)}
    texts = {name: paragraphs for name, paragraphs in texts.items() if paragraphs}
    folder.mkdir(parents=True, exist_ok=True)
    names = [f"{name}.{form}" for name in drawings for form in _FORMATS]
    names += [*(f"{name}.csv" for name, _ in tables), *texts, "captions.csv"]
    coming = [path for path in kept if not path.exists()]
    writers.check_outputs([*(folder / name for name in names), *coming], kept)
    if (folder / "captions.csv").exists():
        found = (
            path for path in folder.iterdir() if path.suffix in (".svg", ".pdf", ".csv", ".txt")
        )
        if older := sorted(path.name for path in found if path.name not in names):
            warn(f"{folder} also holds files that are not of this study: {listing(older)}.")
    if result.rows_streamed and result.rows_streamed > result.batch.values.count:
        warn(
            f"The tables and figures are of {result.batch.values.count:,} labelled rows of this "
            "large table. To call its other rows, use predict."
        )
    for name, frame in tables:
        writers.write([frame], folder / f"{name}.csv")
    for name, paragraphs in texts.items():
        _write(folder / name, ("\n\n".join(paragraphs) + "\n").encode(errors="replace"))
    captions = [(name, one.caption) for name, one in drawings.items() if _draw(one, folder / name)]
    frame = pl.DataFrame(captions, {"figure": pl.String, "caption": pl.String}, orient="row")
    writers.write([frame], folder / "captions.csv")
    if len(result.parts) > _GROUPS:
        warn(f"Only the first {_GROUPS} groups get pictures. Draw others from the result's parts.")


def _write(path: Path, content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)


def _draw(drawing: Drawing, stem: Path) -> bool:
    try:
        with warnings.catch_warnings(record=True) as raised:
            warnings.simplefilter("always")
            images = drawing.images(*_FORMATS)
    except Exception as error:
        warn(drawing.left_out(error))
        return False
    if any("Glyph" in str(warning.message) for warning in raised):
        warn("The PDF figures' font lacks some letters of your names. The SVG figures have them.")
    for form, image in zip(_FORMATS, images, strict=True):
        _write(stem.with_name(f"{stem.name}.{form}"), image)
    return True


def _drawings(result: Study) -> dict[str, Drawing]:
    """By names that any file system takes, and tells apart."""
    separation = data.separation_of(result) if result.parts else None
    found: dict[str, Drawing] = {}
    for drawing in [
        *pictures.main(result, _GROUPS, brief=False),
        *pictures.columns(result),
        *([] if separation is None else pictures.distances(separation)),
        *pictures.performance(result),
        *pictures.learning(result),
        *pictures.normality(result, _GROUPS),
    ]:
        name = re.sub(r"\W+", "_", drawing.name).strip("_").casefold()[:60]
        found[f"{name}_{len(found)}" if name in found else name] = drawing
    return found


def _of_rows(result: Study, identifiers: Mapping[str, Any]) -> Iterator[tuple[str, pl.DataFrame]]:
    batch = result.batch
    places = (
        {"row": np.arange(batch.values.count)} if result.lines is None else {"line": result.lines}
    )
    columns: dict[str, Any] = dict(places)
    if result.by:
        codes, keys = group_codes(batch.values, batch.schema, result.by)
        columns["group"] = pl.Series([*keys, None], dtype=pl.String).gather(codes)

    def placed(rows: np.ndarray, frame: pl.DataFrame) -> pl.DataFrame:
        taken = {*columns, *frame.columns}
        named = {f"{k}_input" if k in taken else k: cells for k, cells in identifiers.items()}
        return pl.DataFrame(columns | named, strict=False)[rows].hstack(frame)

    suspects = frames.suspects(result)
    yield (
        "suspects",
        placed(suspects["row"].to_numpy(), suspects.drop("row", *columns, strict=False)),
    )
    rows, labels = np.flatnonzero(result.scored), pl.Series(result.classes)
    chances = result.probabilities[rows]
    held = {
        "class": labels.gather(batch.codes[rows]),
        "likeliest": labels.gather(chances.argmax(1)),
    }
    each = {f"p_{label}": chances[:, c] for c, label in enumerate(result.classes)}
    yield "held_out", placed(rows, pl.DataFrame(held | each))
    if len(rows := np.flatnonzero(batch.codes < 0)):
        yield "calls", placed(rows, records.decisions(result, rows))


def _equations(result: Study) -> list[str]:
    found: list[str] = []
    for group, rule, refusal in equations.each(result):
        heading = "" if group is None else f"Where {result.by} is {group}"
        found += filter(None, [heading, refusal or str(rule)])
    return found


def _coefficients(result: Study) -> tuple[str, pl.DataFrame]:
    rows = [
        (group, str(label), *row)
        for group, rule, _ in equations.each(result)
        if rule is not None
        for label, *row in rule.rows()
    ]
    kinds = dict.fromkeys(["group", "class", "term"], pl.String)
    numbers = dict.fromkeys(["coefficient", "low", "high"], pl.Float64)
    frame = pl.DataFrame(rows, {**kinds, **numbers}, orient="row").fill_nan(None)
    return "equation", frame if result.by else frame.drop("group")
