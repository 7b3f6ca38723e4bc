"""torch's TransformerEncoder for a stack, over one token per column.

Activations have the shape (member, position, feature), and positions run token by token, then row by row.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from asd_pd_assets.errors import InputError
from asd_pd_assets.screening.models.arrays import Array
from asd_pd_assets.screening.models.deep.attention import (
    attend_all_tokens,
    attend_binary_tokens,
    attend_first_token,
)
from asd_pd_assets.screening.models.deep.network import NORM_EPSILON, Network, TrainingOutput, Weights


@dataclass(frozen=True, kw_only=True)
class Transformer(Network):
    width: int
    layers: int
    heads: int

    # With a CLS token, layers normalise before each block, and the last one computes that token alone.
    has_cls_token: ClassVar[bool]

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.width % self.heads:
            raise InputError(f"width must be a multiple of heads ({self.heads}), but got {self.width}")

    def count_row_entries(self, column_count: int) -> int:
        return self.heads * (column_count + self.has_cls_token) ** 2

    def count_dropout_units(self, column_count: int) -> int:
        return sum(self._list_dropout_sizes(column_count + self.has_cls_token))

    def _list_dropout_sizes(self, token_count: int) -> list[int]:
        """Return each layer's units in its attention weights and after its last three linear maps."""
        query_counts = [*[token_count] * (self.layers - 1), 1 if self.has_cls_token else token_count]
        sizes = (self.heads * token_count, self.width, 2 * self.width, self.width)
        return [query_count * size for query_count in query_counts for size in sizes]

    def initialize_encoder(self, rng: np.random.Generator, column_count: int) -> dict[str, Array]:
        """Return weights initialised as in torch, where every layer starts as a copy of the first."""
        width = self.width
        limit = (6 / (4 * width)) ** 0.5
        layer = {
            "in_proj.weight": rng.uniform(-limit, limit, (3 * width, width)),
            "in_proj.bias": np.zeros(3 * width),
            **initialize_linear(rng, "out_proj", width, width),
            "out_proj.bias": np.zeros(width),
            **initialize_linear(rng, "linear1", width, 2 * width),
            **initialize_linear(rng, "linear2", 2 * width, width),
            **initialize_norm("norm1", width),
            **initialize_norm("norm2", width),
        }
        return {
            "tokens.weight": rng.normal(0, width**-0.5, (width, column_count)),
            "tokens.bias": rng.normal(0, width**-0.5, (width, column_count + self.has_cls_token)),
            **{f"{index}.{name}": array for index in range(self.layers) for name, array in layer.items()},
        }

    @abstractmethod
    def apply_head(self, weights: Weights, hidden: Tensor, row_count: int) -> Tensor:
        """Return the features (member, row, feature) before the final ReLU, for the last layer's `hidden`."""

    def arrange_weight(self, name: str, stacked: Tensor) -> Tensor:
        return stacked if ".in_proj." in name else stacked.mT

    def compute_logits(self, weights: Weights, x: Tensor, masks: Tensor | None = None) -> Tensor:
        return self._apply_layers(weights, x, masks, is_binary=False)

    def compute_training_output(self, weights: Weights, x: Tensor, masks: Tensor) -> TrainingOutput:
        # On the CPU, a stack's members have the same rows. A CUDA graph cannot branch on its input.
        is_binary = x.is_cpu and torch.equal(x * x, x)
        return TrainingOutput(self._apply_layers(weights, x, masks, is_binary), 0, {})

    def _apply_layers(self, weights: Weights, x: Tensor, masks: Tensor | None, is_binary: bool) -> Tensor:
        def attend(index: int, hidden: Tensor) -> Tensor:
            def normalize(values: Tensor) -> Tensor:
                return apply_layer_norm(weights, f"{index}.norm1", values) if self.has_cls_token else values

            projection = weights[f"{index}.in_proj.weight"], weights[f"{index}.in_proj.bias"]
            arguments = (*projection, self.heads, site_masks[4 * index])
            if self.has_cls_token and index == self.layers - 1:
                attended = attend_first_token(normalize(hidden), row_count, *arguments)
                hidden = hidden[:, :row_count]
            elif is_binary and index == 0:
                table = self._embed_columns(weights, torch.arange(2, dtype=x.dtype).view(1, 1, 2))
                values = functional.pad(x, (0, 0, int(self.has_cls_token), 0))
                attended = attend_binary_tokens(normalize(table), values, *arguments)
            else:
                attended = attend_all_tokens(normalize(hidden), row_count, *arguments)
            output = apply_linear(weights, f"{index}.out_proj", attended)
            return hidden + _apply_dropout(output, site_masks[4 * index + 1])

        def feed_forward(index: int, hidden: Tensor) -> Tensor:
            inner = apply_linear(weights, f"{index}.linear1", hidden).relu_()
            output = apply_linear(
                weights, f"{index}.linear2", _apply_dropout(inner, site_masks[4 * index + 2])
            )
            return _apply_dropout(output, site_masks[4 * index + 3])

        _, column_count, row_count = x.shape
        sizes = self._list_dropout_sizes(column_count + self.has_cls_token)
        site_masks = [None] * len(sizes) if masks is None else masks.split(sizes, dim=1)
        hidden = self._embed_columns(weights, x)
        for index in range(self.layers):
            hidden = attend(index, hidden)
            if self.has_cls_token:
                hidden = hidden + feed_forward(index, apply_layer_norm(weights, f"{index}.norm2", hidden))
            else:
                hidden = apply_layer_norm(weights, f"{index}.norm1", hidden)
                hidden = apply_layer_norm(weights, f"{index}.norm2", hidden + feed_forward(index, hidden))
        features = self.apply_head(weights, hidden, row_count).relu()
        # A matrix-vector product would round differently in a stack of one member.
        return (features * weights["output.weight"].mT).sum(2) + weights["output.bias"].squeeze(2)

    def _embed_columns(self, weights: Weights, x: Tensor) -> Tensor:
        """Return each column's token, value * weight + bias. The CLS token has only a bias."""
        tokens = x.unsqueeze(3) * weights["tokens.weight"].contiguous().unsqueeze(2)
        if self.has_cls_token:
            tokens = functional.pad(tokens, (0, 0, 0, 0, 1, 0))
        return (tokens + weights["tokens.bias"].contiguous().unsqueeze(2)).flatten(1, 2)


def initialize_linear(rng: np.random.Generator, name: str, inputs: int, outputs: int) -> dict[str, Array]:
    limit = inputs**-0.5
    return {
        f"{name}.weight": rng.uniform(-limit, limit, (outputs, inputs)),
        f"{name}.bias": rng.uniform(-limit, limit, outputs),
    }


def initialize_norm(name: str, width: int) -> dict[str, Array]:
    return {f"{name}.weight": np.ones(width), f"{name}.bias": np.zeros(width)}


def apply_linear(weights: Weights, name: str, x: Tensor) -> Tensor:
    return torch.bmm(x, weights[f"{name}.weight"]).add_(weights[f"{name}.bias"])


def apply_layer_norm(weights: Weights, name: str, x: Tensor) -> Tensor:
    normal = functional.layer_norm(x, x.shape[2:], eps=NORM_EPSILON)
    return (normal * weights[f"{name}.weight"]).add_(weights[f"{name}.bias"])


def _apply_dropout(x: Tensor, masks: Tensor | None) -> Tensor:
    if masks is None:
        return x
    factors = masks.unflatten(1, (-1, x.shape[2])).mT
    return (x.view(factors.shape) * factors).flatten(1, 2)
