"""What the benchmarks share: test tables, a timer, and scikit-learn's fastest solvers."""

import time

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB

import culmen

PAIRS = {
    "naive": (lambda: culmen.NaiveBayes(estimate="mle"), lambda: GaussianNB(var_smoothing=0)),
    "linear": (
        lambda: culmen.LinearDiscriminant(estimate="mle"),
        lambda: LinearDiscriminantAnalysis(solver="lsqr"),
    ),
    "quadratic": (
        lambda: culmen.QuadraticDiscriminant(estimate="mle"),
        lambda: QuadraticDiscriminantAnalysis(solver="eigen"),
    ),
}


def table(rows, columns, classes, seed=0):
    """Overlapping normal classes in random order, each with its own means and spreads."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(rows) % classes
    X = rng.standard_normal((rows, columns))
    X *= rng.uniform(0.8, 1.2, (classes, columns))[y]
    X += rng.normal(0, 2 / np.sqrt(columns), (classes, columns))[y]
    return X, y


def seconds(call, *arguments, budget=0.3):
    """The best time of at least two calls, and of as many as fit in `budget` seconds."""
    time.sleep(0.1)  # BLAS's threads spin for a while after the other side's last call.
    times = []
    while len(times) < 2 or sum(times) < budget:
        start = time.perf_counter()
        call(*arguments)
        times.append(time.perf_counter() - start)
    return min(times)


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def ms(duration):
    return f"{1000 * duration:,.0f}" if duration >= 0.1 else f"{1000 * duration:.3g}"


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def head(*titles):
    row(*titles)
    print("|" + "---|" * len(titles))
