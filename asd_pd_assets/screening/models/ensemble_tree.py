"""scikit-learn's decision tree, without the introspection and input checks that an ensemble repeats per tree.

On a few hundred rows these take longer than growing the tree. The fitted trees are identical.
"""

from copy import copy
from typing import Any, Self

from sklearn.tree import DecisionTreeClassifier

from asd_pd_assets.screening.models.arrays import Array
from asd_pd_assets.screening.models.base import Labels, Matrix

_PARAMETER_NAMES = tuple(DecisionTreeClassifier().get_params())


class EnsembleTree(DecisionTreeClassifier):
    """The unfitted base estimator of a forest or booster, which validates `x` once for all its trees."""

    def __sklearn_clone__(self) -> Self:
        return copy(self)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _PARAMETER_NAMES}

    def fit(self, x: Matrix, y: Labels, sample_weight: Array | None = None) -> Self:
        super().fit(x, y, sample_weight, check_input=False)
        return self

    def predict(self, x: Matrix) -> Labels:
        labels: Labels = super().predict(x, check_input=False)
        return labels
