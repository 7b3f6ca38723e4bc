"""InceptionPD: a dense head on a frozen image model's embedding of the spectrogram."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.optim import Adam

from asd_pd_assets.evaluation.metrics import compute_roc_auc
from asd_pd_assets.speech.models.base import Recording, Scores
from asd_pd_assets.speech.models.network import NetworkModel

HIDDEN_WIDTH = 1024


class KerasBatchNorm(nn.Module):
    """Unlike `nn.BatchNorm1d`, this accepts a batch of one and tracks the biased variance."""

    mean: Tensor
    variance: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("variance", torch.ones(width))

    def forward(self, values: Tensor) -> Tensor:
        mean, variance = self.mean, self.variance
        if self.training:
            mean = values.mean(dim=0)
            variance = (values - mean).square().mean(dim=0)
            self.mean.lerp_(mean, 0.01)
            self.variance.lerp_(variance, 0.01)
        return (values - mean) * torch.rsqrt(variance + 1e-3) * self.weight + self.bias


class DenseHead(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = KerasBatchNorm(width)
        first, second, last = (
            nn.Linear(width, HIDDEN_WIDTH),
            nn.Linear(HIDDEN_WIDTH, HIDDEN_WIDTH),
            nn.Linear(HIDDEN_WIDTH, 1),
        )
        self.dense = nn.Sequential(first, nn.ReLU(), second, nn.ReLU(), nn.Dropout(0.2), last)
        for layer in (first, second, last):
            nn.init.xavier_uniform_(layer.weight)
            nn.init.zeros_(layer.bias)

    def forward(self, embeddings: list[Tensor]) -> Tensor:
        return self.dense(self.norm(torch.stack(embeddings).to(self.norm.weight.device)))[:, 0]


class InceptionPd(NetworkModel):
    batch_size = 4
    grace_epochs = 5
    has_complete_state = True

    def build(self, example: Recording) -> nn.Module:
        return DenseHead(len(example["image"]["embedding"]))

    def inputs(self, recordings: Sequence[Recording]) -> Sequence[Tensor]:
        return [torch.from_numpy(recording["image"]["embedding"]) for recording in recordings]

    def optimiser(self, network: nn.Module, examples: int) -> tuple[Adam, None]:
        return Adam(network.parameters(), lr=1e-3, eps=1e-7, fused=True), None

    def validation_auc(self, labels: NDArray[np.int64], scores: Scores) -> float:
        """Return Keras's AUC over 200 thresholds, which is the exact AUC of `scores` in 199 bins."""
        return compute_roc_auc(labels, np.ceil(scores * 199).clip(1, 199))
