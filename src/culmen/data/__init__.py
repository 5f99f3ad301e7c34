"""The bundled Palmer penguins. CREDIT.md says whose they are."""

from pathlib import Path

import polars as pl

FOLDER = Path(__file__).parent


def penguins() -> pl.DataFrame:
    """344 penguins of three species, with their island, four measurements, sex and year."""
    return pl.read_csv((FOLDER / "penguins.csv").read_bytes(), null_values="NA")
