"""Store a model of each kind with the answers that it gives.

    PYTHONPATH=tests python tests/stored/store.py

Files that exist are left alone, since they stand for what a released version wrote.
"""

import json
import warnings
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
from families.support import table_of
from msgspec.structs import replace

import culmen
from culmen.families.normal import regularised
from culmen.families.registry import FAMILIES
from culmen.model.file import VERSION
from culmen.tuning.densities import shapes

MEASURES = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]


def cases():
    birds = culmen.penguins()
    numbers, mixed, species = birds[MEASURES], birds[[*MEASURES, "island", "sex"]], birds["species"]
    unmeasured = numbers.with_columns(pl.when(species != "Chinstrap").then("body_mass_g"))
    rng = np.random.default_rng(0)
    kinds = np.arange(344) % 3
    counts = pl.DataFrame(rng.poisson(1 + 2 * np.eye(3, 4)[kinds]), schema=list("abcd"))
    families = {"a": "poisson", "b": "multinomial", "c": "multinomial", "d": "multinomial"}
    skewed = mixed.with_columns((pl.col("body_mass_g") / 500).exp())
    steps = pl.DataFrame(rng.normal(size=(600, 5)), schema=list("abcde"))
    stepped = (steps["a"].abs() > 1) | (steps["b"] > 1.2) | (steps["c"] < -1.2)
    given = culmen.QuadraticDiscriminant.from_params(
        means={False: {"a": 0, "b": 0}, True: {"a": 2, "b": 1}},
        covariances={False: [[1, 0.5], [0.5, 2]], True: [[2, -0.3], [-0.3, 1]]},
    )
    for name, model, X, y in [
        ("naive", culmen.NaiveBayes(), mixed, species),
        ("naive-predictive", culmen.NaiveBayes(estimate="predictive"), numbers, species),
        ("counts", culmen.NaiveBayes(families=families), counts, kinds),
        ("linear", culmen.LinearDiscriminant(priors="uniform", shrinkage=0.1), mixed, species),
        ("quadratic", culmen.QuadraticDiscriminant(estimate="predictive"), numbers, species),
        ("unmeasured", culmen.QuadraticDiscriminant(pooling=0.3), unmeasured, species),
        ("default", culmen.BayesClassifier(), skewed.drop("sex"), birds["sex"]),
        ("default-mixed", culmen.BayesClassifier(), skewed.drop("bill_length_mm"), species),
        ("default-binned", culmen.BayesClassifier(), steps, stepped),
        (
            "per-group",
            culmen.PerGroup(culmen.LinearDiscriminant(), by="species"),
            birds[[*MEASURES, "species"]],
            birds["sex"],
        ),
    ]:
        yield name, model.fit(X, y), X
    for name, model in [
        ("linear", culmen.LinearDiscriminant()),
        ("default", culmen.BayesClassifier()),
    ]:
        X, sharing = (
            birds[[*MEASURES, "species", "island"]],
            culmen.PerGroup(model, ["species", "island"], True),
        )
        yield f"borrowing-{name}", sharing.fit(X, birds["sex"]), X
    for name, family in FAMILIES.items():
        X, y = table_of(family)
        yield f"family-{name}", culmen.NaiveBayes(families=name).fit(X, y), X
    X, y = table_of(FAMILIES["text"])
    yield "blend-words", culmen.BayesClassifier(families="text").fit(X, y), X
    yield from blends()
    yield coarse()
    yield "from-params", given, counts[["a", "b"]]


def coarse():
    """More 0/1 columns than rows, so that the moments are of low rank."""
    rng, y = np.random.default_rng(0), np.arange(12) % 2
    X = pl.DataFrame(1.0 * (rng.random((12, 24)) < 0.25 + 0.5 * y[:, None]))
    return "blend-low-rank", culmen.BayesClassifier().fit(X, y), X


def blends():
    """Between them, every component of the default model; then the same as plain terms."""
    rng, y = np.random.default_rng(0), np.arange(300) % 2
    ruled = pl.DataFrame(rng.normal(size=(300, 3)), schema=list("abc")).with_columns(
        pl.when(pl.Series(rng.random(300) > 0.1 + 0.5 * y)).then("c"),
        site=pl.Series(rng.choice(list("pqr"), 300)),
        a=pl.col("a").abs() * pl.col("b").sign() * pl.Series(np.sign(rng.normal(2 * y - 1))),
    )
    wide = pl.DataFrame(rng.normal(y[:8, None], 1, (8, 20)).round(2))
    for name, X, labels in [("rules", ruled, y), ("wide", wide, y[:8])]:
        # So that 20 columns are very many.
        with (
            patch.multiple(shapes, WIDE=16, FEW_COLUMNS=16),
            patch.object(regularised, "FEW_COLUMNS", 16),
        ):
            model = culmen.BayesClassifier().fit(X, labels)
        if name == "rules":  # The other's terms would follow the usual widths.
            yield f"blend-{name}", model, X
        yield f"terms-{name}", model._wrap(replace(model.model_, blend=None)), X


def rows_of(X):
    """A few rows, and a few more with gaps."""
    return pl.concat(
        [X[3::45], X[::90].with_columns(pl.lit(None, X.dtypes[0]).alias(X.columns[0]))]
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", culmen.DataWarning)
    folder = Path(__file__).with_name(f"format-{VERSION}")
    folder.mkdir(exist_ok=True)
    for name, model, X in cases():
        if not (path := folder / f"{name}.json").exists():
            model.save(path)
            rows = rows_of(X)
            answers = {
                "rows": rows.to_dict(as_series=False),
                "classes": model.classes_.tolist(),
                "probabilities": model.predict_proba(rows).tolist(),
                "typicality": model.typicality(rows).tolist(),
            }
            path.with_suffix(".answers").write_text(json.dumps(answers) + "\n")
