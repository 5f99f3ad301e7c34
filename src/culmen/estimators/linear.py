"""The linear discriminant."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
from sklearn.base import TransformerMixin

from culmen.errors import DataError, listing
from culmen.estimators.fixed import FixedClassifier
from culmen.model.model import Model
from culmen.study.canonical import Canonical, canonical
from culmen.tables.values import Values


class _NoAnalysis(DataError, AttributeError):
    """Also an `AttributeError`, so that tools which list an estimator's attributes pass over it."""


def _analysis(model: Model) -> Canonical:
    """The model's canonical analysis, kept beside it as its other derived values are."""
    if "canonical" not in model.cache:
        model.cache["canonical"] = canonical(model)
    return cast(Canonical, model.cache["canonical"])


def _scores(model: Model, values: Values, n_jobs: int | None) -> np.ndarray:
    return _analysis(model).scores(values, n_jobs)


class LinearDiscriminant(TransformerMixin, FixedClassifier):
    """Multivariate normal classes that share one covariance.

    Parameters
    ----------
    priors : None (class frequencies), "uniform", a mapping by class, or a sequence
    estimate : "unbiased" (divisor n-k), "mle" (divisor n) or "predictive" (Student-t)
    shrinkage : from 0 to 1; moves correlations toward zero
    n_jobs : threads; by default every core that the process may use
    """

    kind = "linear"

    def __init__(
        self,
        *,
        priors: Any = None,
        estimate: str = "unbiased",
        shrinkage: float = 0.0,
        n_jobs: int | None = None,
    ) -> None:
        self.priors = priors
        self.estimate = estimate
        self.shrinkage = shrinkage
        self.n_jobs = n_jobs

    @property
    def canonical_(self) -> Canonical:
        """Eigenvalues, canonical correlations, Wilks' lambda, and three kinds of coefficients."""
        try:
            return replace(_analysis(self.model_), source=self._library)
        except DataError as error:
            raise _NoAnalysis(str(error)) from None

    def transform(self, X: Any) -> Any:
        """Canonical scores, as (rows, functions), with variance 1 within classes."""
        return self._scored(X, _scores)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """LD1, LD2 and so on."""
        schema = self.model_.schema
        given = schema.names if input_features is None else tuple(input_features)
        if schema.named and given != schema.names:
            raise DataError(f"input_features is not equal to feature_names_in_: {listing(given)}.")
        if len(given) != len(schema.names):
            raise DataError(f"input_features should have length equal to {len(schema.names)}.")
        return np.array(self.canonical_.names, object)

    def equation(self, certainty: float = 0.95, level: float = 0.95) -> Any:
        """The log-odds rule for use in the field, with its cut-offs for `certainty`, and
        credible intervals at `level` for its numbers."""
        from culmen.export.equation import equation

        return equation(self.model_, certainty, level)
