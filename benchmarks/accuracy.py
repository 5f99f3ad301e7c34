"""Held-out log loss and fit time of BayesClassifier, beside CatBoost and scikit-learn's models.

    python benchmarks/accuracy.py FOLDER [--peers CatBoost logistic]

FOLDER holds CSV tables whose last column is the class. Text columns are categories and empty cells
are missing. The result is Markdown.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import StratifiedKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from timing import geometric_mean, head, row

import culmen

LEAST_LOSS = 0.02
"""A table on which either loss is lower is left out, since its ratio would swamp a mean."""


def encoded(model):
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    levels = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    prepare = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        (levels, make_column_selector(dtype_exclude="number")),
    )
    return make_pipeline(prepare, model)


def catboost(X):
    from catboost import CatBoostClassifier

    names = list(X.select_dtypes(exclude="number"))
    text = FunctionTransformer(lambda X: X.fillna(dict.fromkeys(names, "")))
    model = CatBoostClassifier(cat_features=names, verbose=0, allow_writing_files=False)
    return make_pipeline(text, model)


PEERS = {
    "CatBoost": catboost,
    "logistic": lambda X: encoded(LogisticRegressionCV(scoring="neg_log_loss", cv=3)),
    "boosting": lambda X: encoded(HistGradientBoostingClassifier(random_state=0)),
    "LDA": lambda X: encoded(LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto")),
    "GaussianNB": lambda X: encoded(GaussianNB()),
}
MODELS = {"culmen": lambda X: make_pipeline(None, culmen.BayesClassifier()), **PEERS}


def read(path):
    X = pd.read_csv(path, keep_default_na=False, na_values=[""])
    y = X.pop(X.columns[-1])
    return X, np.unique(y, return_inverse=True)[1]


def cross_validate(name, X, y):
    """Held-out results of one model on one table."""
    chances, seconds, calls = np.zeros((len(y), y.max() + 1)), 0.0, np.empty(len(y), object)
    for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y):
        pipeline = MODELS[name](X)
        rows, new = pipeline[:1].fit_transform(X.iloc[train]), pipeline[:1].transform(X.iloc[test])
        # Only the model's own fit is timed, not the encoding that it needs.
        start = time.perf_counter()
        model = pipeline[1].fit(rows, y[train])
        seconds += (time.perf_counter() - start) / 5
        chances[np.ix_(test, model.classes_)] = model.predict_proba(new)
        if name == "culmen":
            calls[test] = model.decide(new, 0.95)["status"]
    return {
        "loss": -np.log(np.maximum(chances[np.arange(len(y)), y], 1e-15)).mean(),
        "seconds": seconds,
        "rows": len(y),
        "called": (calls == "called").sum(),
        "right": ((calls == "called") & (chances.argmax(axis=1) == y)).sum(),
        "atypical": (calls == "atypical").sum(),
    }


def summarize(results):
    ours, *_ = frames = [pd.DataFrame(found) for found in results.values()]
    head("Peer", "Its log loss over ours", "Median", "We win", "Least, from 1,000 rows", "Fit time")
    for name, theirs in list(zip(results, frames, strict=True))[1:]:
        ratios = (theirs["loss"] / ours["loss"])[
            np.minimum(theirs["loss"], ours["loss"]) >= LEAST_LOSS
        ]
        row(
            name,
            f"{geometric_mean(ratios):.2f}",
            f"{ratios.median():.2f}",
            f"{(ratios > 1).sum()} of {len(ratios)}",
            f"{ratios[ours['rows'] >= 1000].min():.2f}",
            f"{geometric_mean(theirs['seconds'] / ours['seconds']):.2g}",
        )
    total = ours.sum()
    print(f"\nCalls at 95% are right {total['right'] / total['called']:.1%} of the time.")
    print(f"{total['atypical'] / total['rows']:.2%} of held-out rows are `atypical`.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    results = {name: [] for name in ["culmen", *options.peers]}
    head("Table", "Rows", *results)
    for path in sorted(options.folder.glob("*.csv")):
        X, y = read(path)
        culmen.BayesClassifier().fit(X, y)  # Loads the compiled kernels that this table needs.
        for name, found in results.items():
            found.append(cross_validate(name, X, y))
        row(path.stem, f"{len(y):,}", *(f"{found[-1]['loss']:.4f}" for found in results.values()))
    print()
    summarize(results)


if __name__ == "__main__":
    main()
