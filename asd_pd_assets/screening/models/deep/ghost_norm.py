"""pytorch-tabnet's ghost batch normalisation, for a stack's activations (member, feature, row)."""

from math import ceil

import torch
from torch import Tensor

from asd_pd_assets.screening.models.deep.network import NORM_EPSILON, Weights


def apply_running_norm(weights: Weights, name: str, x: Tensor) -> Tensor:
    """Apply the layer `name` at inference."""
    factor = weights[f"{name}.weight"] * (weights[f"{name}.running_var"] + NORM_EPSILON).rsqrt()
    return torch.addcmul(weights[f"{name}.bias"], x - weights[f"{name}.running_mean"], factor)


class GhostNorm:
    """Applies layers in one training step, within ghost batches that are split as by torch's `chunk`."""

    def __init__(self, weights: Weights, row_count: int, max_size: int, momentum: float) -> None:
        self._weights, self._momentum = weights, momentum
        size = ceil(row_count / ceil(row_count / max_size))
        self._sizes = [min(size, row_count - start) for start in range(0, row_count, size)]
        self._means: dict[str, Tensor] = {}  # By layer, with shape (member, feature, ghost batch, 1).
        self._inverse_deviations: dict[str, Tensor] = {}

    def __call__(self, name: str, x: Tensor) -> Tensor:
        if self._sizes[0] == self._sizes[-1]:
            normal, mean, inverse_deviation = _normalize_rows(x, self._sizes[0])
        else:
            full, last = x.split([sum(self._sizes[:-1]), self._sizes[-1]], dim=2)
            results = _normalize_rows(full, self._sizes[0]), _normalize_rows(last, self._sizes[-1])
            normal, mean, inverse_deviation = (torch.cat(pair, dim=2) for pair in zip(*results, strict=True))
        self._means[name], self._inverse_deviations[name] = mean, inverse_deviation
        return (normal * self._weights[f"{name}.weight"]).add_(self._weights[f"{name}.bias"])

    @torch.no_grad()
    def update_statistics(self) -> dict[str, Tensor]:
        """Return the running statistics of every applied layer, after one update per ghost batch."""
        feature_counts = [mean.shape[1] for mean in self._means.values()]
        means = torch.cat(list(self._means.values()), dim=1)
        variances = torch.cat(list(self._inverse_deviations.values()), dim=1) ** -2 - NORM_EPSILON
        statistics: dict[str, Tensor] = {}
        for suffix, values in (("running_mean", means), ("running_var", variances)):
            names = [f"{name}.{suffix}" for name in self._means]
            running = torch.cat([self._weights[name] for name in names], dim=1)
            for size, value in zip(self._sizes, values.unbind(2), strict=True):
                correction = size / max(size - 1, 1) if values is variances else 1
                running = running * (1 - self._momentum) + value * (self._momentum * correction)
            statistics.update(zip(names, running.split(feature_counts, dim=1), strict=True))
        return statistics


def _normalize_rows(x: Tensor, size: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return `x` standardised within each run of `size` rows, with their means and inverse deviations."""
    normal, mean, inverse_deviation = torch.native_layer_norm(
        x.unflatten(2, (-1, size)), [size], None, None, NORM_EPSILON
    )
    return normal.flatten(2), mean, inverse_deviation
