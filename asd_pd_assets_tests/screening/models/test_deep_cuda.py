"""The deep families on CUDA, compared with the CPU."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from asd_pd_assets.compute.gpus import list_gpu_uuids, use_gpu
from asd_pd_assets.screening.models.registry import MODEL_SPECS
from asd_pd_assets_tests.screening.models.samples import (
    fit_model,
    make_binary_data,
    make_fit_request,
    predict_scores,
)

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not list_gpu_uuids(), reason="needs CUDA"),
    pytest.mark.parametrize("name", [name for name, spec in MODEL_SPECS.items() if spec.is_stacked]),
]


def test_network_learns_on_cuda_and_scores_match_cpu(name):
    import torch

    from asd_pd_assets.screening.models.deep.network import create_weights

    model, (x, y) = fit_model(name, make_binary_data(400)), make_binary_data(300, seed=1)
    network = model.create_network(model.parameters)
    weights = {key: tensor.float().cuda() for key, tensor in create_weights(network, model.arrays).items()}
    logits = network.compute_logits(weights, torch.tensor(x).cuda().T[None])
    np.testing.assert_allclose(logits[0].sigmoid().cpu(), predict_scores(model, x), atol=1e-5)
    assert roc_auc_score(y, predict_scores(model, x)) > 0.9


def test_replayed_steps_match_cpu_training(name):
    # Without dropout, the CPU's deduplication of rows changes only the rounding.
    parameters = {"epochs": 3, "dropout": 0, "learning_rate": 1e-3, "min_optimizer_steps": 100}
    actual = fit_model(name, make_binary_data(200), **parameters)
    with use_gpu(None):
        expected = fit_model(name, make_binary_data(200), **parameters)
    np.testing.assert_allclose(predict_scores(actual), predict_scores(expected), atol=1e-3)


def test_labels_of_one_member_do_not_change_another(name):
    model_class, (x, y) = MODEL_SPECS[name].load_model_class(), make_binary_data(150, seed=1)
    original, changed = (
        model_class.fit_batch([make_fit_request(name, data) for data in ((x, labels), make_binary_data(150))])
        for labels in (y, np.roll(y, 1))
    )
    assert original[0].to_bytes() != changed[0].to_bytes()
    assert original[1].to_bytes() == changed[1].to_bytes()
