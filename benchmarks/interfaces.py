"""The same work through other inputs, estimates and peers."""

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from timing import PAIRS, head, ms, row, seconds, table

import culmen

SHAPES = [(1_500_000, 5, 3), (500_000, 30, 8)]


def title(shape):
    return " x ".join(f"{size:,}" for size in shape)


def onnx():
    """Batch scoring beside the same model in ONNX Runtime, which works in float32."""
    import onnxruntime
    from skl2onnx import to_onnx

    head("Shape", "Model", "ms", "ONNX Runtime", "Ratio")
    for shape in SHAPES:
        X, y = table(*shape)
        X = X.astype(np.float32)
        for name, (make_ours, make_theirs) in PAIRS.items():
            model, peer = make_ours().fit(X, y), make_theirs().fit(X.astype(np.float64), y)
            options = {} if name == "quadratic" else {"zipmap": False}
            graph = to_onnx(peer, X[:1], options=options).SerializeToString()
            session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
            wanted = [session.get_outputs()[1].name]
            found = np.array(pd.DataFrame(session.run(wanted, {"X": X[:500]})[0]))
            np.testing.assert_allclose(found, model.predict_proba(X[:500]), atol=1e-3)
            theirs = seconds(session.run, wanted, {"X": X})
            del session  # Its threads spin while it lives.
            ours = seconds(model.predict_proba, X)
            row(title(shape), name, ms(ours), ms(theirs), f"**{theirs / ours:.1f}**")


def inputs():
    """Other kinds of input: our time over our time on a C-order float64 array."""
    head("Shape", "Input", *(f"{name}: fit, score" for name in PAIRS))
    for shape in SHAPES:
        X, y = table(*shape)
        columns = {f"c{j}": X[:, j].copy() for j in range(shape[1])}
        kinds = {
            "pandas": (pd.DataFrame(columns), None),
            "Polars": (pl.DataFrame(columns), None),
            "float32": (X.astype(np.float32), None),
            "Fortran order": (np.asfortranarray(X), None),
            "weights": (X, np.random.default_rng(0).uniform(0.5, 2, len(y))),
        }
        for kind, (data, weights) in kinds.items():
            cells = []
            for make, _ in PAIRS.values():
                plain, other = make(), make()
                fit = seconds(other.fit, data, y, weights) / seconds(plain.fit, X, y)
                score = seconds(other.predict_proba, data) / seconds(plain.predict_proba, X)
                cells.append(f"{fit:.2f}, {score:.2f}")
            row(title(shape), kind, *cells)
    print()
    head("Times faster than scikit-learn", *PAIRS)
    X, y = table(500_000, 10, 4)
    frame, words = (
        pd.DataFrame(X).add_prefix("c"),
        np.array(["Adelie", "Chinstrap", "Gentoo", "Other"])[y],
    )
    for kind, data in [("an array", X), ("pandas", frame), ("Polars", pl.from_pandas(frame))]:
        fitted = [[make().fit(data[:5000], y[:5000]) for make in pair] for pair in PAIRS.values()]
        times = [[seconds(model.predict_proba, data[:1]) for model in pair] for pair in fitted]
        row(f"one row from {kind}", *(f"{b / a:.1f} ({1e6 * a:.0f} µs)" for a, b in times))
    labels = {
        "NumPy": words,
        "objects": words.astype(object),
        "pandas": pd.Series(words),
        "Polars": pl.Series(words),
    }
    for kind, column in labels.items():
        times = [[seconds(make().fit, X, column) for make in pair] for pair in PAIRS.values()]
        row(f"fit, text labels: {kind}", *(f"{b / a:.1f}" for a, b in times))


def variants():
    """Student-t scoring, and scoring with gaps, over the plain model's time."""
    head("Shape", "Student-t, naive", "Student-t, quadratic", "10% gaps, naive")
    for shape in SHAPES:
        X, y = table(*shape)
        gappy = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
        cells = []
        for kind, estimate, data in [
            (culmen.NaiveBayes, "predictive", X),
            (culmen.QuadraticDiscriminant, "predictive", X),
            (culmen.NaiveBayes, "unbiased", gappy),
        ]:
            other = seconds(kind(estimate=estimate).fit(X, y).predict_proba, data)
            cells.append(f"{other / seconds(kind().fit(X, y).predict_proba, X):.2f}")
        row(title(shape), *cells)


def pipelines():
    """Mixed tables, counts and gaps, beside the pipeline that scikit-learn needs for each."""
    rng = np.random.default_rng(0)
    X, y = table(500_000, 8, 4)
    mixed, words = pd.DataFrame(X).add_prefix("n"), np.array([f"level {i}" for i in range(12)])
    for j in range(4):
        mixed[f"t{j}"] = words[(y + rng.integers(9, size=len(y))) % 12]
    encode = OneHotEncoder(sparse_output=False), [f"t{j}" for j in range(4)]
    encoded = make_pipeline(
        make_column_transformer(encode, remainder="passthrough"), PAIRS["naive"][1]()
    )
    cases = {"mixed, 500,000 x (8 + 4 text)": (mixed, y, culmen.NaiveBayes(), encoded)}
    for rows, width, each, classes in [(5_000, 8_000, 15, 2), (300_000, 50_000, 50, 5)]:
        cells = (
            rng.integers(1, 4, rows * each),
            np.sort(rng.zipf(1.2, (rows, each)) % width).ravel(),
        )
        counts = sparse.csr_matrix((*cells, np.arange(rows + 1) * each), (rows, width))
        counts.sum_duplicates()
        models = culmen.NaiveBayes(families="multinomial"), MultinomialNB()
        cases[f"sparse counts, {title((rows, width, classes))}"] = (
            counts,
            np.arange(rows) % classes,
            *models,
        )
    X, y = table(200_000, 30, 3)
    X = X @ (np.eye(30) + rng.normal(0, 0.08, (30, 30)))
    X[rng.random(X.shape) < 0.1] = np.nan
    imputed = make_pipeline(IterativeImputer(), PAIRS["quadratic"][1]())
    cases["quadratic, 10% gaps, 200,000 x 30"] = X, y, culmen.QuadraticDiscriminant(), imputed
    head("Table", "Fit ms", "scikit-learn", "Ratio", "Score ms", "scikit-learn", "Ratio")
    for name, (data, labels, *models) in cases.items():
        cells = []
        for method, arguments in [("fit", (data, labels)), ("predict_proba", (data,))]:
            ours, theirs = (seconds(getattr(model, method), *arguments) for model in models)
            cells += [ms(ours), ms(theirs), f"**{theirs / ours:.1f}**"]
        if sparse.issparse(data):
            np.testing.assert_allclose(*(model.predict_proba(data) for model in models), atol=1e-9)
        row(name, *cells)
