"""The model file, and writing files whole."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from engine.support import MEASUREMENTS, MODELS, all_birds, blobs, close
from msgspec.structs import replace

import culmen
from culmen import BayesClassifier, DataError, NaiveBayes, QuadraticDiscriminant, limits
from culmen.atomic import replacing
from culmen.families.categorical import Categorical
from culmen.families.normal.mixture import Mixture
from culmen.model import file
from culmen.model.term import Term
from culmen.model.transforms import Bins, Power


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def test_round_trip(model, path):
    X, y = all_birds().select("island", *MEASUREMENTS), all_birds()["species"]
    model.set_params(priors={"Adelie": 1, "Gentoo": 2, "Chinstrap": 3}).fit(X, y).save(path)
    loaded = culmen.load(path)
    assert type(loaded) is type(model)
    assert (loaded.priors, loaded.estimate) == (model.priors, model.estimate)
    close(loaded.predict_proba(X), model.predict_proba(X), 0)
    first = path.read_bytes()
    loaded.save(path)
    assert path.read_bytes() == first


@pytest.mark.parametrize("labels", [[False, True], [-1, 2**62], [1.0, 2.0], ['"\n 1', "é\\"]])
def test_labels_survive(labels, path):
    X, y = blobs(classes=2)
    NaiveBayes().fit(X, np.array(labels)[y]).save(path)
    assert repr(culmen.load(path).classes_.tolist()) == repr(labels)


def test_a_loaded_model_goes_on_learning(model, path):
    X, y = blobs()
    expected = model.fit(X, y).predict_proba(X)
    model.fit(X[y < 2], y[y < 2]).save(path)
    close(culmen.load(path).partial_fit(X[y == 2], y[y == 2]).predict_proba(X), expected)


def test_gaps_stay_as_they_were_completed(cls, path):
    X, y = blobs(12_000, gaps=0.1)
    cls().fit(X[:6000], y[:6000]).save(path)
    grown = culmen.load(path).partial_fit(X[6000:], y[6000:])
    close(grown.predict_proba(X), cls().fit(X, y).predict_proba(X), 0.02)
    close(grown.covariances_, cls().fit(X, y).covariances_, 1e-10 if cls is NaiveBayes else 0.02)


def test_it_holds_no_rows(cls, path):
    X, y = blobs(3000, gaps=0.2)
    cls().fit(X, y).save(path)
    numbers = set()
    json.loads(path.read_text(), parse_float=lambda text: numbers.add(float(text)))
    assert numbers & set(X.ravel()) == {*np.nanmin(X, axis=0), *np.nanmax(X, axis=0)}
    assert len(numbers) < 150


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text[:200], "damaged"),
        (lambda text: "", "damaged"),
        (lambda text: "[" * 100_000, "damaged"),
        (lambda text: '{"a": 1}', "not a culmen model"),
        (lambda text: text.replace('"version": 2', '"version": 3'), "newer culmen"),
        (lambda text: text.replace('"mean": [', '"mean": [[0, 0, 0],'), "damaged.*mean"),
        (lambda text: text.replace('"x1"', '"x0"'), "damaged"),
        (lambda text: text.replace('"correlated"', '"os.system"'), "damaged"),
    ],
)
def test_damaged_and_newer_files(edit, message, path):
    QuadraticDiscriminant().fit(*blobs()).save(path)
    path.write_text(edit(path.read_text()))
    with pytest.raises(DataError, match=message):
        culmen.load(path)


def test_the_size_limit_holds_both_ways(path, monkeypatch):
    model = NaiveBayes().fit(*blobs())
    model.save(path)
    before = path.read_bytes()
    monkeypatch.setattr(limits, "MODEL_FILE_BYTES", 100)
    for call in (culmen.load, model.save):
        with pytest.raises(DataError, match="Too many bytes"):
            call(path)
    assert path.read_bytes() == before


def test_a_failed_write_leaves_the_old_file(path):
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [own.read_text() for own in path.parent.iterdir()] == ["old"]
    with pytest.raises(FileNotFoundError, match="lost"), replacing(path.parent / "lost" / "file"):
        pass


@pytest.mark.skipif(os.name != "posix", reason="links and modes")
def test_replacing_keeps_links_and_modes(path):
    path.touch(0o600)
    (link := path.with_name("link")).symlink_to(path)
    with replacing(link) as draft:
        assert draft.stat().st_mode & 0o777 == 0o600
        draft.write_text("new")
    assert link.is_symlink()
    assert path.read_text() == "new"


def save_every_kind(folder):
    X, y = blobs(60, 5)
    X[:, 3:], X[y == 0, 0], X[0, 3] = np.round(abs(X[:, 3:]) * 3), np.nan, np.nan
    families = {2: "categorical", 3: "multinomial", 4: "multinomial"}
    mixed = X.astype(object)
    mixed[:, 2] = np.where(X[:, 2] > 0, "a", "b")
    for cls in MODELS:
        cls(estimate="predictive").fit(mixed, y).save(folder / f"{cls.kind}.json")
    NaiveBayes(families=families).fit(mixed, y).save(folder / "words.json")
    NaiveBayes(families="poisson").fit(X[:, 3:], y).save(folder / "counts.json")
    BayesClassifier().fit(mixed, y).save(folder / "auto.json")
    three = QuadraticDiscriminant().fit(X[:, 1:3], y).model_.terms[0].density
    terms = (
        Term((0, 1), Mixture(three, (1, 2), np.array([1, 0.5, 0.5])), (Power(0, 1, 0.5),) * 2),
        Term((1,), Categorical((np.full((2, 2), 0.5),)), (Bins((0.0,)),), 0.5, describes=False),
    )
    two = QuadraticDiscriminant().fit(X[:, 1:3], y > 0).model_
    general = replace(two, terms=terms, learned=None, recipe=replace(two.recipe, kind="auto"))
    file.save(general, folder / "general.json")


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory")
def test_no_file_crashes_the_process(tmp_path, quiet):
    save_every_kind(tmp_path)
    assert len([culmen.load(own) for own in tmp_path.iterdir()]) == 7
    command = [sys.executable, Path(__file__).with_name("fuzz_models.py"), tmp_path, "600"]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, env=environment)
    assert done.returncode == 0, done.stderr
    assert 20 < int(done.stdout) < 300
