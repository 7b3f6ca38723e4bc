"""RECA-PD: encoder frames attend to four groups of interpretable features."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.optim import AdamW
from torch.optim.lr_scheduler import OneCycleLR

from asd_pd_assets.compute.task import Arrays
from asd_pd_assets.speech.features.names import FEATURE_GROUPS, FEATURE_NAMES
from asd_pd_assets.speech.models.base import Recording
from asd_pd_assets.speech.models.frame_file import FrameFile
from asd_pd_assets.speech.models.network import NetworkModel
from asd_pd_assets.speech.training.determinism import enable_determinism

GROUP_SIZES = [len(names) for names in FEATURE_GROUPS.values()]

RecaPdInput = tuple[Tensor, Tensor]  # Frames as (width, time), and the 35 features.


class RecaPdDataset(Sequence[RecaPdInput]):
    def __init__(self, recordings: Sequence[Recording]) -> None:
        self.frames = FrameFile(recording["encoder"]["frames"] for recording in recordings)
        self.features = np.array([recording["acoustic"]["values"] for recording in recordings], np.float32)

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, index: Any) -> Any:
        return torch.from_numpy(self.frames.read(index)), torch.from_numpy(self.features[index])


class Normalization(nn.Module):
    """Computes (x - median) / std along the last axis, and 0 where std is 0."""

    median: Tensor
    gain: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("median", torch.zeros(width))
        self.register_buffer("gain", torch.ones(width))

    def set_statistics(self, median: NDArray[np.floating], std: NDArray[np.floating]) -> None:
        # Rounding errors can give a constant feature a tiny nonzero std.
        has_variance = std > 1e-6 * np.abs(median)
        self.median.copy_(torch.from_numpy(median))
        self.gain.copy_(torch.from_numpy(np.divide(1, std, out=np.zeros_like(std), where=has_variance)))

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.median).mul_(self.gain)


def _build_group_encoder(feature_count: int, width: int) -> nn.Module:
    return nn.Sequential(
        *(nn.Linear(feature_count, 128, bias=False), nn.LayerNorm(128), nn.SiLU(), nn.Dropout(0.1)),
        *(nn.Linear(128, 512, bias=False), nn.LayerNorm(512), nn.SiLU(), nn.Dropout(0.1)),
        *(nn.Linear(512, width, bias=False), nn.SiLU()),
    )


class CrossAttention(nn.Module):
    """The paper's network, reassociated so that no frame is multiplied by a (width, width) matrix."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.frame_norm, self.feature_norm = Normalization(width), Normalization(len(FEATURE_NAMES))
        self.groups = nn.ModuleList(_build_group_encoder(size, width) for size in GROUP_SIZES)
        self.query, self.key, self.output = (nn.Linear(width, width) for _ in range(3))
        self.dropout = nn.Dropout(0.1)
        self.classifier = nn.Sequential(nn.LayerNorm(width), nn.SiLU(), nn.Linear(width, 2, bias=False))

    def compute_tokens(self, batch: list[RecaPdInput]) -> Tensor:
        """Return the paper's Z, one token per feature group: (batch, group, width)."""
        features = torch.stack([features for _, features in batch]).to(self.key.weight.device)
        parts = self.feature_norm(features).split(GROUP_SIZES, dim=1)
        return torch.stack([encoder(part) for encoder, part in zip(self.groups, parts, strict=True)], dim=1)

    def compute_attention(self, batch: list[RecaPdInput], tokens: Tensor) -> Tensor:
        """Return each group's weight, averaged over the recording's frames: (batch, group)."""
        keys = self.key(tokens) / math.sqrt(tokens.shape[-1])
        # (X Wq + bq) K' = X (Wq K') + bq K'
        directions, offsets = keys @ self.query.weight, keys @ self.query.bias
        means = []
        for (frames, _), direction, offset in zip(batch, directions, offsets[..., None], strict=True):
            scores = torch.addmm(offset, direction, self.frame_norm(frames.to(keys.device).T).T)
            means.append(self.dropout(scores.softmax(dim=0)).mean(dim=1))
        return torch.stack(means)

    def forward(self, batch: list[RecaPdInput]) -> Tensor:
        tokens = self.compute_tokens(batch)
        # The mean over frames commutes with the linear maps that follow the attention.
        logits = self.classifier(
            self.output((self.compute_attention(batch, tokens)[..., None] * tokens).sum(dim=1))
        )
        return logits[:, 1] - logits[:, 0]  # Its sigmoid is the two-class softmax.


class RecaPd(NetworkModel):
    batch_size = 8
    has_complete_state = True

    def build(self, example: Recording) -> nn.Module:
        return CrossAttention(example["encoder"]["frames"].shape[1])

    def inputs(self, recordings: Sequence[Recording]) -> RecaPdDataset:
        return RecaPdDataset(recordings)

    def prepare(self, network: CrossAttention, inputs: RecaPdDataset, labels: NDArray[np.int64]) -> None:
        control_indices = np.flatnonzero(labels == 0)
        network.frame_norm.set_statistics(*inputs.frames.compute_median_and_std(control_indices.tolist()))
        features = inputs.features[control_indices].astype(float)
        network.feature_norm.set_statistics(np.median(features, axis=0), features.std(axis=0))

    def optimiser(self, network: nn.Module, examples: int) -> tuple[AdamW, OneCycleLR]:
        optimizer = AdamW(network.parameters(), weight_decay=0.01, fused=True)
        total_steps = self.epochs * math.ceil(examples / self.batch_size)
        return optimizer, OneCycleLR(optimizer, max_lr=4e-4, total_steps=total_steps)

    def compute_attention(self, weights: Arrays, recordings: Sequence[Recording]) -> NDArray[np.float32]:
        """Return one row per recording, with one weight per element of `FEATURE_GROUPS`."""
        with enable_determinism(), torch.no_grad():
            network: Any = self.restore(weights, recordings[0])
            rows = [
                network.compute_attention([model_input], network.compute_tokens([model_input]))
                for model_input in self.inputs(recordings)
            ]
        return torch.cat(rows).cpu().numpy()
