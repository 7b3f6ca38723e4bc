"""The weights, the optimizer and the training step of fits that are computed together."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from asd_pd_assets.screening.models.arrays import Array
from asd_pd_assets.screening.models.deep.batches import Batch
from asd_pd_assets.screening.models.deep.network import Network, create_dropout_masks

_CLIP_EPSILON = 1e-6  # As in torch.nn.utils.clip_grad_norm_.
_ADAM_OPTIONS: dict[str, Any] = {
    "beta1": 0.9,
    "beta2": 0.999,
    "eps": 1e-8,
    "amsgrad": False,
    "maximize": False,
    "fused": True,
}
_STEPS_BEFORE_CAPTURE = 2  # They load the kernels and allocate cuBLAS's workspace.


class Member(NamedTuple):
    """What may differ between the fits of a stack, besides their batches."""

    initial_weights: Mapping[str, Array]
    learning_rate: float
    weight_decay: float
    dropout: float


class WeightLayout:
    """The positions of named arrays in one flat vector."""

    def __init__(self, shapes: Mapping[str, tuple[int, ...]]) -> None:
        self.shapes, self.sizes = shapes, [prod(shape) for shape in shapes.values()]

    def flatten_arrays(self, arrays: Mapping[str, Array]) -> Tensor:
        return torch.from_numpy(np.concatenate([[], *(arrays[name].ravel() for name in self.shapes)])).float()

    def split_vector(self, values: Tensor) -> dict[str, Array]:
        parts = zip(self.shapes.items(), values.cpu().split(self.sizes), strict=True)
        return {name: part.numpy().reshape(shape) for (name, shape), part in parts}


class Stack:
    """Fits of one architecture. Each member's parameters are one vector, which Adam updates separately."""

    def __init__(self, network: Network, members: Sequence[Member], device: str) -> None:
        self._network, self._device = network, device
        shapes = {name: array.shape for name, array in members[0].initial_weights.items()}
        self._statistic_layout = WeightLayout({name: shapes[name] for name in shapes if ".running_" in name})
        self._parameter_layout = WeightLayout(
            {name: shapes[name] for name in shapes if name not in self._statistic_layout.shapes}
        )
        self._values, self._statistics = (
            torch.stack([layout.flatten_arrays(member.initial_weights) for member in members]).to(device)
            for layout in (self._parameter_layout, self._statistic_layout)
        )
        self._means, self._squares = torch.zeros_like(self._values), torch.zeros_like(self._values)
        self._step_counts = torch.zeros(len(members), device=device)
        self._members = list(members)
        self._bind_views()

    def select_members(self, indices: list[int]) -> None:
        """Remove every member but those at `indices`."""
        self._members = [self._members[index] for index in indices]
        self._values, self._statistics, self._means, self._squares, self._step_counts = (
            tensor[indices]
            for tensor in (self._values, self._statistics, self._means, self._squares, self._step_counts)
        )
        self._bind_views()

    def _bind_views(self) -> None:
        """Create the optimizer's tensors and autograd's leaves as views of the members' flat vectors.

        Splitting those inside the graph would add two operations per weight to every step.
        """
        self._gradients = torch.zeros_like(self._values)
        self._dropout_rates = self._values.new_tensor([[member.dropout] for member in self._members])
        groups: dict[tuple[float, float], list[int]] = {}
        for index, member in enumerate(self._members):
            groups.setdefault((member.learning_rate, member.weight_decay), []).append(index)
        tensors = {
            "params": self._values,
            "grads": self._gradients,
            "exp_avgs": self._means,
            "exp_avg_sqs": self._squares,
            "state_steps": self._step_counts,
        }
        # The class torch.optim.Adam would import torch's compiler, which takes seconds in every worker.
        self._adam_arguments: list[dict[str, Any]] = [
            {name: [tensor[index] for index in indices] for name, tensor in tensors.items()}
            | {"lr": learning_rate, "weight_decay": weight_decay, "max_exp_avg_sqs": []}
            for (learning_rate, weight_decay), indices in groups.items()
        ]
        self._leaves = {
            name: view.detach().requires_grad_()
            for name, view in self._split_stack(self._parameter_layout, self._values).items()
        }
        self._gradient_views = self._split_stack(self._parameter_layout, self._gradients)
        self._weights = self._leaves | self._split_stack(self._statistic_layout, self._statistics)

    def _split_stack(self, layout: WeightLayout, values: Tensor) -> dict[str, Tensor]:
        return {
            name: self._network.arrange_weight(name, part.view(len(values), layout.shapes[name][0], -1))
            for name, part in zip(layout.shapes, values.split(layout.sizes, dim=1), strict=True)
        }

    def copy_state(self, index: int) -> tuple[Tensor, Tensor]:
        """Return the parameters and the running statistics of the member at `index`."""
        return self._values[index].clone(), self._statistics[index].clone()

    def convert_state(self, parameters: Tensor, statistics: Tensor) -> dict[str, Array]:
        """Return the result of `copy_state` as named arrays."""
        arrays = self._parameter_layout.split_vector(parameters)
        return arrays | self._statistic_layout.split_vector(statistics)

    @torch.inference_mode()
    def compute_losses(self, batch: Batch) -> list[float]:
        """Return each member's log loss at inference."""
        x, class_weights, _ = self._move_batch(batch)
        chunks = x.split(self._network.get_chunk_size(x.shape[1]), dim=2)
        logits = torch.cat([self._network.compute_logits(self._weights, chunk) for chunk in chunks], dim=1)
        return _compute_row_losses(logits.double(), class_weights).sum((1, 2)).tolist()

    def train_batch(self, batch: Batch) -> None:
        self._run_step(*self._move_batch(batch))

    def _move_batch(self, batch: Batch) -> list[Tensor]:
        return [torch.from_numpy(array).to(self._device) for array in batch]

    def _run_step(self, x: Tensor, class_weights: Tensor, noise: Tensor) -> None:
        network, (_, column_count, row_count) = self._network, x.shape
        self._gradients.zero_()
        # Overlapping windows: each row's units are independent, and a step needs few random numbers.
        masks = create_dropout_masks(noise, self._dropout_rates).unfold(1, row_count, 1)
        masks = masks[:, : network.count_dropout_units(column_count)]
        chunk_size = row_count if network.has_batch_statistics else network.get_chunk_size(column_count)
        for start in range(0, row_count, chunk_size):
            rows = np.s_[..., start : start + chunk_size]
            output = network.compute_training_output(self._weights, x[rows], masks[rows])
            loss = _compute_row_losses(output.logits, class_weights[rows]).sum() + output.penalty
            gradients = torch.autograd.grad(loss, list(self._leaves.values()))
            for total, gradient in zip(self._gradient_views.values(), gradients, strict=True):
                total += gradient
            if output.statistics:
                updated = [output.statistics[name] for name in self._statistic_layout.shapes]
                self._statistics.copy_(torch.cat(updated, dim=1).flatten(1))
        if network.clip_value:
            norms = self._gradients.norm(dim=1, keepdim=True)
            self._gradients *= (network.clip_value / (norms + _CLIP_EPSILON)).clamp(max=1)
        for arguments in self._adam_arguments:
            adam(**arguments, **_ADAM_OPTIONS)


class CudaGraphStack(Stack):
    """A stack whose step is replayed from a CUDA graph. Its members and its batches' shape cannot change."""

    def __init__(self, network: Network, members: Sequence[Member]) -> None:
        super().__init__(network, members, "cuda")
        self._graph, self._stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        self._inputs: list[Tensor] = []
        self._step_count = 0

    def train_batch(self, batch: Batch) -> None:
        self._step_count += 1
        if self._inputs:
            for tensor, array in zip(self._inputs, batch, strict=True):
                tensor.copy_(torch.from_numpy(array))
        elif self._step_count > _STEPS_BEFORE_CAPTURE:
            self._inputs = self._move_batch(batch)
            # Other threads of a Dask worker may use CUDA during the capture.
            with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
                self._run_step(*self._inputs)
        else:
            torch.cuda.synchronize()
            with torch.cuda.stream(self._stream):
                super().train_batch(batch)
            torch.cuda.synchronize()
            return
        self._graph.replay()


def _compute_row_losses(logits: Tensor, class_weights: Tensor) -> Tensor:
    # Elementwise sigmoid kernels round a tensor's last entries differently, so a member's result would
    # depend on its index. This kernel computes each member alike.
    return -torch.stack([torch.zeros_like(logits), logits], dim=1).log_softmax(1) * class_weights
