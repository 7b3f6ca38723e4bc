"""scikit-learn's tree ensembles as flat arrays, which load without executing code and score in bulk."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from asd_pd_assets.screening.models.arrays import Array, ArrayModel
from asd_pd_assets.screening.models.base import FitRequest, Matrix, Parameters, Scores
from asd_pd_assets.screening.models.estimators import fit_nested_ensembles
from asd_pd_assets.screening.models.libraries import import_shap

_NODE_FIELDS = ("children_left", "children_right", "feature", "threshold", "weighted_n_node_samples")
_LEAF = -1
_PATH_BATCH_SIZE = 2**15  # Pairs of a row and a tree that are traversed together.


class TreeEnsemble(ArrayModel):
    """Concatenated nodes. Tree i spans starts[i] to starts[i + 1], with child indices local to it."""

    @classmethod
    def fit_batch(cls, requests: Sequence[FitRequest]) -> list[Self]:
        return fit_nested_ensembles(cls, requests, cls.truncate)

    @classmethod
    def from_bytes(cls, content: bytes, parameters: Parameters) -> Self:
        model = super().from_bytes(content, parameters)
        left, right, starts = (model.arrays[name] for name in (*_NODE_FIELDS[:2], "starts"))
        sizes = np.diff(starts)
        if starts[0] != 0 or starts[-1] != len(left) or (sizes < 1).any():
            raise ValueError(f"the trees must partition their {len(left):,} nodes")
        # A cycle would make `_find_leaves` loop forever.
        indices = np.arange(len(left)) - starts[:-1].repeat(sizes)
        is_valid = (np.minimum(left, right) > indices) & (np.maximum(left, right) < sizes.repeat(sizes))
        if not (is_valid | (left == _LEAF)).all():
            raise ValueError("each child node must follow its parent in the same tree")
        return model

    def truncate(self, tree_count: int) -> Self:
        """Return the ensemble of the first `tree_count` trees."""
        starts = self.arrays["starts"][: tree_count + 1]
        nodes = {name: self.arrays[name][: starts[-1]] for name in (*_NODE_FIELDS, "value")}
        arrays = {**nodes, "starts": starts, "weights": self.arrays["weights"][: len(starts) - 1]}
        return self.from_arrays(arrays, {**self.parameters, "n_estimators": tree_count})

    def average_leaf_values(self, x: Matrix) -> Scores:
        """Return, for each row of `x`, the weighted mean over trees of the value of its leaf."""
        weights = self.arrays["weights"]
        batches = np.array_split(x, len(x) * len(weights) // _PATH_BATCH_SIZE + 1)
        sums = [(self.arrays["value"][self._find_leaves(batch)] * weights).sum(axis=1) for batch in batches]
        return np.concatenate(sums) / weights.sum()

    def _find_leaves(self, x: Matrix) -> Array:
        """Return the node index of each row's leaf in each tree, with shape (rows, trees)."""
        left, right, feature, threshold = (self.arrays[name] for name in _NODE_FIELDS[:4])
        starts = self.arrays["starts"][:-1]
        roots, rows = np.tile(starts, len(x)), np.arange(len(x)).repeat(len(starts))
        nodes = roots.copy()
        active = np.flatnonzero(left[nodes] != _LEAF)
        while len(active):
            parents = nodes[active]
            goes_left = x[rows[active], feature[parents]] <= threshold[parents]
            children = roots[active] + np.where(goes_left, left[parents], right[parents])
            nodes[active] = children
            active = active[left[children] != _LEAF]
        return nodes.reshape(len(x), len(starts))


def flatten_trees(trees: Sequence[Any], values: Sequence[Array], weights: Array) -> dict[str, Array]:
    """Return a TreeEnsemble's arrays for scikit-learn `trees`, with `values` per node and tree `weights`."""
    nodes = {name: np.concatenate([getattr(tree, name) for tree in trees]) for name in _NODE_FIELDS}
    starts = np.cumsum([0, *(tree.node_count for tree in trees)])
    return {**nodes, "value": np.concatenate(values), "starts": starts, "weights": weights}


def prune_trees(arrays: dict[str, Array], max_depth: int) -> dict[str, Array]:
    """Return a TreeEnsemble's `arrays` without the nodes below `max_depth`."""
    left, right, starts = (arrays[name] for name in (*_NODE_FIELDS[:2], "starts"))
    roots, level = starts[:-1].repeat(np.diff(starts)), starts[:-1]
    is_retained, is_split = np.zeros((2, len(left)), bool)
    is_retained[level] = True
    for _ in range(min(max_depth, np.diff(starts).max())):
        parents = level[left[level] != _LEAF]
        level = np.concatenate([roots[parents] + left[parents], roots[parents] + right[parents]])
        is_split[parents] = is_retained[level] = True
    indices = np.append(0, is_retained.cumsum())
    nodes = {name: arrays[name] for name in (*_NODE_FIELDS, "value")} | {
        name: np.where(is_split, indices[roots + arrays[name]] - indices[roots], _LEAF)
        for name in _NODE_FIELDS[:2]
    }
    return (
        arrays | {name: values[is_retained] for name, values in nodes.items()} | {"starts": indices[starts]}
    )


def compute_tree_shap(ensemble: Any, x: Matrix) -> Scores:
    """Return the mean absolute tree SHAP value of each column of `x`. A distinct row is explained once."""
    rows, counts = np.unique(x, axis=0, return_counts=True)
    values = import_shap().TreeExplainer(ensemble).shap_values(rows, check_additivity=False)
    return np.average(np.abs(values).reshape(rows.shape), axis=0, weights=counts).astype(np.float64)
