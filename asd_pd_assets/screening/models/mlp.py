"""scikit-learn's multilayer perceptron, stored as its weights."""

from collections.abc import Callable
from typing import Self

import numpy as np
from scipy.special import expit

from asd_pd_assets.screening.models.arrays import Array, ArrayModel
from asd_pd_assets.screening.models.base import Labels, Matrix, Probabilities, to_probabilities
from asd_pd_assets.screening.models.estimators import fit_estimator

_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "identity": lambda x: x,
    "logistic": expit,
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
}


class Mlp(ArrayModel):
    def fit(self, x: Matrix, y: Labels) -> Self:
        from sklearn.neural_network import MLPClassifier

        estimator = fit_estimator(MLPClassifier(), x, y, self.parameters, self.random_state)
        weights = {f"{layer}.weight": weight for layer, weight in enumerate(estimator.coefs_)}
        biases = {f"{layer}.bias": bias for layer, bias in enumerate(estimator.intercepts_)}
        self.arrays = weights | biases
        return self

    def predict_proba(self, x: Matrix) -> Probabilities:
        hidden_layer_count = len(self.arrays) // 2 - 1
        activations = [_ACTIVATIONS[self.parameters.get("activation", "relu")]] * hidden_layer_count
        values = x.astype(np.float64)
        for layer, activation in enumerate([*activations, expit]):
            values = activation(values @ self.arrays[f"{layer}.weight"] + self.arrays[f"{layer}.bias"])
        return to_probabilities(values[:, 0])
