"""`BayesClassifier.partial_fit`."""

import pickle
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from engine.support import close
from sklearn.metrics import log_loss

import culmen
from culmen import BayesClassifier, DataError

pytestmark = pytest.mark.filterwarnings("ignore::culmen.DataWarning")


def mixed(rows, seed):
    rng, y = np.random.default_rng(seed), np.arange(rows) % 3
    cells = rng.normal(size=(rows, 12)) + 0.5 * np.eye(3, 12)[y]
    cells[:, 3] += 2 * rng.choice([-1, 1], rows) * (y == 1)
    cells[:, 4] = np.where((cells[:, 5] > 0.5) & (y == 2), abs(cells[:, 4]), cells[:, 4])
    cells[rng.random(cells.shape) < 0.02] = np.nan
    return pl.DataFrame(cells).with_columns(
        site=np.array(list("pqrs"))[y + rng.integers(2, size=rows)]
    ), y


def test_more_rows_give_better_probabilities_and_their_own_priors():
    (X, y), (new, truth) = mixed(6000, 0), mixed(3000, 1)
    model = BayesClassifier().partial_fit(X[:90], y[:90], classes=[0, 1, 2])
    close(model.predict_proba(new), BayesClassifier().fit(X[:90], y[:90]).predict_proba(new))
    before, account = log_loss(truth, model.predict_proba(new)), model.account_
    model.partial_fit(X[90:], y[90:])
    assert log_loss(truth, model.predict_proba(new)) < 0.97 * before and model.account_ == account
    model.partial_fit(X.filter(y == 0), y[y == 0])
    close(model.priors_, [0.5, 0.25, 0.25])


def test_the_pieces_and_a_save_before_them_change_nothing(tmp_path):
    X, y = mixed(3000, 0)
    model = BayesClassifier().fit(X[:1500], y[:1500])
    model.save(tmp_path / "m.json")
    loaded, unpickled = culmen.load(tmp_path / "m.json"), pickle.loads(pickle.dumps(model))
    expected = model.partial_fit(X[1500:], y[1500:]).predict_proba(X)
    for start, stop in [(1500, 1501), (1501, 2000), (2000, 3000)]:
        loaded.partial_fit(X[start:stop], y[start:stop])
    unpickled.partial_fit(X[1500:].with_columns(y=y[1500:]).lazy(), "y")
    loaded.save(tmp_path / "m.json")
    for other in (loaded, unpickled, culmen.load(tmp_path / "m.json")):
        close(other.predict_proba(X), expected, 1e-5)


def test_a_new_category_counts_once_it_has_three_rows():
    X, y = mixed(900, 0)
    model, row = BayesClassifier().fit(X, y), X[:1].with_columns(site=pl.lit("new"))
    for known in (False, False, True):
        model.partial_fit(row, [0])
        assert ("new" in model.model_.schema.levels["site"]) == known


def test_what_cannot_be_learnt_is_refused_and_loses_nothing():
    X, y = mixed(300, 0)
    model = BayesClassifier().fit(X, y)
    expected = model.predict_proba(X)
    for rows, labels, why in [
        (X[:2], [0, 7], "without the class 7"),
        (X[:2].with_columns(column_0=np.inf), [0, 1], "column_0"),
        (X[:2].drop("site"), [0, 1], "lacks"),
    ]:
        with pytest.raises(DataError, match=why):
            model.partial_fit(rows, labels)
    close(model.partial_fit(X, y, sample_weight=np.zeros(300)).predict_proba(X), expected, 1e-5)
    with pytest.raises(DataError, match="lack the class 3"):
        BayesClassifier().partial_fit(X, y, classes=[0, 1, 2, 3])
    old = culmen.load(Path(__file__).parents[1] / "stored/format-1/default.json")
    with pytest.raises(DataError, match="format 1"):
        old.partial_fit(culmen.penguins(), "sex")
