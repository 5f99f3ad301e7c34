import numpy as np
import polars as pl
import pytest

from culmen.fitting import tally
from culmen.model import describe
from culmen.tables.values import Columns


@pytest.fixture(scope="session")
def make_table():
    def make(rows=900, gaps=0.1, seed=0):
        """Sorted by class, with a rare class and a level at the very end, and a column that
        starts empty."""
        rng = np.random.default_rng(seed)
        codes = np.sort(rng.integers(0, 3, rows))
        codes[-25:] = 3
        x = rng.normal(size=(rows, 4)) @ (np.eye(4) + 0.4) + codes[:, None] + [0, 10, -100, 1000]
        if gaps:
            x[rng.random(x.shape) < gaps] = np.nan
            x[:40, 1] = np.nan
        island = rng.choice(["north", "south"], rows).astype(object)
        island[-3:], island[5] = "late", None
        kind = np.array(["d", "c", "b", "a"], object)[codes]
        kind[60:90] = None
        return pl.DataFrame(x, ["p", "q", "r", "s"]).with_columns(
            pl.col("q").fill_nan(None),
            island=pl.Series(island.tolist()),
            kind=pl.Series(kind.tolist()),
            w=rng.integers(0, 8, rows) / 2,
        )

    return make


@pytest.fixture(scope="session")
def table(make_table):
    return make_table()


@pytest.fixture(scope="session")
def assert_same():
    def check(found, expected):
        found, expected = (getattr(own, "model_", own) for own in (found, expected))
        assert found.classes == expected.classes
        for field in ("names", "families", "levels", "named"):
            assert getattr(found.schema, field) == getattr(expected.schema, field)
        assert (found.notes, found.ranges) == (expected.notes, expected.ranges)
        for of in (describe.means, describe.covariances, lambda m: m.counts, lambda m: m.priors):
            np.testing.assert_allclose(of(found), of(expected), rtol=0, atol=1e-10)
        rows = describe.sample(expected, 50, np.random.default_rng(0))[0]
        values = Columns.of_matrix(rows)
        np.testing.assert_allclose(
            found.posterior(values), expected.posterior(values), rtol=0, atol=1e-10
        )

    return check


@pytest.fixture
def no_room(monkeypatch):
    """No rows with gaps may be held, so EM has to pass over the table."""
    monkeypatch.setattr(tally, "HELD_BYTES", 0)


@pytest.fixture
def sample_rows(monkeypatch):
    return lambda rows: monkeypatch.setattr("culmen.fitting.sample.ROWS", rows)
