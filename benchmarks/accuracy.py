"""Held-out log loss, error rate and fit time of BayesClassifier beside scikit-learn's models.

    python benchmarks/accuracy.py FOLDER [--blank 0.2]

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
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from timing import geometric_mean

import culmen

GENERATIVE = {
    "GaussianNB": lambda: [GaussianNB()],
    "LDA": lambda: [LinearDiscriminantAnalysis()],
    "LDA, shrunk": lambda: [
        StandardScaler(),
        LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto"),
    ],
    "QDA": lambda: [QuadraticDiscriminantAnalysis()],
    "QDA, shrunk": lambda: [
        StandardScaler(),
        QuadraticDiscriminantAnalysis(solver="eigen", shrinkage="auto"),
    ],
}
PEERS = GENERATIVE | {
    "logistic": lambda: [StandardScaler(), LogisticRegression()],
    "boosting": lambda: [HistGradientBoostingClassifier(random_state=0)],
}


def build(name):
    if name == "culmen":
        return culmen.BayesClassifier()
    prepare = make_column_transformer(
        (SimpleImputer(), make_column_selector(dtype_include="number")),
        (
            OneHotEncoder(handle_unknown="ignore", sparse_output=False),
            make_column_selector(dtype_exclude="number"),
        ),
    )
    return make_pipeline(prepare, *PEERS[name]())


def read(path):
    X = pd.read_csv(path, keep_default_na=False, na_values=[""])
    y = X.pop(X.columns[-1])
    return X, np.unique(y, return_inverse=True)[1]


def loss(probabilities, y):
    return float(-np.log(np.maximum(probabilities[np.arange(len(y)), y], 1e-15)).mean())


def cross_validate(name, X, y, blank=0.2):
    """Held-out results of one model on one table, or None if it refuses the table."""
    whole, gappy = np.zeros((2, len(y), y.max() + 1))
    blanked = X.mask(np.random.default_rng(0).random(X.shape) < blank)
    seconds, atypical = 0.0, 0
    for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y):
        model, rows = build(name), X.iloc[train]
        start = time.perf_counter()
        try:
            # Only the peer's own fit is timed, not the encoding that it needs.
            if name != "culmen":
                rows, start = model[0].fit_transform(rows), time.perf_counter()
            (model if name == "culmen" else model[1:]).fit(rows, y[train])
        except (np.linalg.LinAlgError, ValueError):
            if name == "culmen":
                raise
            return None
        seconds += (time.perf_counter() - start) / 5
        whole[np.ix_(test, model.classes_)] = model.predict_proba(X.iloc[test])
        gappy[np.ix_(test, model.classes_)] = model.predict_proba(blanked.iloc[test])
        if name == "culmen":
            atypical += int((model.decide(X.iloc[test])["status"] == "atypical").sum())
    if not np.isfinite(whole).all():
        return None
    right, sure = whole.argmax(axis=1) == y, whole.max(axis=1) >= 0.95
    return {
        "loss": loss(whole, y),
        "blanked": loss(gappy, y),
        "error": 1 - right.mean(),
        "seconds": seconds,
        "rows": len(y),
        "sure": int(sure.sum()),
        "sure and right": int((sure & right).sum()),
        "atypical": atypical,
    }


def ratios(results, peers, key):
    """For each table that any of `peers` takes, the best one's figure over ours.

    The floor keeps one perfect score from deciding a geometric mean.
    """
    taken = [([r[p][key] for p in peers if r[p]], r["culmen"][key]) for r in results.values()]
    return [max(min(theirs), 1e-6) / max(ours, 1e-6) for theirs, ours in taken if theirs]


def summary(results):
    lines = [
        "| Peer | Log loss over ours | Median | With blanks | Refused |",
        "|---|--:|--:|--:|--:|",
    ]
    groups = {name: [name] for name in PEERS}
    groups |= {"best generative, per table": GENERATIVE, "best of all, per table": PEERS}
    for title, peers in groups.items():
        whole, gappy = ratios(results, peers, "loss"), ratios(results, peers, "blanked")
        refused = len(results) - len(whole)
        if whole:
            means = " | ".join(
                f"{x:.2f}" for x in (geometric_mean(whole), np.median(whole), geometric_mean(gappy))
            )
            lines.append(f"| {title} | {means} | {refused} |")
    ours = pd.DataFrame([r["culmen"] for r in results.values()]).sum()
    times = 1 / np.array(ratios(results, ["boosting"], "seconds"))
    return [
        *lines,
        "",
        f"- Our log loss is at most {1 / min(ratios(results, ['logistic'], 'loss')):.2f} times "
        "logistic regression's.",
        f"- Calls made at 95% or more are right {ours['sure and right'] / ours['sure']:.2%} of the "
        "time.",
        f"- {ours['atypical'] / ours['rows']:.2%} of held-out rows are `atypical`.",
        f"- Fitting takes {geometric_mean(times):.2f} of boosting's time (geometric mean), and "
        f"at most {times.max():.2f}.",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--blank", type=float, default=0.2, help="share of test cells to blank")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    shown, results = ["culmen", "logistic", "boosting"], {}
    print("| Table | Log loss | Logistic | Boosting | Best peer | Error % | Fit ms |")
    print("|---|--:|--:|--:|---|--:|--:|")
    for path in sorted(options.folder.glob("*.csv")):
        X, y = read(path)
        build("culmen").fit(X, y)  # Loads the compiled kernels that this table needs.
        found = {name: cross_validate(name, X, y, options.blank) for name in ["culmen", *PEERS]}
        results[path.stem] = found
        best = min((name for name in PEERS if found[name]), key=lambda name: found[name]["loss"])
        verdict = " **wins**" if found[best]["loss"] < found["culmen"]["loss"] else ""
        cells = [
            path.stem,
            *(f"{found[name]['loss']:.4f}" for name in shown),
            f"{best} {found[best]['loss']:.4f}{verdict}",
            " / ".join(f"{100 * found[name]['error']:.1f}" for name in shown),
            " / ".join(f"{1000 * found[name]['seconds']:.0f}" for name in shown),
        ]
        print("|", " | ".join(cells), "|", flush=True)
    print("", *summary(results), sep="\n")


if __name__ == "__main__":
    main()
