"""The interface of a deep architecture: a function of its weights, computed for several fits at once.

Such fits form a stack, and each is a member. Every tensor has the member as its first axis, and no
operation combines members.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields
from math import inf
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from asd_pd_assets.errors import InputError
from asd_pd_assets.screening.models.arrays import Array

# By name, each with the member as its first axis, as `Network.arrange_weight` returns them.
Weights = Mapping[str, Tensor]

NORM_EPSILON = 1e-5
_MAX_CHUNK_ROWS = 128
_MAX_CHUNK_ENTRIES = 2**21  # Of one member's largest activation. It bounds the memory of wide tables.


class TrainingOutput(NamedTuple):
    logits: Tensor  # With shape (member, row).
    penalty: Tensor | float  # Added to the sum of the members' losses.
    statistics: Weights  # The updated running statistics.


@dataclass(frozen=True, kw_only=True)
class Network(ABC):
    """An architecture and its training settings. The fields are the model's parameters."""

    epochs: int
    patience: int
    batch_size: int
    learning_rate: float
    dropout: float
    clip_value: float = 0  # The largest norm of a gradient; 0 for no limit.
    l2_penalty: float = 0  # Adds l2_penalty * sum(weights**2) / (2 * row_count) to the mean loss.
    min_optimizer_steps: int = 1  # Early stopping ignores the epochs that end before this step.

    # With batch statistics, rows affect each other: a batch is never deduplicated, padded or chunked.
    has_batch_statistics: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.type is int and not (type(value) is int and value >= 1):
                raise InputError(f"{field.name} must be an integer of at least 1, but got {value!r}")
            if field.type is float and not (type(value) in (int, float) and 0 <= value < inf):
                raise InputError(f"{field.name} must be a number of at least 0, but got {value!r}")
        if self.dropout >= 1:
            raise InputError(f"dropout must be below 1, but got {self.dropout!r}")

    @abstractmethod
    def initialize_weights(self, column_count: int, seed: int) -> dict[str, Array]:
        """Return the initial weights of one fit. A running statistic has ".running_" in its name."""

    @abstractmethod
    def count_dropout_units(self, column_count: int) -> int:
        """Return the number of one row's activations that dropout applies to."""

    @abstractmethod
    def count_row_entries(self, column_count: int) -> int:
        """Return the number of entries that one row has in the largest activation."""

    @abstractmethod
    def compute_logits(self, weights: Weights, x: Tensor, masks: Tensor | None = None) -> Tensor:
        """Return the logits (member, row) at inference, for `x` (member, column, row).

        `masks` (member, unit, row) are the factors of dropout. Without them there is no dropout.
        """

    def arrange_weight(self, name: str, stacked: Tensor) -> Tensor:
        """Return a view of `stacked` (member, output, input) for `Weights`. A vector has one input."""
        return stacked

    @abstractmethod
    def compute_training_output(self, weights: Weights, x: Tensor, masks: Tensor) -> TrainingOutput:
        """Return the result of a training step's forward pass, for the arguments of `compute_logits`."""

    def get_chunk_size(self, column_count: int) -> int:
        """Return the largest number of rows to compute at once."""
        return min(_MAX_CHUNK_ROWS, max(1, _MAX_CHUNK_ENTRIES // self.count_row_entries(column_count)))


def create_weights(network: Network, arrays: Mapping[str, Array]) -> Weights:
    """Return one fit's `arrays` as a stack of one member, in float64."""
    return {
        name: network.arrange_weight(name, torch.tensor(array).double().view(1, len(array), -1))
        for name, array in arrays.items()
    }


def create_dropout_masks(noise: Tensor, rate: Tensor | float) -> Tensor:
    """Return the factors of dropout at `rate`, for `noise` that is uniform between 0 and 1."""
    return (noise >= rate).to(noise.dtype) / (1 - rate)
