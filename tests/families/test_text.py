"""Text, against scikit-learn's vectoriser, and through everything that a model can do."""

import pickle
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from engine.support import close
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import log_loss
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import culmen
from culmen import BayesClassifier, DataError, NaiveBayes, PerGroup

pytestmark = pytest.mark.filterwarnings("ignore::culmen.DataWarning")


def messages(rows=400, seed=0):
    """Words come in pairs that always go together, as naive Bayes assumes that they do not."""
    rng, y = np.random.default_rng(seed), np.array(["ham", "spam"])[np.arange(rows) % 2]
    chances = np.random.default_rng(1).dirichlet(np.full(150, 8.0), 2)
    chances[1, 0] += 0.05
    pairs = ["Prize, now!", *(f"wörd{i} twin{i}" for i in range(1, 150))]
    texts = [
        " ".join([*rng.choice(pairs, rng.integers(4, 30), p=p / p.sum()), f"name{seed}x{i}"])
        for i, p in enumerate(chances[np.arange(rows) % 2])
    ]
    return pl.DataFrame({"text": texts, "size": rng.normal(np.arange(rows) % 2)}), y


def test_it_equals_the_vectoriser_and_multinomial_bayes():
    (X, y), new = messages(), messages(seed=2)[0]["text"].to_list()
    theirs = make_pipeline(CountVectorizer(min_df=3), MultinomialNB(alpha=0.5)).fit(X["text"], y)
    for table in (X[["text"]], X["text"], X["text"].to_list(), X.to_pandas()["text"]):
        close(NaiveBayes(smoothing=0.5).fit(table, y).predict_proba(new), theirs.predict_proba(new))


@pytest.mark.parametrize("kind", [NaiveBayes, BayesClassifier])
def test_parts_orders_and_files_give_the_whole_fit(kind, tmp_path, monkeypatch):
    X, y = messages()
    X[5, "text"] = None

    def new():
        return kind(families={"text": "text"})

    whole, table = new().fit(X, y), X.with_columns(y=y)
    whole.save(path := tmp_path / "m.json")
    assert "wörd7" in path.read_text("utf-8")
    assert "name0x" not in path.read_text("utf-8") and b"name0x" not in pickle.dumps(whole)
    monkeypatch.setattr("culmen.fitting.lazy.PART_CELLS", 1)
    others = [culmen.load(path), new().fit(X.reverse(), y[::-1]), new().fit(table.lazy(), "y")]
    others.append(new().fit(dd.from_pandas(table.to_pandas(), 4), "y"))
    if kind is NaiveBayes:
        others.append(new().partial_fit(X[:150], y[:150]).partial_fit(X[150:], y[150:]))
    for other in others:
        close(other.predict_proba(X), whole.predict_proba(X), 1e-8)
    assert culmen.load(path).partial_fit(*messages(seed=3)).score(X, y) > 0.8
    close(whole.predict_proba(X[5]), whole.predict_proba(X[5].drop("text")))


def test_a_streamed_sample_keeps_its_texts(monkeypatch):
    X, y = messages(1200)
    monkeypatch.setattr("culmen.fitting.fit.sample_size", lambda width: 400)
    parts = dd.from_pandas(X.drop("size").with_columns(y=y).to_pandas(), 6)
    assert BayesClassifier(families="text").fit(parts, "y").score(*messages(seed=2)) > 0.8


def test_the_default_model_weighs_words_beside_numbers():
    (X, y), (new, truth) = messages(), messages(1000, 2)
    losses = [
        log_loss(truth, model.fit(table, y).predict_proba(new))
        for model, table in [
            (BayesClassifier(families={"text": "text"}), X),
            (BayesClassifier(), X[["text"]]),
            (NaiveBayes(), X[["text"]]),
        ]
    ]
    assert losses[0] < losses[1] < losses[2] / 1.2
    shuffled = X.with_columns(pl.col("text").shuffle(0))
    assert "words" not in BayesClassifier(families={"text": "text"}).fit(shuffled, y).account_


def test_explanations_name_the_words():
    model = BayesClassifier(families={"text": "text"}).fit(*messages())
    row = {"text": "A PRIZE for wörd3, whoever", "size": 1.0}
    found = model.explain(row)
    close(found.posterior, model.predict_proba([row])[0])
    assert [word for word, _ in found.words] == ["prize", "wörd3"]
    assert "prize" in str(found) and found.to_dict()["words"]["prize"] > 0
    low, high = model.predict_interval([row])
    assert (low < found.posterior).all() and (found.posterior < high).all()
    assert model.decide([{"text": " ", "size": None}])["status"][0] == "no_data"


@pytest.mark.parametrize("kind", [NaiveBayes, BayesClassifier])
@pytest.mark.parametrize("borrow", [None, False, True])
def test_it_is_studied_and_reported(kind, borrow, tmp_path):
    X, y = messages(200)
    model = kind(families={"text": "text"})
    if borrow is not None:
        X, model = X.with_columns(box=np.arange(200) // 100), PerGroup(model, "box", borrow)
    result = culmen.evaluate(model, X, y)
    assert result.accuracy > 0.7 and result.permutation <= 0.01
    assert result.model.estimate_shares(X).share == pytest.approx([0.5, 0.5], abs=0.1)
    result.report(tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "could not be drawn" not in page and "reads text" in page


def test_copies_of_a_text_are_held_out_together():
    X, _ = messages(100)
    y = np.random.default_rng(0).integers(0, 2, 100)
    result = culmen.evaluate(NaiveBayes(), pl.concat([X[["text"]]] * 3), np.tile(y, 3))
    assert result.accuracy_interval[0] < 0.5


def test_only_some_models_read_text():
    with pytest.raises(DataError, match="Only NaiveBayes takes the family 'poisson'"):
        BayesClassifier(families="poisson").fit([[1], [2]], [0, 1])
    assert '"text"' in (Path(__file__).parents[2] / "docs/api.md").read_text("utf-8")


def test_the_default_model_takes_sparse_counts_and_sparse_measurements(tmp_path):
    (X, y), (new, truth) = messages(), messages(1000, 2)
    model, naive = (
        make_pipeline(CountVectorizer(), last).fit(X["text"], y)
        for last in (BayesClassifier(), MultinomialNB())
    )
    ours, theirs = (log_loss(truth, one.predict_proba(new["text"])) for one in (model, naive))
    assert ours < theirs / 1.2
    model[-1].save(tmp_path / "m.json")
    counts = model[0].transform(new["text"])
    close(culmen.load(tmp_path / "m.json").predict_proba(counts), model.predict_proba(new["text"]))
    narrow = counts[:, :20].toarray() - 0.0
    expected = BayesClassifier().fit(narrow, truth).predict_proba(narrow)
    rows = sparse.csr_array(narrow)
    close(BayesClassifier().fit(rows, truth).predict_proba(rows), expected)


def test_no_sentence_and_no_rare_word_reaches_a_file(tmp_path):
    X, y = messages()
    table, path = X.with_columns(y=y, box=np.arange(400) // 200), tmp_path / "m.json"
    for model, rows, weights in [
        (NaiveBayes(), table["text", "y"], np.full(400, 5)),
        (NaiveBayes(), table["text", "y"].lazy(), None),
        (PerGroup(NaiveBayes(), "box"), table["text", "box", "y"], None),
    ]:
        model.fit(rows, "y", weights).save(path)
        assert "wörd7" in path.read_text("utf-8") and "name0x" not in path.read_text("utf-8")
    with pytest.warns(culmen.DataWarning, match="holds sentences: 'text'"):
        assert NaiveBayes().fit(X, y).feature_names_in_.tolist() == ["size"]


def test_half_an_emoji_is_no_word():
    X, y = messages()
    model = NaiveBayes().fit(X["text"], y)
    close(model.predict_proba(["prize \ud83d now"]), model.predict_proba(["prize now"]))
