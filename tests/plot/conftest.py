from importlib.resources import files

import polars as pl
import pytest
from matplotlib.figure import Figure


@pytest.fixture(scope="session")
def birds():
    """Four measurements and the island, and the species."""
    table = pl.read_csv(str(files("culmen") / "data" / "penguins.csv"), null_values="NA")
    return table.drop("species", "sex", "year"), table["species"]


@pytest.fixture
def ax():
    return Figure().subplots()
