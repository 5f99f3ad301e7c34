"""Paragraphs for a paper, and what is needed to repeat the study."""

from __future__ import annotations

import hashlib
from typing import TYPE_CHECKING

import numpy as np

from culmen.families.normal.common import BORROWED
from culmen.families.registry import blocks, continuous_columns
from culmen.kernels.threads import spans
from culmen.report import words
from culmen.report.data import used_columns
from culmen.report.findings import findings
from culmen.report.page import SURE, Part
from culmen.study.text import unscored
from culmen.tables.values import SparseRows
from culmen.text.document import Facts, Styled
from culmen.text.words import amount, counted, each_with_groups, series, spoken
from culmen.version import __version__

if TYPE_CHECKING:
    from culmen.study.result import Study
    from culmen.tables.batch import Batch

_MODELS = {
    "auto": "a Bayesian classifier whose class distributions were chosen by cross-validation",
    "naive": "a naive Bayes classifier",
    "linear": "linear discriminant analysis",
    "quadratic": "quadratic discriminant analysis",
}
_TESTS = {
    "Box's M": "equality of covariances by Box's M",
    "Mardia's skewness": "multivariate normality by Mardia's tests",
    "Variance inflation": "collinearity by variance inflation factors",
    "Wilks' lambda": "differences between the classes by Wilks' lambda",
    "F test": "each measurement by analysis of variance",
    "Chi-square test": "each category by a chi-square test",
}
_ESTIMATES = {
    "unbiased": "unbiased estimates of spread",
    "mle": "maximum-likelihood estimates",
    "predictive": "parameters integrated out (Student-t predictive densities)",
}


def methods(
    result: Study, command: str | None, file_name: str | None, data_hash: str | None
) -> list[Part]:
    facts = [("Command", command), ("Version", f"culmen {__version__}"), ("File", file_name)]
    if data_hash:
        facts.append(("SHA-256 of the file", data_hash))
    else:
        facts.append(("SHA-256 of the values", batch_hash(result.batch)))
    pasted = [Styled(paragraph, "paste") for paragraph in paragraphs(result)]
    return [*pasted, Facts([(k, v) for k, v in facts if v], code=True)]


def paragraphs(result: Study) -> list[str]:
    """The model, how it was tested, and what was found."""
    return [" ".join(write(result)) for write in (_model, _testing, findings)]


def _columns(result: Study) -> str:
    """Those that each model reads, where the groups agree on them."""
    columns = used_columns(result)
    if len({tuple(used_columns(part)) for part in words.parts(result).values()}) > 1:
        return "the columns named below"
    return series(columns) if 0 < len(columns) <= 12 else counted(len(columns), "column")


def _columns_by_group(result: Study) -> list[str]:
    """Two groups may have selected different ones."""
    used = {name: used_columns(part) for name, part in words.parts(result).items()}
    if len(set(map(tuple, used.values()))) < 2:
        return []
    each = [f"{series(names, 8)} for {spoken(result.by, group)}" for group, names in used.items()]
    more = f"; and others for {len(each) - 12:,} more groups" if len(each) > 12 else ""
    return [f"The models used {'; '.join(each[:12])}{more}."]


def _model(result: Study) -> list[str]:
    recipe, groups = result.fitted.recipe, words.parts(result)
    rows = counted(round(result.sample_of or result.used.sum()), "record")
    classes = result.fitted.classes
    said = [
        f"We classified {rows}{f' by {result.target}' if result.target else ''} into "
        f"{counted(len(classes), 'class')}{f' ({series(classes)})' if len(classes) <= 8 else ''} "
        f"from {_columns(result)}, "
        f"using {_MODELS[recipe.kind]}, in culmen {__version__}."
    ]
    if result.of_new_rows:
        shared = getattr(result.fitted, "shared", None)
        rules = [m for m in (shared, *result.fitted.members.values()) if m and not m.size]
        taught = amount(sum(rule.counts.sum() for rule in rules))
        said.append(f"The model had been fitted beforehand, to {taught} records.")
    if borrowers := result.borrowers:
        groups = {name: part for name, part in groups.items() if not part.borrowers}
        said += _sharing(result, borrowers)
    elif result.by:
        said.append(
            f"A separate model was fitted for each {result.by} ({series(list(result.parts))})."
        )
    said += _columns_by_group(result)
    if recipe.kind == "auto":
        for name, part in list(groups.items())[:6]:
            account = getattr(part.fitted, "account", "").rstrip(".")
            whose = f" for {spoken(result.by, name)}" if name else ""
            said.append(f"The model chosen{whose} was: {account}.")
    else:
        schema = result.fitted.schema
        settings = [_ESTIMATES[recipe.estimate]] if continuous_columns(schema) else []
        if recipe.shrinkage:
            settings.append(f"shrinkage {recipe.shrinkage:g}")
        if recipe.pooling:
            settings.append(f"pooling {recipe.pooling:g}")
        models = result.fitted.members.values()
        coded = {name for m in models for name, levels in m.indicators.items() if len(levels) > 1}
        if coded:
            settings.append("categories coded as 0/1 columns")
        if any(m.schema.levels.keys() - coded for m in models):
            settings.append(
                f"independent categories with additive smoothing of {recipe.smoothing:g}"
            )
        settings += [family.title for family, _ in blocks(schema) if family.title]
        said += [f"The fit used {series(settings)}."] if settings else []
    said += _borrowed_spread(result)
    priors = "the class frequencies" if recipe.priors == "frequency" else "equal"
    if not isinstance(recipe.priors, str):
        weights = np.array(recipe.priors) / sum(recipe.priors)
        pairs = zip(recipe.prior_classes or classes, weights, strict=False)
        priors = f"set to {series([f'{weight:.3g} for {label}' for label, weight in pairs])}"
    said.append(f"Prior probabilities were {priors}.")
    if len(result.batch.weights) and result.sample_of is None:
        said.append(f"Records were weighted, to a total of {amount(result.scores.total)}.")
    if _has_gaps(result):
        said.append("Missing values were integrated out, not imputed.")
    models = result.fitted.members.values()
    if telling := list(dict.fromkeys(m.schema.names[j] for m in models for j in m.telling)):
        said.append(f"Whether a value was missing counted as evidence for {series(telling)}.")
    return said


def _borrowed_spread(result: Study) -> list[str]:
    said = []
    for group, model in result.fitted.members.items():
        where = "" if group is None else f"In {spoken(result.by, group)}, "
        notes = [note for note in model.notes if note.startswith(BORROWED)]
        said += [f"{where}{note[0].lower()}{note[1:]}" if where else note for note in notes]
    return said if len(said) <= 4 else [*said[:3], f"So it was in {len(said) - 3:,} more cases."]


def _has_gaps(result: Study) -> bool:
    batch = result.batch.select([result.batch.schema.names.index(c) for c in used_columns(result)])
    if isinstance(batch.values, SparseRows):
        return bool(np.isnan(batch.values.csr()[2]).any())
    columns = range(batch.values.width)
    return any(np.isnan(batch.column(j)[result.used]).any() for j in columns)


def _sharing(result: Study, borrowers: list[str]) -> list[str]:
    own = [str(key) for key in result.fitted.members if key not in borrowers]
    records = (
        "labelled and unlabelled records together"
        if result.batch.codes.min() < 0
        else "its records"
    )
    said = [
        f"One rule was shared by every {result.by} ({series(borrowers)}), after each one's "
        "measurements had been brought to a common overall size. That size was estimated from "
        f"{records} by expectation-maximisation, and shrunk toward the mean of all."
    ]
    if own:
        said.append(f"A separate model did better, and was used, for {series(own)}.")
    shared = getattr(result.fitted, "shared", None)
    if shared and shared.recipe.kind == "auto":
        said.append(f"The shared model chosen was: {shared.account}.")
    return said


def _testing(result: Study) -> list[str]:
    parts, said = words.parts(result), []
    if chosen := {name: part.selection for name, part in parts.items() if part.selection}:
        size = next(iter(chosen.values())).size
        ways = each_with_groups(result.by, {k: one.ranking.method for k, one in chosen.items()})
        count = f"The best {counted(size, 'column')}" if size else "The best columns"
        pool = counted(len(next(iter(chosen.values())).ranking.names), "candidate")
        said.append(f"{count} of {pool} {'was' if size == 1 else 'were'} selected from {ways}.")
    sample = f", on a sample of {len(result.scores.codes):,} records" if result.sample_of else ""
    how = "The records were scored" if result.of_new_rows else "Performance was estimated"
    test = result.permutation
    said += [
        f"{how} by {result.method}{sample}.{unscored(result)}",
        f"It was tested against chance by {test.permutations} permutations, on the AUC: "
        f"{test.method}.",
        "Intervals are Wilson's, widened where records are not independent and, for an accuracy "
        "near chance, for the overlap of the training sets.",
        f"For a call at {SURE:.0%} certainty, the probability required was raised to allow for the "
        "size of the sample.",
    ]
    done = {
        c.test for part in parts.values() for c in part.checked.all if c.statistic == c.statistic
    }
    if named := [purpose for test, purpose in _TESTS.items() if test in done]:
        said.append(f"We examined {series(named)}.")
    return said


def batch_hash(batch: Batch) -> str:
    """A digest of the names, labels, weights and values, whatever frame or type they came in."""
    schema = batch.schema
    digest = hashlib.sha256(ascii((schema.names, schema.levels, batch.classes)).encode())
    digest.update(batch.codes.astype("<i4").tobytes() + batch.weights.astype("<f8").tobytes())
    if isinstance(batch.values, SparseRows):
        for array in batch.values.csr():
            digest.update(array.astype("<f8").tobytes())
        return digest.hexdigest()
    for span in spans(batch.values.count, max(1, (1 << 20) // batch.values.width)):
        cells = batch.values.slice(*span).dense()
        # A gap has many bit patterns.
        digest.update(np.where(np.isnan(cells), np.nan, cells).astype("<f8").tobytes())
    return digest.hexdigest()
