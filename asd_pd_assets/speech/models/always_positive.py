"""The control that predicts the positive class for every recording."""

from collections.abc import Sequence

import numpy as np

from asd_pd_assets.compute.task import Arrays
from asd_pd_assets.speech.models.base import Examples, Fitted, Recording, Scores


class AlwaysPositive:
    def fit(self, train: Examples, validation: Examples, seed: int) -> Fitted:
        return Fitted({})

    def score(self, weights: Arrays, recordings: Sequence[Recording]) -> Scores:
        return np.ones(len(recordings))
