"""How well intervals, class shares, borrowing groups and a specimen's advice do what they say.

    python benchmarks/answers.py intervals
    python benchmarks/answers.py shares FOLDER
    python benchmarks/answers.py groups [TABLE TARGET BY]
    python benchmarks/answers.py specimen TABLE
    python benchmarks/answers.py speed

FOLDER holds CSV tables whose last column is the class, and so is that of a specimen's TABLE.
`shares` needs QuaPy. The result is Markdown.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special, stats
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.preprocessing import StandardScaler
from timing import geometric_mean, head, row, seconds, table

import culmen

MODELS = {
    "naive": culmen.NaiveBayes,
    "linear": culmen.LinearDiscriminant,
    "quadratic": culmen.QuadraticDiscriminant,
    "default": culmen.BayesClassifier,
}
SIZES = 10, 30, 100, 500


def read(path):
    X = pd.read_csv(path, keep_default_na=False, na_values=[""])
    return X, np.unique(X.pop(X.columns[-1]), return_inverse=True)[1]


def normal_classes(shape, size, rng):
    """Training rows and labels; new rows and their true probabilities."""
    width, classes = rng.integers(2, 6), rng.integers(2, 4)
    roots = rng.normal(size=(classes, width, width + 3))
    spreads = 0.7 * roots @ roots.transpose(0, 2, 1) / (width + 3) + 0.3 * np.eye(width)
    spreads = {"naive": spreads * np.eye(width), "linear": spreads[[0] * classes]}.get(
        shape, spreads
    )
    means = rng.normal(0, 2 / width**0.5, (classes, width))
    laws = list(map(stats.multivariate_normal, means, spreads))
    X, new = (np.vstack([law.rvs(n, rng) for law in laws]) for n in (size, 10))
    truth = special.softmax([law.logpdf(new) for law in laws], axis=0).T
    return X, np.repeat(range(classes), size), new, truth


def ruled_classes(shape, size, rng):
    """The same for two classes that follow a threshold and an interaction."""
    X = rng.normal(size=(2 * size + 30, 4))
    p = special.expit(2.5 * (X[:, 0] > 0) + X[:, 1] * X[:, 2] - 1.25)
    return X[30:], rng.random(2 * size) < p[30:], X[:30], np.c_[1 - p, p][:30]


def intervals():
    head("Model", "Truth", *(f"{size} rows a class" for size in SIZES))
    cases = [(name, name) for name in list(MODELS)[:3]]
    for name, shape in [
        *cases,
        ("default", "linear"),
        ("default", "quadratic"),
        ("default", "rules"),
    ]:
        draw, held = ruled_classes if shape == "rules" else normal_classes, np.zeros(len(SIZES))
        trials = 40 if name == "default" else 200
        for i, size in enumerate(SIZES):
            rng = np.random.default_rng(size)
            for X, y, new, truth in (draw(shape, size, rng) for _ in range(trials)):
                low, high = MODELS[name]().fit(X, y).predict_interval(new)
                held[i] += np.mean((low <= truth) & (truth <= high)) / trials
        row(name, shape, *(f"{share:.0%}" for share in held))


def shares(folder):
    from quapy.method.aggregative import EMQ

    found = {name: [] for name in MODELS}
    for path in sorted(Path(folder).glob("*.csv")):
        X, y = read(path)
        if len(y) < 300 or np.bincount(y).min() < 30 or X.shape[1] > 70:
            continue
        a, b = train_test_split(np.arange(len(y)), test_size=0.5, stratify=y, random_state=1)
        cells = pd.get_dummies(X).astype(float)
        cells = cells.fillna(cells.iloc[a].mean()).to_numpy()
        cells = StandardScaler().fit(cells[a]).transform(cells)
        peer = EMQ(LogisticRegression(max_iter=2_000)).fit(cells[a], y[a])
        rng, pools = np.random.default_rng(1), [b[y[b] == c] for c in range(y.max() + 1)]
        sizes = [rng.multinomial(300, mix) for mix in rng.dirichlet(np.ones(len(pools)), 30)]
        samples = [
            np.hstack([rng.choice(p, n, n > len(p)) for p, n in zip(pools, each, strict=True)])
            for each in sizes
        ]
        truth = np.array(sizes) / 300
        theirs = abs([peer.predict(cells[rows]) for rows in samples] - truth).mean()
        for name, kind in MODELS.items():
            model = kind().fit(X.iloc[a], y[a])
            results = [model.estimate_shares(X.iloc[rows]) for rows in samples]
            share, low, high = np.transpose(
                [result.table.iloc[:, 1:] for result in results], (2, 0, 1)
            )
            held, alarms = (low <= truth) & (truth <= high), [not r.is_mix for r in results]
            found[name].append((theirs / abs(share - truth).mean(), held.mean(), np.mean(alarms)))
    head(
        "Model",
        "Tables",
        "EMQ's error over ours",
        "Median",
        "Intervals hold",
        "On the worst table",
        "False alarms",
    )
    for name, figures in found.items():
        ratios, held, alarms = np.transpose(figures)
        means = f"{geometric_mean(ratios):.2f}", f"{np.median(ratios):.2f}"
        row(
            name,
            str(len(held)),
            *means,
            *(f"{x:.0%}" for x in (held.mean(), held.min(), alarms.mean())),
        )


def groups(path=None, target="sex", by="species"):
    X = (
        pd.read_csv(path)
        if path
        else culmen.penguins().drop("year", "island").drop_nulls().to_pandas()
    )
    y, group = X.pop(target), X[by]
    few = [
        X.index.isin(X.groupby([group, y]).sample(3, random_state=s).index) for s in range(100, 130)
    ]

    def right(model, knowns):
        fits = ((model.fit(X, y.where(known)), ~known) for known in knowns)
        return np.hstack([fit.predict(X[rows]) == y[rows] for fit, rows in fits]).mean()

    head("Model", "Three of each class in a group: apart", "Borrowing", "One group unlabelled")
    for name, kind in MODELS.items():
        apart, shared = (culmen.PerGroup(kind(), by, borrow) for borrow in (False, True))
        others = [(group != key).to_numpy() for key in group.unique()]
        row(
            name,
            *(f"{x:.1%}" for x in (right(apart, few), right(shared, few), right(shared, others))),
        )


def measurements_needed(model, cells, order=None):
    """Until a class has 90%, following `next` or else a fixed order."""
    known = {}
    while len(known) < len(cells) and (explanation := model.explain(known)).posterior.max() < 0.9:
        name = order[len(known)] if order else explanation.next[0]
        known[name] = cells[name]
    return len(known)


def best_order(model, X, y):
    """By forward selection on the log loss."""
    order = []
    while rest := [name for name in X if name not in order]:
        fits = [
            model.predict_log_proba(X[[*order, name]])[range(len(y)), y].mean() for name in rest
        ]
        order.append(rest[np.argmax(fits)])
    return order


def specimen(path):
    (X, y), rng = read(path), np.random.default_rng(1)
    sets = [list(rng.choice(X.columns, n, replace=False)) for n in (4, 8, 16) for _ in range(4)]
    folds = list(StratifiedKFold(10, shuffle=True, random_state=0).split(X, y))
    head("Model", *(f"{n} measurements: mean and worst error" for n in (4, 8, 16)))
    for name, kind in MODELS.items():
        model, fits = kind().fit(X, y), [(kind().fit(X.iloc[a], y[a]), b) for a, b in folds]
        held = [np.mean([fit.score(X.iloc[b][names], y[b]) for fit, b in fits]) for names in sets]
        said = [model.explain(X.iloc[0][names].to_dict()).expected_accuracy for names in sets]
        errors = 100 * (np.array(said) - held).reshape(3, -1)
        row(name, *(f"{e.mean():+.1f}, {e[abs(e).argmax()]:+.1f}" for e in errors))
    A, B, a, _ = train_test_split(X, y, test_size=100, stratify=y, random_state=1)
    model = culmen.LinearDiscriminant().fit(A, a)
    for title, order in [("next", None), ("the best fixed order", best_order(model, A, a))]:
        needed = [measurements_needed(model, cells, order) for _, cells in B.iterrows()]
        print(f"Following {title}: {np.mean(needed):.1f} measurements.")


def speed():
    X, y = table(1_000_000, 8, 3)
    head("Model", "Shares over `predict_proba`", "Intervals over 199 times `predict_proba`")
    for name, kind in MODELS.items():
        model = kind().fit(X[:2_000], y[:2_000])
        whole, part = (seconds(model.predict_proba, rows) for rows in (X, X[:200_000]))
        ratios = (
            seconds(model.estimate_shares, X) / whole,
            seconds(model.predict_interval, X[:200_000]) / part / 199,
        )
        row(name, *(f"{ratio:.1f}" for ratio in ratios))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    jobs = {job.__name__: job for job in (intervals, shares, groups, specimen, speed)}
    jobs[sys.argv[1]](*sys.argv[2:])
