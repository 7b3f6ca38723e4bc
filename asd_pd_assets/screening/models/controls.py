"""The two controls that a model must outperform."""

import json
from typing import Self

import numpy as np
from scipy.special import expit

from asd_pd_assets.errors import InputError
from asd_pd_assets.screening.models.arrays import Array
from asd_pd_assets.screening.models.base import (
    Labels,
    Matrix,
    Parameters,
    Probabilities,
    Scores,
    ScreeningModel,
    to_probabilities,
)
from asd_pd_assets.screening.models.linear import LinearModel

_LOGIT_LIMIT = 30
_SLOPES = np.geomspace(1e-3, 1e3, 400)


class _Control(ScreeningModel, LinearModel):
    """A model without parameters, whose `fit` sets `coefficients`. They are stored as JSON."""

    coefficients: dict[str, float]

    def __init__(self, parameters: Parameters, random_state: int = 0) -> None:
        if parameters:
            raise InputError(f"a control takes no parameters, so not {next(iter(parameters))!r}")
        super().__init__(parameters, random_state)

    @property
    def weights(self) -> float:
        return 1.0

    def predict_proba(self, x: Matrix) -> Probabilities:
        return to_probabilities(self.apply_link(x.sum(axis=1, dtype=np.float64)))

    def to_bytes(self) -> bytes:
        return json.dumps(self.coefficients).encode()

    @classmethod
    def from_bytes(cls, content: bytes, parameters: Parameters) -> Self:
        model = cls(parameters)
        model.coefficients = json.loads(content)
        return model


class Majority(_Control):
    """Predicts the training prevalence for every row."""

    def fit(self, x: Matrix, y: Labels) -> Self:
        self.coefficients = {"prevalence": float(y.mean())}
        return self

    def apply_link(self, sums: Array) -> Scores:
        return np.full(sums.shape, self.coefficients["prevalence"])


class SumScore(_Control):
    """A logistic curve over the row sum, centred on the cut-off with the fewest training errors."""

    def fit(self, x: Matrix, y: Labels) -> Self:
        sums, sum_indices = np.unique(x.sum(axis=1, dtype=np.float64), return_inverse=True)
        positives, negatives = np.bincount(sum_indices, y), np.bincount(sum_indices, 1 - y)
        cut_offs = np.r_[sums[0] - 0.5, (sums[:-1] + sums[1:]) / 2, sums[-1] + 0.5]
        extra_errors = np.r_[0, np.cumsum(positives - negatives)]
        cut_off = float(cut_offs[extra_errors.argmin()])

        # Platt's smoothed labels keep the slope finite when the cut-off makes no error.
        targets = positives * (1 - 1 / (positives.sum() + 2)) + negatives / (negatives.sum() + 2)

        def compute_log_loss(slope: float) -> float:
            logits = _bound_logits(slope * (sums - cut_off))
            return float((positives + negatives) @ np.logaddexp(0, logits) - targets @ logits)

        self.coefficients = {"cut_off": cut_off, "slope": float(min(_SLOPES, key=compute_log_loss))}
        return self

    def apply_link(self, sums: Array) -> Scores:
        margins = sums - self.coefficients["cut_off"]
        return np.asarray(expit(_bound_logits(self.coefficients["slope"] * margins)))


def _bound_logits(logits: Array) -> Array:
    """Map `logits` monotonically into ±_LOGIT_LIMIT, so that different sums never round to one score."""
    return logits / (1 + np.abs(logits) / _LOGIT_LIMIT)
