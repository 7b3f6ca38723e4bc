"""The interface of models whose score is a function of one weighted sum of the columns."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray

from asd_pd_assets.screening.models.base import Scores


class LinearModel(ABC):
    """A mixin for a model whose score is `apply_link((x * weights).sum(axis=1))`.

    Its explanations are computed from the terms of that sum, without building masked or permuted rows.
    """

    @property
    @abstractmethod
    def weights(self) -> NDArray[np.float64] | float:
        """The weight of each column, or one weight for all columns."""

    @abstractmethod
    def apply_link(self, sums: NDArray[np.float64]) -> Scores:
        """Return the probability of class 1 for each of `sums`, which may have any shape."""
