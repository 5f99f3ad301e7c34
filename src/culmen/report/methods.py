"""A paragraph for a paper, and what is needed to repeat the study."""

from __future__ import annotations

import hashlib
from typing import TYPE_CHECKING

import numpy as np

from culmen.families.registry import blocks, continuous_columns
from culmen.kernels.threads import spans
from culmen.report import words
from culmen.report.data import used_columns
from culmen.report.page import Part
from culmen.study.text import interval, unscored
from culmen.tables.values import SparseRows
from culmen.text.document import Facts, Styled
from culmen.text.words import amount, counted, percent, series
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
    paragraph = " ".join([*_model(result), *_testing(result)])
    return [Styled(paragraph, "paste"), Facts([(k, v) for k, v in facts if v], code=True)]


def _model(result: Study) -> list[str]:
    recipe, groups, columns = result.fitted.recipe, words.parts(result), used_columns(result)
    rows = counted(round(result.sample_of or result.used.sum()), "record")
    classes = result.fitted.classes
    said = [
        f"We classified {rows}{f' by {result.target}' if result.target else ''} into "
        f"{counted(len(classes), 'class')}{f' ({series(classes)})' if len(classes) <= 8 else ''} "
        f"from {series(columns) if 0 < len(columns) <= 12 else counted(len(columns), 'column')}, "
        f"using {_MODELS[recipe.kind]}, in culmen {__version__}."
    ]
    if borrowers := result.borrowers:
        groups = {name: part for name, part in groups.items() if not part.borrowers}
        said += _sharing(result, borrowers)
    elif result.by:
        said.append(
            f"A separate model was fitted for each {result.by}: {series(list(result.parts))}."
        )
    if recipe.kind == "auto":
        for name, part in list(groups.items())[:6]:
            account = getattr(part.fitted, "account", "").rstrip(".")
            said.append(f"The model chosen{f' for {name}' if name else ''} was: {account}.")
    else:
        schema = result.fitted.schema
        settings = [_ESTIMATES[recipe.estimate]] if continuous_columns(schema) else []
        if recipe.shrinkage:
            settings.append(f"shrinkage {recipe.shrinkage:g}")
        if recipe.pooling:
            settings.append(f"pooling {recipe.pooling:g}")
        if any(model.schema.levels for model in result.fitted.members.values()):
            settings.append(
                f"independent categories with additive smoothing of {recipe.smoothing:g}"
            )
        settings += [family.title for family, _ in blocks(schema) if family.title]
        said.append(f"The fit used {series(settings)}.")
    priors = "the class frequencies" if recipe.priors == "frequency" else "equal"
    if not isinstance(recipe.priors, str):
        weights = np.array(recipe.priors) / sum(recipe.priors)
        pairs = zip(recipe.prior_classes or classes, weights, strict=False)
        priors = f"set to {series([f'{weight:.3g} for {label}' for label, weight in pairs])}"
    said.append(f"Prior probabilities were {priors}.")
    if len(result.batch.weights) and result.sample_of is None:
        said.append(f"Records were weighted, to a total of {amount(result.scores.total)}.")
    said.append("Any missing value was integrated out, not imputed.")
    models = result.fitted.members.values()
    if telling := list(dict.fromkeys(m.schema.names[j] for m in models for j in m.telling)):
        said.append(f"Whether a value was missing counted as evidence for {series(telling)}.")
    return said


def _sharing(result: Study, borrowers: list[str]) -> list[str]:
    own = [str(key) for key in result.fitted.members if key not in borrowers]
    said = [
        f"One rule was shared by each {result.by} ({series(borrowers)}), after allowing for its "
        "size. Sizes were estimated by EM from labelled and unlabelled records together, and were "
        "shrunk toward their mean."
    ]
    if own:
        said.append(f"A separate model did better, and was used, for {series(own)}.")
    shared = getattr(result.fitted, "shared", None)
    if shared and shared.recipe.kind == "auto":
        said.append(f"The shared model chosen was: {shared.account}.")
    return said


def _testing(result: Study) -> list[str]:
    chosen = [part.selection for part in words.parts(result).values() if part.selection]
    ways = dict.fromkeys(selection.ranking.method for selection in chosen)
    said = [f"Columns were selected from {' or '.join(ways)}."] if ways else []
    sample = f" on a sample of {len(result.scores.codes):,} records" if result.sample_of else ""
    return [
        *said,
        f"Performance was estimated by {result.method}{sample}.{unscored(result)}",
        f"Accuracy was {percent(result.accuracy)} (95% Wilson interval {interval(result)}), "
        f"against a no-information rate of {percent(result.baseline)}; "
        f"log loss was {result.log_loss:.3f}.",
    ]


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
