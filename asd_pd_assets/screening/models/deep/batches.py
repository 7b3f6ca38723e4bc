"""The batches and the dropout noise of a fit, which depend on its rows and its seed alone."""

from collections.abc import Iterator, Sequence
from math import ceil
from typing import NamedTuple

import numpy as np

from asd_pd_assets.screening.models.arrays import Array
from asd_pd_assets.screening.models.base import FitRequest
from asd_pd_assets.screening.models.deep.network import Network

_VALIDATION_FRACTION = 0.1


class Batch(NamedTuple):
    """One fit's rows. In a stack's batch, each array has the member as an additional first axis."""

    x: Array  # With shape (column, row).
    class_weights: Array  # With shape (2, row): the weight in the loss of each label of each row.
    noise: Array  # Uniform numbers. Dropout unit `u` of row `r` reads the one at index `u + r`.


class BatchSampler:
    """Splits a request's rows for early stopping, and draws batches from its training rows.

    Args:
        deduplicates: Whether a batch's equal rows become one row with their total weight.
    """

    def __init__(self, network: Network, request: FitRequest, deduplicates: bool) -> None:
        self._x, self._y = request.x, request.y
        self._pattern_indices = np.unique(request.x, axis=0, return_inverse=True)[1] if deduplicates else None
        self._rows, validation_rows = _split_validation(request.y, request.random_state)
        self._rng = np.random.default_rng(request.random_state)
        (self._noise_rng,) = self._rng.spawn(1)
        self.row_count = len(self._rows)
        self.batch_size = min(network.batch_size, self.row_count)
        # As in pytorch-tabnet, batch statistics are never computed on an incomplete batch.
        self.steps_per_epoch = (int if network.has_batch_statistics else ceil)(
            self.row_count / self.batch_size
        )
        self._noise_size = network.count_dropout_units(request.x.shape[1]) + self.batch_size - 1
        self.validation_batch = self._build_batch(validation_rows, noise_size=0)

    def iter_epoch(self) -> Iterator[Batch]:
        order = self._rng.permutation(self._rows)
        for start in range(0, self.steps_per_epoch * self.batch_size, self.batch_size):
            yield self._build_batch(order[start : start + self.batch_size], self._noise_size)

    def _build_batch(self, rows: Array, noise_size: int) -> Batch:
        if self._pattern_indices is not None:
            _, first, inverse = np.unique(self._pattern_indices[rows], return_index=True, return_inverse=True)
        else:
            first = inverse = np.arange(len(rows))
        counts = np.bincount(self._y[rows] * len(first) + inverse, minlength=2 * len(first))
        noise = self._noise_rng.random(noise_size, np.float32)
        return Batch(self._x[rows[first]].T, counts.reshape(2, -1) / len(rows), noise)


def stack_batches(batches: Sequence[Batch], min_row_count: int = 0) -> Batch:
    """Return the float32 batch of a stack. Rows of zero weight pad `batches` to one size."""
    row_count = max(min_row_count, *(batch.x.shape[1] for batch in batches))
    x = np.zeros((len(batches), len(batches[0].x), row_count), np.float32)
    class_weights = np.zeros((len(batches), 2, row_count), np.float32)
    for index, batch in enumerate(batches):
        rows = np.s_[index, :, : batch.x.shape[1]]
        x[rows], class_weights[rows] = batch.x, batch.class_weights
    return Batch(x, class_weights, np.array([batch.noise for batch in batches]))


def _split_validation(y: Array, seed: int) -> tuple[Array, Array]:
    """Return the indices of the training rows and of the validation rows."""
    from sklearn.model_selection import train_test_split

    size = max(2, ceil(_VALIDATION_FRACTION * len(y)))
    classes = y if np.bincount(y, minlength=2).min() > 1 else None
    rows, validation_rows = train_test_split(
        np.arange(len(y)), test_size=size, stratify=classes, random_state=seed
    )
    return rows, validation_rows
