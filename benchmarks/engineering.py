"""Text, contributions and ONNX, each beside the tool that an engineer would otherwise use.

python benchmarks/engineering.py SMS_SPAM.csv ADULT.csv
"""

import sys
import tempfile
import warnings
from pathlib import Path

import lightgbm
import numpy as np
import onnxruntime
import polars as pl
from skl2onnx import to_onnx
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedGroupKFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from timing import head, ms, row, seconds

import culmen


def compare(what, ours, theirs):
    ours, theirs = seconds(ours), seconds(theirs)
    row(what, ms(ours), ms(theirs), f"{theirs / ours:.2f}")


def text(path):
    table = pl.read_csv(path)
    texts, y = table["text"].to_list(), table["label"].to_numpy()
    theirs = make_pipeline(CountVectorizer(), MultinomialNB())
    folds = list(StratifiedGroupKFold(5, shuffle=True, random_state=0).split(texts, y, texts))
    for model in (theirs, culmen.NaiveBayes(), culmen.BayesClassifier()):
        chances = cross_val_predict(model, texts, y, cv=folds, method="predict_proba")
        print(f"text, {type(model).__name__}: log loss {log_loss(y, chances):.4f}")
    for ours in (culmen.NaiveBayes(), culmen.BayesClassifier()):
        name = f"text, {type(ours).__name__}"
        compare(f"{name}, fit", lambda m=ours: m.fit(texts, y), lambda: theirs.fit(texts, y))
        compare(
            f"{name}, score",
            lambda m=ours: m.predict_proba(texts),
            lambda: theirs.predict_proba(texts),
        )


def contributions(path):
    table = pl.read_csv(path)
    X = table[:, :-1].with_columns(pl.col(pl.String).cast(pl.Categorical)).to_pandas()
    y = table[:, -1].to_numpy()
    ours, theirs = culmen.BayesClassifier().fit(X, y), lightgbm.LGBMClassifier(verbose=-1).fit(X, y)
    rows = X[:10_000]
    compare(
        "contributions, 10,000 rows",
        lambda: ours.contributions(rows),
        lambda: theirs.predict(rows, pred_contrib=True),
    )


def graphs(folder):
    rng = np.random.default_rng(0)
    pairs = [
        (culmen.NaiveBayes, GaussianNB),
        (culmen.LinearDiscriminant, LinearDiscriminantAnalysis),
        (culmen.QuadraticDiscriminant, QuadraticDiscriminantAnalysis),
    ]
    for width, classes in [(4, 3), (30, 5)]:
        y = np.arange(100_000) % classes
        X = rng.normal(size=(len(y), width)) + rng.normal(size=(classes, width))[y]
        for kind, peer in pairs:
            kind().fit(X, y).to_onnx(folder / "ours.onnx")
            graph = to_onnx(peer().fit(X, y), X[:1], options={"zipmap": False})
            ours = onnxruntime.InferenceSession(folder / "ours.onnx")
            theirs = onnxruntime.InferenceSession(graph.SerializeToString())
            for rows in (1, 1_000, 100_000):
                feed = {f"x{j}": X[:rows, j].copy() for j in range(width)}
                compare(
                    f"ONNX, {kind.kind}, {rows:,} x {width}",
                    lambda s=ours, feed=feed: s.run(["probabilities"], feed),
                    lambda s=theirs, x=X[:rows]: s.run(["probabilities"], {"X": x}),
                )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    head("Job", "culmen, ms", "The other, ms", "Ratio")
    text(sys.argv[1])
    contributions(sys.argv[2])
    with tempfile.TemporaryDirectory() as folder:
        graphs(Path(folder))
