"""scikit-learn's AdaBoost (SAMME), by default on decision stumps."""

from typing import Self

import numpy as np
from scipy.special import expit

from asd_pd_assets.screening.models.base import Labels, Matrix, Probabilities, to_probabilities
from asd_pd_assets.screening.models.estimators import check_positive, configure_estimator
from asd_pd_assets.screening.models.trees import TreeEnsemble, flatten_trees


class AdaBoost(TreeEnsemble):
    def fit(self, x: Matrix, y: Labels) -> Self:
        from sklearn.ensemble import AdaBoostClassifier

        from asd_pd_assets.screening.models.ensemble_tree import EnsembleTree

        # An explicit base estimator exposes its parameters to grids, as in `estimator__max_depth`.
        booster = AdaBoostClassifier(EnsembleTree(max_depth=1))
        booster = configure_estimator(booster, self.parameters, self.random_state)
        check_positive("learning_rate", booster.learning_rate)
        try:
            trees = [estimator.tree_ for estimator in booster.fit(x, y).estimators_]
        except ValueError as error:
            if "worse than random" not in str(error):
                raise
            # The first tree is no better than chance. It votes 0, so that every score is 0.5.
            tree = booster.estimator.fit(x, y).tree_
            self.arrays = flatten_trees([tree], [np.zeros(tree.node_count)], np.ones(1))
        else:
            votes = [2.0 * tree.value[:, 0].argmax(axis=1) - 1 for tree in trees]
            self.arrays = flatten_trees(trees, votes, booster.estimator_weights_[: len(trees)])
        return self

    @property
    def has_probabilities(self) -> bool:
        return False

    def predict_proba(self, x: Matrix) -> Probabilities:
        return to_probabilities(expit(2 * self.average_leaf_values(x)))
