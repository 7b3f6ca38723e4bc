"""The interface of every speech model, built-in or plug-in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from asd_pd_assets.compute.task import Arrays

# A model's feature sets, as in `recording["encoder"]["pooled"]`. Each lookup reads the array from disk.
Recording = Mapping[str, Arrays]
Scores = NDArray[np.float64]


@dataclass(frozen=True)
class Examples:
    """Labelled recordings.

    Args:
        recordings: The feature sets of each recording.
        labels: 1 for a patient and 0 for a control, in the order of `recordings`.
    """

    recordings: Sequence[Recording]
    labels: NDArray[np.int64]


@dataclass(frozen=True)
class Fitted:
    """The result of `SpeechModel.fit`.

    Args:
        weights: Numeric arrays by name: everything that `score` needs, normalization statistics included.
        choices: JSON values selected in training, such as the best epoch. Stored in `models.parameters`.
    """

    weights: Arrays
    choices: Mapping[str, Any] = field(default_factory=dict)


class SpeechModel(Protocol):
    """Constructed from keyword parameters. It receives no test labels, and does not select its threshold."""

    def fit(self, train: Examples, validation: Examples, seed: int) -> Fitted:
        """Train the model.

        Args:
            train: The training set, which holds both classes.
            validation: The set for early stopping and model selection. It may hold one class.
            seed: The seed for all randomness.

        Returns:
            The weights for `score`.
        """

    def score(self, weights: Arrays, recordings: Sequence[Recording]) -> Scores:
        """Score recordings.

        Args:
            weights: `Fitted.weights`, possibly read from a model file in another process.
            recordings: The recordings to score. No score may depend on the other recordings.

        Returns:
            The probability of label 1 for each recording.
        """
