"""Time the deep families' stacked training, on generated binary items.

python -m benchmarks.deep step    one fit's share of a CPU step, against torch.func over torch's own encoder
python -m benchmarks.deep grid    the 40 inner fits of nested cross-validation, on one core and on any GPU
"""

import argparse
import time
from dataclasses import replace
from itertools import combinations

import numpy as np
import torch
from sklearn.model_selection import ParameterGrid
from torch import nn

from asd_pd_assets.compute.gpus import list_gpu_uuids, use_gpu
from asd_pd_assets.screening.models.base import FitRequest
from asd_pd_assets.screening.models.deep.batches import Batch, stack_batches
from asd_pd_assets.screening.models.deep.stack import Member, Stack
from asd_pd_assets.screening.models.registry import MODEL_SPECS

ROW_COUNT, COLUMN_COUNT, BATCH_SIZE, MEMBER_COUNT = 700, 10, 64, 4
X = np.random.default_rng(0).integers(2, size=(ROW_COUNT, COLUMN_COUNT)).astype(np.float32)
Y = (X.sum(axis=1) > 5).astype(np.int64)


def create_stacked_step():
    spec = MODEL_SPECS["tab_transformer"]
    network = spec.load_model_class().create_network(spec.defaults)
    stack = Stack(
        network, [Member(network.initialize_weights(COLUMN_COUNT, 0), 1e-3, 0, 0.1)] * MEMBER_COUNT, "cpu"
    )
    noise = np.random.default_rng(0).random(
        network.count_dropout_units(COLUMN_COUNT) + BATCH_SIZE, np.float32
    )
    batch = Batch(X[:BATCH_SIZE].T, np.eye(2)[Y[:BATCH_SIZE]].T / BATCH_SIZE, noise)
    return lambda: stack.train_batch(stack_batches([batch] * MEMBER_COUNT))


def create_vectorized_step():
    """Return a step of the encoder alone, without TabTransformer's tokens and head."""
    layer = nn.TransformerEncoderLayer(32, 8, 64, 0.1, batch_first=True)
    encoder = nn.TransformerEncoder(layer, 3, enable_nested_tensor=False)
    parameters, _ = torch.func.stack_module_state([encoder] * MEMBER_COUNT)
    optimizer, tokens = (
        torch.optim.Adam(parameters.values(), fused=True),
        torch.randn(BATCH_SIZE, COLUMN_COUNT, 32),
    )
    forward = torch.vmap(
        lambda weights: torch.func.functional_call(encoder, weights, tokens), randomness="different"
    )

    def run_step():
        optimizer.zero_grad()
        forward(parameters)[..., 0].mean().backward()
        optimizer.step()

    return run_step


def measure_steps():
    steps = {"stacked": create_stacked_step(), "torch.func": create_vectorized_step()}
    seconds = {name: [] for name in steps}
    for _ in range(15):
        for name, run_step in steps.items():
            start = time.process_time()
            run_step()
            seconds[name].append(time.process_time() - start)
    for name, values in seconds.items():
        print(f"{name}: {np.median(values) / MEMBER_COUNT * 1e3:.1f} ms per fit and step")


def measure_grid():
    folds = np.arange(ROW_COUNT) % 5
    training_rows = [~np.isin(folds, excluded) for excluded in combinations(range(5), 2)]
    for spec in (spec for spec in MODEL_SPECS.values() if spec.is_stacked):
        candidates = [{**spec.defaults, **values} for values in ParameterGrid(spec.grid)]
        requests = [
            FitRequest(candidate, X[rows], Y[rows], 42) for rows in training_rows for candidate in candidates
        ]
        for gpu_index in [*range(len(list_gpu_uuids()))[:1], None]:
            with use_gpu(gpu_index):
                # One epoch loads the libraries outside the timing.
                spec.load_model_class().fit_batch(
                    [replace(requests[0], parameters={**spec.defaults, "epochs": 1})]
                )
                start = time.perf_counter()
                spec.load_model_class().fit_batch(requests)
            device = "one core" if gpu_index is None else torch.cuda.get_device_name()
            print(f"{spec.name}, {device}: {time.perf_counter() - start:.1f} s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=["step", "grid"])
    torch.set_num_threads(1)
    {"step": measure_steps, "grid": measure_grid}[parser.parse_args().measure]()
