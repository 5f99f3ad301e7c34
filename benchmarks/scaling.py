"""How the time of each other feature grows when its input grows tenfold."""

import io
import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from timing import head, ms, row, seconds, table

import culmen
from culmen import BayesClassifier, LinearDiscriminant, NaiveBayes, QuadraticDiscriminant


def fitted(kind, method, gaps=0.0):
    def prepare(rows):
        X, y = table(500_000, 20, 4)  # The same model at both sizes.
        call, X = getattr(kind().fit(X[:5000], y[:5000]), method), X[:rows]
        X[np.random.default_rng(0).random(X.shape) < gaps] = np.nan
        return lambda: call(X)

    return prepare


def on_table(work, columns=10):
    def prepare(rows):
        X, y = table(rows, columns, 3)
        return lambda: work(X, y)

    return prepare


def explaining(kind):
    def prepare(columns):
        X, y = table(3000, columns, 3)
        model = kind().fit(X, y)
        return lambda: model.explain(X[0])

    return prepare


def in_small_batches(X, y):
    model = QuadraticDiscriminant()
    for start in range(0, len(y), 10):
        model.partial_fit(X[start : start + 10], y[start : start + 10])
    return model.priors_


def drawing(plot):
    def work(X, y):
        figure = Figure()
        plot(QuadraticDiscriminant().fit(X, y), X, y, ax=figure.subplots())
        figure.savefig(io.BytesIO())

    return on_table(work, 2)


def growth():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "output"

        def saving(classes):
            model = QuadraticDiscriminant().fit(*table(100 * classes, 40, classes))
            return lambda: (model.save(path), culmen.load(path))

        def evaluation(X, y):
            return culmen.evaluate(QuadraticDiscriminant(), X, y)

        cases = [
            ("`decide`", "rows", 50_000, fitted(QuadraticDiscriminant, "decide")),
            ("`typicality`", "rows", 50_000, fitted(QuadraticDiscriminant, "typicality")),
            (
                "quadratic scores, 20% gaps",
                "rows",
                50_000,
                fitted(QuadraticDiscriminant, "predict_proba", 0.2),
            ),
            ("default model's scores", "rows", 50_000, fitted(BayesClassifier, "predict_proba")),
            ("default model's fit", "rows", 100_000, on_table(BayesClassifier().fit)),
            ("`explain`, naive", "columns", 100, explaining(NaiveBayes)),
            ("`explain`, quadratic", "columns", 30, explaining(QuadraticDiscriminant)),
            ("`partial_fit`, 10 rows a call", "rows", 2_000, on_table(in_small_batches)),
            ("`evaluate`, printed", "rows", 50_000, on_table(lambda X, y: str(evaluation(X, y)))),
            (
                "`rank_features`",
                "rows",
                2_000,
                on_table(lambda X, y: culmen.rank_features(LinearDiscriminant(), X, y)),
            ),
            ("`plot.cdfs`", "rows", 50_000, drawing(culmen.plot.cdfs)),
            ("`plot.regions`", "rows", 50_000, drawing(culmen.plot.regions)),
            ("report", "rows", 20_000, on_table(lambda X, y: evaluation(X, y).report(path))),
            ("save and load", "classes", 10, saving),
        ]
        head("Work", "Size", "ms", "ms at ten times the size", "Growth")
        for name, unit, size, prepare in cases:
            small, large = seconds(prepare(size)), seconds(prepare(10 * size))
            row(name, f"{size:,} {unit}", ms(small), ms(large), f"{large / small:.1f}")
