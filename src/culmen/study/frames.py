"""A study's results as Polars frames, and as plain data for JSON."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from culmen.study import descriptives
from culmen.study.checks import Check
from culmen.study.importance import Worth
from culmen.tables.batch import Batch

if TYPE_CHECKING:
    from culmen.study.result import Study

_LISTED = 100_000
"""Columns x classes past which JSON gives no descriptive table."""


def by_group(study: Study, table: Callable[[Study], pl.DataFrame | None]) -> pl.DataFrame:
    """A table of the study or, after a column `group`, of each of its groups."""
    if not study.parts:
        return pl.DataFrame() if (frame := table(study)) is None else frame
    found = [
        frame.select(pl.lit(name).alias("group"), pl.all())
        for name, part in study.parts.items()
        if (frame := table(part)) is not None and len(frame)
    ]
    return pl.concat(found, how="diagonal_relaxed") if found else pl.DataFrame()


def _described(study: Study, columns: Callable[[Batch], dict[str, Any]]) -> pl.DataFrame:
    def table(part: Study) -> pl.DataFrame:
        batch = descriptives.rows_of(part.batch, study.sample_of)
        return pl.DataFrame(columns(batch), nan_to_null=True, strict=False)

    return by_group(study, table)


def measurements(study: Study) -> pl.DataFrame:
    return _described(study, descriptives.measurement_columns)


def categories(study: Study) -> pl.DataFrame:
    return _described(study, descriptives.category_columns)


def checks(study: Study) -> pl.DataFrame:
    kinds = [pl.String, pl.String, pl.Float64, pl.Float64, pl.Float64, pl.String]
    schema = dict(zip(Check._fields, kinds, strict=False))

    def table(part: Study) -> pl.DataFrame:
        rows = [check[: len(schema)] for check in part.checked.all]
        return pl.DataFrame(rows, schema, orient="row").fill_nan(None)

    return by_group(study, table)


def importance(study: Study) -> pl.DataFrame:
    schema = {name: pl.String if name == "column" else pl.Float64 for name in Worth._fields}
    return pl.DataFrame(study.worths, schema, orient="row")


def suspects(study: Study) -> pl.DataFrame:
    rows = np.array([suspect.row for _, suspect in study.flagged], np.int64)
    label = pl.Series(study.classes).dtype
    kinds: dict[str, Any] = {"label": label, "column": pl.String, "value": pl.Float64}
    kinds.update(expected=pl.Float64, fits=label, p_value=pl.Float64)
    columns = [pl.Series("row", rows)]
    if study.lines is not None:
        columns.append(pl.Series("line", study.lines[rows], pl.Int64))
    if study.by:
        columns.append(pl.Series("group", [name for name, _ in study.flagged], pl.String))
    for name, kind in kinds.items():
        columns.append(pl.Series(name, [getattr(one, name) for _, one in study.flagged], kind))
    return pl.DataFrame(columns).fill_nan(None)


def _headline(study: Study) -> dict[str, Any]:
    return {
        "accuracy": study.accuracy,
        "accuracy_interval": list(study.accuracy_interval),
        "baseline": study.baseline,
        "balanced_accuracy": study.balanced_accuracy,
        "log_loss": study.log_loss,
        "brier": study.brier,
        "auc": study.auc,
    }


def _performance(study: Study) -> pl.DataFrame:
    """A row for each group, and then one for all."""
    rows = []
    for name, part in [*study.parts.items(), ("(all)", study)]:
        found, (low, high) = _headline(part), part.accuracy_interval
        del found["accuracy_interval"]
        matrix = part.scores.matrix
        counts = {"rows": matrix.sum().item(), "right": matrix.trace().item()}
        row = {"group": name, **counts, "accuracy": None, "low": low, "high": high}
        tested = part is study or study.tests_groups_apart
        rows.append(row | found | {"permutation_p": float(part.permutation) if tested else None})
    frame = pl.DataFrame(rows, infer_schema_length=None).fill_nan(None)
    return frame if study.parts else frame.drop("group")


def named(study: Study) -> Iterator[tuple[str, pl.DataFrame]]:
    """Every table that is not of single rows. Some may be empty."""

    def canonical(table: str) -> pl.DataFrame:
        return by_group(study, lambda part: getattr(part.canonical, table, None))

    yield "measurements", measurements(study)
    yield "categories", categories(study)
    yield "performance", _performance(study)
    for table in ("confusion", "per_class", "calibration", "coverage", "roc"):
        yield table, getattr(study.scores, table)
    if study.parts:
        yield "per_class_by_group", by_group(study, lambda part: part.scores.per_class)
        yield "coverage_by_group", by_group(study, lambda part: part.scores.coverage)
    yield "importance", importance(study)
    yield "checks", checks(study)
    yield "canonical_functions", canonical("functions")
    yield "canonical_coefficients", canonical("coefficients")
    yield "canonical_centroids", canonical("class_scores")
    yield "subsets", by_group(study, _subsets)
    if study.learning_curve is not None:
        yield "learning_curve", study.learning_curve.frame
    if (separation := study.separation) is not None:
        yield "distances", separation.distance_frame
        yield "differences", separation.difference_frame


def _subsets(study: Study) -> pl.DataFrame | None:
    if study.selection is None:
        return None
    return study.selection.ranking.table.with_columns(pl.col("features").list.join(", "))


def to_dict(study: Study) -> dict[str, Any]:
    found = _results(study)
    listed = study.batch.values.width * len(study.classes) <= _LISTED
    curve = study.learning_curve
    found |= {
        "sample_of": study.sample_of,
        "notes": list(study.notes),
        "suspects": suspects(study).to_dicts(),
        "importance": importance(study).to_dicts(),
        "checks": checks(study).to_dicts(),
        "permutation": study.permutation.to_dict(),
        "learning_curve": None if curve is None else curve.to_dict(),
        "descriptives": measurements(study).to_dicts() if listed else None,
        "categories": categories(study).to_dicts() if listed else None,
        "roc": study.scores.roc.to_dicts(),
        "costs": study.costs and study.costs.to_dict(),
    }
    if study.parts:
        found["by"], found["borrowers"] = study.by, study.borrowers
        found["unlabelled_accuracy"] = study.unlabelled_accuracy
        found["groups"] = {name: _results(part) for name, part in study.parts.items()}
        found["separation"] = None if study.separation is None else study.separation.to_dict()
        for name, part in study.parts.items() if study.tests_groups_apart else ():
            found["groups"][name]["permutation"] = part.permutation.to_dict()
    return found


def _results(study: Study) -> dict[str, Any]:
    scores, canonical = study.scores, study.canonical
    return {
        "method": study.method,
        "rows": len(scores.codes),
        "unscored": study.unscored,
        "classes": list(study.classes),
        "features": study.features,
        **_headline(study),
        "confusion": scores.matrix.tolist(),
        "per_class": scores.per_class.to_dicts(),
        "calibration": scores.calibration.to_dicts(),
        "coverage": scores.coverage.to_dicts(),
        "selection": study.selection and study.selection.to_dict(),
        "canonical": None if canonical is None else canonical.to_dict(),
    }
