"""The training columns, under scikit-learn's names."""

from typing import Any

import numpy as np

from culmen.tables.schema import Schema


class NamedColumns:
    @property
    def _schema(self) -> Schema:
        raise NotImplementedError

    @property
    def n_features_in_(self) -> int:
        return len(self._schema.names)

    @property
    def feature_names_in_(self) -> Any:
        if "_names_in" in vars(self):
            return self._names_in
        if not self._schema.named:
            raise AttributeError("The model was fitted on columns without names.")
        return np.array(self._schema.names, object)

    @feature_names_in_.setter
    def feature_names_in_(self, names: Any) -> None:
        """shap blanks this on its own copy. Columns are still matched by the model's names."""
        self._names_in = names
