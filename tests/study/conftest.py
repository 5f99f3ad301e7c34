from importlib.resources import files
from pathlib import Path

import polars as pl
import pytest
from sklearn.datasets import load_iris

DATA = files("culmen") / "data"


@pytest.fixture(scope="session")
def birds():
    """penguins.csv, with short names for the four measurements."""
    table = pl.read_csv(DATA / "penguins.csv", null_values="NA")
    short = ["length", "depth", "flipper", "mass"]
    return table.rename(dict(zip(table.columns[2:6], short, strict=True)))


@pytest.fixture(scope="session")
def measured(birds):
    """The four measurements and the species of the 342 birds that have them."""
    table = birds.drop_nulls("mass")
    return table.select("length", "depth", "flipper", "mass"), table["species"]


@pytest.fixture(scope="session")
def sexing(birds):
    """Species and measurements, and the sex, of all 344 birds."""
    return birds.select("species", "length", "depth", "flipper", "mass"), birds["sex"]


@pytest.fixture(scope="session")
def tables(measured):
    return {"penguins": measured, "iris": load_iris(return_X_y=True)}


@pytest.fixture(scope="session")
def reference():
    return lambda name: pl.read_csv(Path(__file__).parents[1] / "reference" / f"{name}.csv")
