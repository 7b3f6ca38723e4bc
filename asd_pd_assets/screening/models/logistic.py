"""scikit-learn's logistic regression, stored as its coefficients."""

from typing import Self

import numpy as np
from scipy.special import expit

from asd_pd_assets.screening.models.arrays import Array, ArrayModel
from asd_pd_assets.screening.models.base import Labels, Matrix, Probabilities, Scores, to_probabilities
from asd_pd_assets.screening.models.estimators import check_positive, fit_estimator
from asd_pd_assets.screening.models.linear import LinearModel


class Logistic(ArrayModel, LinearModel):
    def fit(self, x: Matrix, y: Labels) -> Self:
        from sklearn.linear_model import LogisticRegression

        parameters = dict(self.parameters)
        # The paper's grid uses C, and scikit-learn takes its inverse, alpha.
        check_positive("C", parameters["C"])
        parameters["alpha"] = 1 / parameters.pop("C")
        estimator = fit_estimator(LogisticRegression(), x, y, parameters, self.random_state)
        self.arrays = {"weight": estimator.coef_[0], "bias": estimator.intercept_}
        return self

    @property
    def weights(self) -> Array:
        return self.arrays["weight"]

    def apply_link(self, sums: Array) -> Scores:
        return np.asarray(expit(sums + self.arrays["bias"]))

    def predict_proba(self, x: Matrix) -> Probabilities:
        return to_probabilities(self.apply_link(x.astype(np.float64) @ self.weights))

    def compute_importance(self, x: Matrix) -> Scores:
        return np.abs(self.weights).astype(np.float64)
