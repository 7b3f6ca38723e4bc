"""The screening model interface for the deep networks."""

from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import cached_property, partial
from typing import ClassVar, Self

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from asd_pd_assets.screening.models.arrays import ArrayModel
from asd_pd_assets.screening.models.base import (
    FitRequest,
    Labels,
    Matrix,
    Parameters,
    Probabilities,
    Scores,
    to_probabilities,
)
from asd_pd_assets.screening.models.deep.network import Network, Weights, create_dropout_masks, create_weights
from asd_pd_assets.screening.models.deep.training import train_networks
from asd_pd_assets.screening.models.estimators import check_parameter_names

# From rows (row, column) and any factors of dropout (unit, row) to logits, in float64.
Scorer = Callable[[Tensor, Tensor | None], Tensor]


class DeepModel(ArrayModel):
    """Trains in float32 on the task's device, and scores in float64 on the CPU.

    In float32, a row's score would vary in the seventh digit with its index in the batch.
    """

    architecture: ClassVar[type[Network]]

    @classmethod
    def create_network(cls, parameters: Parameters) -> Network:
        check_parameter_names(cls.__name__, parameters, [field.name for field in fields(cls.architecture)])
        return cls.architecture(**parameters)

    def fit(self, x: Matrix, y: Labels) -> Self:
        self.arrays = self.fit_batch([FitRequest(self.parameters, x, y, self.random_state)])[0].arrays
        vars(self).pop("_scorer", None)
        return self

    @classmethod
    def fit_batch(cls, requests: Sequence[FitRequest]) -> list[Self]:
        weights = train_networks([cls.create_network(request.parameters) for request in requests], requests)
        return [
            cls.from_arrays(arrays, request.parameters)
            for arrays, request in zip(weights, requests, strict=True)
        ]

    def predict_proba(self, x: Matrix) -> Probabilities:
        return to_probabilities(self._predict_scores(x, None))

    def sample_dropout_scores(self, x: Matrix, passes: int, seed: int) -> Scores | None:
        if not self.create_network(self.parameters).dropout:
            return None
        scores = self._predict_scores(np.tile(x, (passes, 1)), np.random.default_rng(seed))
        return scores.reshape(passes, len(x))

    def build_scorer(self) -> Scorer:
        network = self.create_network(self.parameters)
        return partial(_score_single_member, network, create_weights(network, self.arrays))

    @cached_property
    def _scorer(self) -> Scorer:
        return self.build_scorer()

    @torch.no_grad()
    def _predict_scores(self, x: Matrix, dropout_rng: np.random.Generator | None) -> Scores:
        network, logits = self.create_network(self.parameters), np.empty(len(x))
        chunk_size, unit_count = network.get_chunk_size(x.shape[1]), network.count_dropout_units(x.shape[1])
        for start in range(0, len(x), chunk_size):
            chunk, masks = torch.tensor(np.ascontiguousarray(x[start : start + chunk_size], float)), None
            if dropout_rng:
                noise = torch.from_numpy(dropout_rng.random((unit_count, len(chunk))))
                masks = create_dropout_masks(noise, network.dropout)
            logits[start : start + chunk_size] = self._scorer(chunk, masks).numpy()
        return np.asarray(expit(logits))


def _score_single_member(network: Network, weights: Weights, x: Tensor, masks: Tensor | None) -> Tensor:
    return network.compute_logits(weights, x.T.contiguous()[None], None if masks is None else masks[None])[0]
