"""The default model's file, SQL and calculator give no training row away."""

import json
import pickle

import numpy as np
import polars as pl
import pytest
from engine.support import close

import culmen
from culmen import BayesClassifier, DataWarning
from culmen.export.javascript import to_javascript
from culmen.report.calculator import calculator

pytestmark = pytest.mark.filterwarnings("ignore::culmen.DataWarning")


def lumpy(seed, rows=400, width=6):
    """Two classes, each of many small knots, so that the search keeps several sizes of cluster."""
    rng = np.random.default_rng(seed)
    knot = rng.integers(40, size=rows)
    return rng.normal(size=(40, width))[knot] + rng.normal(0, 0.3, (rows, width)), knot % 2


def stored(X, y, path):
    BayesClassifier().fit(X, y).save(path / "m.json")
    return culmen.load(path / "m.json").model_


def clusters(model):
    """By basis: every cluster's rows and their sum, from the terms that the exports are made of."""
    found = {}
    for term in model.terms:
        if (moments := term.density.moments()) is not None:
            sizes = model.counts
            if moments.share is not None:
                sizes = np.rint(moments.share * np.repeat(sizes, np.diff(moments.edges)))
            sums = np.column_stack([sizes, sizes[:, None] * moments.mean])
            found.setdefault(term.transforms, (term, []))[1].append(sums)
    return [(term, np.vstack(sums)) for term, sums in found.values()]


def nearest(guesses, rows):
    return abs(guesses[:, None] - rows).max(axis=2).min(initial=np.inf)


@pytest.mark.parametrize("seed", range(6))
def test_no_cluster_and_no_difference_of_two_is_a_row(seed, tmp_path):
    X, y = lumpy(seed)
    model = stored(X, y, tmp_path)
    assert sum(term.density.component_count > 0 for term in model.terms) > 1
    for term, sums in clusters(model):
        rows = term.inputs(culmen.load(tmp_path / "m.json")._values(X)).dense()
        differences = (sums[:, None] - sums).reshape(-1, sums.shape[1])
        assert sums[:, 0].min() >= 4
        assert nearest(differences[differences[:, 0] == 1, 1:], rows) > 0.01
        assert nearest(sums[:, 1:] / sums[:, :1], rows) > 0.001


@pytest.mark.parametrize("seed", range(3))
def test_every_cluster_is_a_sum_of_the_finest_ones(seed, tmp_path):
    """So no longer sum or difference isolates a row either."""
    model = stored(*lumpy(seed), tmp_path)
    (part,) = [part for part in model.blend.components if getattr(part, "splits", ())]
    weight = part.moments.weight[:, None]
    running = np.cumsum(np.hstack([weight, weight * part.moments.mean]), axis=0)
    for term, sums in clusters(model):
        if term.transforms == part.basis.transforms:
            totals = np.cumsum(sums, axis=0)
            for total in totals - np.floor((totals[:, :1] - 1) / 400) * running[-1]:
                assert nearest(total[None], running) < 1e-3


@pytest.mark.parametrize("width", [6, 300, 700])
def test_a_column_that_one_row_sets_gives_that_row_no_covariances(width, tmp_path):
    """They would be the row's distances from the means, times a number."""
    rng, y = np.random.default_rng(0), np.arange(120) % 2
    X = rng.normal(y[:, None], 1, (120, width))
    X[:, 0] = np.arange(120) == 7
    stored(X, y, tmp_path)
    covariances = culmen.load(tmp_path / "m.json").covariances_[1]
    assert not covariances[0, 1:].any() and covariances[1, 2:].any()


def test_the_smallest_specimen_is_in_no_range_or_transform(tmp_path):
    rng, y = np.random.default_rng(1), np.arange(200) % 2
    X = rng.lognormal(y[:, None] / 2, 1, (200, 1)) * rng.normal(1, 0.02, (200, 5))
    assert len(set(X.argmin(axis=0))) == 1
    model = stored(X, y, tmp_path)
    text = (tmp_path / "m.json").read_text()
    for row in X[[X[:, 0].argmin(), X[:, 0].argmax()]]:
        assert not any(repr(float(cell))[:10] in text for cell in row)
    lows, highs = np.array(list(model.ranges.values())).T
    assert (lows <= X.min(axis=0)).all() and (lows > 0.8 * X.min(axis=0)).all()
    assert (highs < 1.2 * X.max(axis=0)).all()


def test_no_category_of_one_or_two_rows_is_kept(tmp_path):
    rng, y = np.random.default_rng(0), np.arange(300) % 2
    names = [f"Rarename{n // 2}" for n in range(100)] + [["Ada", "Bo"][c] for c in y[100:]]
    X = pl.DataFrame({"x": rng.normal(y), "name": names})
    model = BayesClassifier().fit(X, y).partial_fit(X[:1].with_columns(name=pl.lit("Rarenew")), [0])
    model.save(tmp_path / "m.json")
    texts = [(tmp_path / "m.json").read_text(), model.to_sql("t"), to_javascript(model.model_)]
    texts += [repr(calculator(model.model_)), repr(pickle.dumps(model))]
    assert not any("Rare" in text for text in texts)
    assert json.loads(texts[0])["model"]["schema"]["levels"] == {"name": ["Ada", "Bo"]}
    with pytest.warns(DataWarning, match="only one or two rows"):
        rare = model.predict_proba(X[:5])
    close(rare, model.predict_proba(X[:5].drop("name")))


def test_a_heavy_row_is_still_one_row():
    rng, y = np.random.default_rng(0), np.arange(60) % 2
    X = pl.DataFrame({"x": rng.normal(y), "name": ["Rare", *["Ada"] * 29, *["Bo"] * 30]})
    model = BayesClassifier().fit(X, y, rng.uniform(50, 150, 60))
    assert model.model_.schema.levels == {"name": ("Ada", "Bo")}


@pytest.mark.parametrize("shape", [(20, 300), (40, 2000)])
def test_the_span_of_a_few_coarse_rows_is_not_kept(shape, tmp_path):
    """The only vectors of 0s and 1s in it would be the rows, and linear algebra finds those."""
    y = np.arange(shape[0]) % 2
    X = 1.0 * (np.random.default_rng(0).random(shape) < 0.4 + 0.2 * y[:, None])
    for part in stored(X, y, tmp_path).blend.components:
        if hasattr(part, "moments"):
            rows = part.basis.of(culmen.load(tmp_path / "m.json")._values(X)).dense()
            span = np.vstack([part.summary.cross, part.summary.mean]).T
            left = rows.T - span @ np.linalg.lstsq(span, rows.T)[0]
            assert np.median(left.std(axis=0) / rows.std(axis=1)) > 0.3


def test_clusters_of_a_few_rows_share_their_covariances(tmp_path):
    X, y = lumpy(0)
    (part,) = [p for p in stored(X, y, tmp_path).blend.components if getattr(p, "splits", ())]
    weight = part.moments.weight
    kinds = np.unique(
        part.moments.correlations.reshape(len(weight), -1), axis=0, return_inverse=True
    )[1]
    assert weight.min() < 9 and np.bincount(kinds, weight - 1).min() >= 8


def numbers_in(node):
    if isinstance(node, dict | list):
        return [
            x
            for child in (node.values() if isinstance(node, dict) else node)
            for x in numbers_in(child)
        ]
    return [node] if isinstance(node, float) else []


@pytest.mark.parametrize("size", [1, 2])
def test_a_class_of_one_or_two_rows_is_learnt_but_not_kept(size, tmp_path):
    birds = culmen.penguins().drop("year", "sex").drop_nulls()
    few = birds.filter(species="Gentoo").head(size).with_columns(pl.col("bill_depth_mm") + 0.0137)
    with pytest.warns(DataWarning, match="does not give those rows away: 'Gentoo'"):
        model = BayesClassifier().fit(
            pl.concat([birds.filter(pl.col("species") != "Gentoo"), few]), "species"
        )
    cells = few.select(pl.selectors.numeric()).to_numpy().mean(axis=0)
    model.save(tmp_path / "m.json")
    kept = np.array(numbers_in(json.loads((tmp_path / "m.json").read_text())))
    assert abs(kept - cells[1]).min() > 1e-4
    for term, sums in clusters(model.model_):
        if term.transforms and len(term.columns) == 4:
            true = term.inputs(model._values(few)).dense().mean(axis=0)
            assert nearest(sums[:, 1:] / sums[:, :1], true[None]) > 0.01
    assert not model.model_.blend.plain["categorical"].counts[0][2].any()
    assert (model.predict(birds.filter(species="Gentoo")) == "Gentoo").mean() > 0.9


def test_a_column_measured_once_in_a_class_does_not_give_that_cell():
    X, y = lumpy(0)
    X[np.flatnonzero(y == 1)[1:], 0] = np.nan
    mean = BayesClassifier().fit(X, y).model_.blend.plain["normal"].mean
    assert 1e-3 < abs(mean[1, 0] - X[y == 1][0, 0]) < 3
    close(mean[1, 1:], X[y == 1, 1:].mean(axis=0))
