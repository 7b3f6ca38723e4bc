"""The training loop of the deep models: fits grouped into stacks, each with its own early stopping."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from math import inf

import numpy as np
import torch
from torch import Tensor

from asd_pd_assets.compute.gpus import get_device
from asd_pd_assets.errors import InputError
from asd_pd_assets.screening.models.arrays import Array
from asd_pd_assets.screening.models.base import FitRequest
from asd_pd_assets.screening.models.deep.batches import BatchSampler, stack_batches
from asd_pd_assets.screening.models.deep.network import Network
from asd_pd_assets.screening.models.deep.stack import CudaGraphStack, Member, Stack

# The entries of a stack's largest activation. On the CPU, a larger stack is slower per fit.
_MAX_STACK_ENTRIES = {"cpu": 2**19, "cuda": 2**25}


@dataclass
class _TrainingRun:
    """One fit, and the state of its early stopping."""

    network: Network
    request: FitRequest
    sampler: BatchSampler
    best_loss: float = inf
    best_state: tuple[Tensor, Tensor] | None = None
    epochs_since_best: int = 0
    arrays: dict[str, Array] = field(default_factory=dict)  # The best state, once training has ended.

    @property
    def is_stopped(self) -> bool:
        return self.epochs_since_best >= self.network.patience


def train_networks(networks: Sequence[Network], requests: Sequence[FitRequest]) -> list[dict[str, Array]]:
    """Return the weights of each of `networks` at its best epoch on its request's rows."""
    device = get_device()
    runs, groups = [], dict[Hashable, list[_TrainingRun]]()
    for network, request in zip(networks, requests, strict=True):
        deduplicates = device == "cpu" and not network.has_batch_statistics
        runs.append(run := _TrainingRun(network, request, BatchSampler(network, request, deduplicates)))
        key = (
            replace(network, learning_rate=0, dropout=0, l2_penalty=0),
            request.x.shape[1],
            run.sampler.batch_size,
            run.sampler.steps_per_epoch,
            # A deduplicated batch's size depends on its labels. Padding it to another fit's size would
            # change its rounding, and so let that fit's labels change its weights.
            (request.x.tobytes(), request.y.tobytes(), request.random_state) if deduplicates else None,
        )
        groups.setdefault(key, []).append(run)
    with _configure_cpu():
        for group in groups.values():
            network, column_count = group[0].network, group[0].request.x.shape[1]
            entry_count = network.count_row_entries(column_count) * group[0].sampler.batch_size
            size = max(1, _MAX_STACK_ENTRIES[device] // entry_count)
            for start in range(0, len(group), size):
                _train_stack(group[start : start + size], device)
    return [run.arrays for run in runs]


@contextmanager
def _configure_cpu() -> Iterator[None]:
    """Compute on one thread, so that results do not depend on the cores, and without denormal numbers.

    The optimizer's moments of unused weights decay into those, on which processors are many times slower.
    """
    # Freeing a block under 32 MB raises glibc's trim threshold, which avoids page faults at every step.
    np.empty(30_000_000, np.uint8)
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(thread_count)


def _train_stack(runs: Sequence[_TrainingRun], device: str) -> None:
    network, sampler = runs[0].network, runs[0].sampler
    initialize_weights = cache(network.initialize_weights)
    members = [
        Member(
            initialize_weights(run.request.x.shape[1], run.request.random_state),
            run.network.learning_rate,
            run.network.l2_penalty / run.sampler.row_count,
            run.network.dropout,
        )
        for run in runs
    ]
    # A CUDA graph has fixed shapes, so its batches are padded and its stopped members stay.
    is_fixed = device == "cuda"
    stack = CudaGraphStack(network, members) if is_fixed else Stack(network, members, device)
    validation_row_count = max(run.sampler.validation_batch.x.shape[1] for run in runs)
    active = list(runs)
    for epoch in range(1, network.epochs + 1):
        for batches in zip(*(run.sampler.iter_epoch() for run in active), strict=True):
            stack.train_batch(stack_batches(batches, sampler.batch_size if is_fixed else 0))
        if epoch * sampler.steps_per_epoch < network.min_optimizer_steps and epoch < network.epochs:
            continue
        validation = stack_batches([run.sampler.validation_batch for run in active], validation_row_count)
        for index, (run, loss) in enumerate(zip(active, stack.compute_losses(validation), strict=True)):
            if loss < run.best_loss and not run.is_stopped:
                run.best_loss, run.best_state, run.epochs_since_best = loss, stack.copy_state(index), 0
            else:
                run.epochs_since_best += 1
        indices = [index for index, run in enumerate(active) if not run.is_stopped]
        if not indices:
            break
        if len(indices) < len(active) and not is_fixed:
            stack.select_members(indices)
            active = [active[index] for index in indices]
    for run in runs:
        if run.best_state is None:
            raise InputError(f"training diverged at learning_rate {run.network.learning_rate}")
        run.arrays = stack.convert_state(*run.best_state)
