"""scikit-learn's random forest."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Self

import numpy as np

from asd_pd_assets.screening.models.base import (
    FitRequest,
    Labels,
    Matrix,
    Parameters,
    Probabilities,
    Scores,
    to_probabilities,
)
from asd_pd_assets.screening.models.estimators import fit_estimator
from asd_pd_assets.screening.models.trees import TreeEnsemble, compute_tree_shap, flatten_trees, prune_trees

# With more rows, a limit on depth saves time and memory, so it applies while the trees grow.
MAX_PRUNED_ROWS = 10_000


class RandomForest(TreeEnsemble):
    """A forest with `max_depth` is the unlimited forest, pruned, so that all depths share one fit.

    A split does not depend on the nodes below it, so these trees have the distribution of scikit-learn's.
    """

    @classmethod
    def fit_batch(cls, requests: Sequence[FitRequest]) -> list[Self]:
        plans = [_separate_pruning_depth(request.parameters, len(request.y)) for request in requests]
        forests = super().fit_batch(
            [
                replace(request, parameters=parameters)
                for request, (parameters, _) in zip(requests, plans, strict=True)
            ]
        )
        return [
            cls.from_arrays(prune_trees(forest.arrays, depth), request.parameters) if depth else forest
            for request, forest, (_, depth) in zip(requests, forests, plans, strict=True)
        ]

    def fit(self, x: Matrix, y: Labels) -> Self:
        from sklearn.ensemble import RandomForestClassifier

        from asd_pd_assets.screening.models.ensemble_tree import EnsembleTree

        parameters, depth = _separate_pruning_depth(self.parameters, len(y))
        forest = RandomForestClassifier()
        forest.estimator = EnsembleTree()
        forest = fit_estimator(forest, x, y, parameters, self.random_state)
        trees = [estimator.tree_ for estimator in forest.estimators_]
        arrays = flatten_trees(trees, [tree.value[:, 0, 1] for tree in trees], np.ones(len(trees)))
        self.arrays = prune_trees(arrays, depth) if depth else arrays
        return self

    def predict_proba(self, x: Matrix) -> Probabilities:
        return to_probabilities(self.average_leaf_values(x))

    def compute_importance(self, x: Matrix) -> Scores:
        arrays = self.arrays
        spans = [slice(*span) for span in pairwise(arrays["starts"])]
        trees = [
            {
                "children_left": arrays["children_left"][span],
                "children_right": arrays["children_right"][span],
                "children_default": arrays["children_left"][span],
                "features": arrays["feature"][span],
                "thresholds": arrays["threshold"][span],
                "values": arrays["value"][span, None] / len(spans),
                "node_sample_weight": arrays["weighted_n_node_samples"][span],
            }
            for span in spans
        ]
        return compute_tree_shap({"trees": trees, "input_dtype": np.float32}, x)


def _separate_pruning_depth(parameters: Parameters, row_count: int) -> tuple[Parameters, int | None]:
    """Return the parameters that grow the trees, and the depth to prune them to, if any."""
    depth = parameters.get("max_depth")
    # With these two parameters, whether a node is split depends on other nodes.
    is_greedy = not parameters.keys() & {"max_leaf_nodes", "ccp_alpha"}
    if is_greedy and isinstance(depth, int) and depth > 0 and row_count <= MAX_PRUNED_ROWS:
        return {**parameters, "max_depth": "none"}, depth
    return parameters, None
