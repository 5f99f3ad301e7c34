"""The linear discriminant."""

from contextlib import suppress
from dataclasses import replace
from numbers import Integral
from typing import Any, Self, cast

import numpy as np
from sklearn.base import TransformerMixin

from culmen.errors import DataError, listing
from culmen.estimators.base import NEVER
from culmen.estimators.fixed import FixedClassifier
from culmen.model import describe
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


def _scores(model: Model, values: Values, n_jobs: int | None, count: int | None) -> np.ndarray:
    return _analysis(model).scores(values, n_jobs)[:, :count]


def _coefficients(model: Model) -> np.ndarray:
    """By class, a slope for each column and then the constant, centred as scikit-learn's are."""
    from culmen.export.rule import exact_parts

    if "coefficients" in model.cache:
        return cast(np.ndarray, model.cache["coefficients"])
    if model.schema.levels or model.unmeasured:
        raise DataError(
            "There is one coefficient for each column only if all are numbers that every class "
            "had measured. For categories, use equation()."
        )
    priors, by_name = model.priors, exact_parts(model).slopes
    slopes = np.column_stack([by_name.get(name, 0 * priors) for name in model.schema.names])
    slopes, means = slopes - priors @ slopes, np.nan_to_num(describe.means(model))
    halfway = (means + priors @ means) / 2
    constants = np.where(priors > 0, model.log_priors, 0.0) - (slopes * halfway).sum(axis=1)
    model.cache["coefficients"] = np.column_stack([slopes, constants])
    return _coefficients(model)


class LinearDiscriminant(TransformerMixin, FixedClassifier):
    """Multivariate normal classes that share one covariance.

    Parameters
    ----------
    priors : None (class frequencies), "uniform", a mapping by class, or a sequence
    estimate : "unbiased" (divisor n-k), "mle" (divisor n) or "predictive" (Student-t)
    shrinkage : from 0 to 1; moves correlations toward zero. "auto" sets it from the rows
    n_components : how many canonical scores `transform` gives; by default, all
    n_jobs : threads; by default every core that the process may use
    """

    kind = "linear"

    def __init__(
        self,
        *,
        priors: Any = None,
        estimate: str = "unbiased",
        shrinkage: float | str = 0.0,
        n_components: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.priors = priors
        self.estimate = estimate
        self.shrinkage = shrinkage
        self.n_components = n_components
        self.n_jobs = n_jobs

    def _adopt(self, model: Model) -> Self:
        wanted, most = self.n_components, min(len(model.classes) - 1, len(model.schema.names))
        if wanted is not None and not (isinstance(wanted, Integral) and 1 <= wanted <= most):
            raise DataError(
                f"n_components cannot be larger than min(n_features, n_classes - 1): it is from 1 "
                f"to {most}, not {wanted!r}."
            )
        return super()._adopt(model)

    @property
    def coef_(self) -> np.ndarray:
        """(classes, columns); with two classes, one row, for the log odds of the second."""
        return self._linear_scores[:, :-1]

    @property
    def intercept_(self) -> np.ndarray:
        """For a row with no gaps, `decision_function` is `row @ coef_.T + intercept_`."""
        return self._linear_scores[:, -1]

    @property
    def _linear_scores(self) -> np.ndarray:
        try:
            table: np.ndarray = self._by_class(_coefficients(self.model_), 0.0, 0)
        except DataError as error:
            raise _NoAnalysis(str(error)) from None
        table = np.column_stack([table[:, :-1], np.where(self.priors_ > 0, table[:, -1], NEVER)])
        return table[1:] - table[:1] if len(table) == 2 else table

    @staticmethod
    def _decisions(model: Model, values: Values, n_jobs: int | None) -> np.ndarray:
        """Log probabilities, less what makes them curve."""
        logs = FixedClassifier._decisions(model, values, n_jobs)
        with suppress(DataError):
            centre = model.priors @ _coefficients(model)[:, -1]
            logs += centre - (logs * model.priors).sum(axis=1, keepdims=True)
        return logs

    @property
    def explained_variance_ratio_(self) -> np.ndarray:
        """Each canonical score's share of the variance between the classes."""
        return self.canonical_.proportions[: self.n_components]

    @property
    def canonical_(self) -> Canonical:
        """Eigenvalues, canonical correlations, Wilks' lambda, and three kinds of coefficients."""
        try:
            return replace(_analysis(self.model_), source=self._library)
        except DataError as error:
            raise _NoAnalysis(str(error)) from None

    def transform(self, X: Any) -> Any:
        """Canonical scores, as (rows, functions), with variance 1 within classes."""
        return self._scored(X, _scores, count=self.n_components)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """LD1, LD2 and so on."""
        schema = self.model_.schema
        given = schema.names if input_features is None else tuple(input_features)
        if schema.named and given != schema.names:
            raise DataError(f"input_features is not equal to feature_names_in_: {listing(given)}.")
        if len(given) != len(schema.names):
            raise DataError(f"input_features should have length equal to {len(schema.names)}.")
        return np.array(self.canonical_.names[: self.n_components], object)

    def equation(self, certainty: float = 0.95, level: float = 0.95) -> Any:
        """The log-odds rule for use in the field, with its cut-offs for `certainty`, and
        credible intervals at `level` for its numbers."""
        from culmen.export.equation import equation

        return equation(self.model_, certainty, level)
