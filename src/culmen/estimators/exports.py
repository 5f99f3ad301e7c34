"""The forms in which an estimator's model can leave Python."""

from __future__ import annotations

import os
from typing import Any

from culmen.model import file
from culmen.model.grouped import Fitted


class Exports:
    @property
    def _fitted(self) -> Fitted:
        """The model, or one for each group. It is an error if there is none yet."""
        raise NotImplementedError

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, for `culmen.load` and the command line."""
        file.save(self._fitted, path)

    def to_onnx(self, path: str | os.PathLike[str]) -> None:
        """Write a graph with an input for each column, and the output `probabilities`."""
        from culmen.export.onnx import to_onnx

        to_onnx(self._fitted, path)

    def to_sql(
        self, table: str, dialect: str = "sqlite", certainty: float | None = None, costs: Any = None
    ) -> str:
        """A query that scores `table`, for "sqlite", "duckdb" or "postgres".

        With a `certainty` or `costs`, it also gives `decision`.
        """
        from culmen.export.sql import to_sql

        return to_sql(self._fitted, table, dialect, certainty, costs)
