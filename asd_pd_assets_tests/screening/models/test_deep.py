"""The stacked networks and their training against torch's modules and pytorch-tabnet."""

import numpy as np
import pytest
import torch
from sklearn.metrics import log_loss, roc_auc_score
from torch import nn

from asd_pd_assets.errors import InputError
from asd_pd_assets.screening.models.deep import network as network_module
from asd_pd_assets.screening.models.deep import stack as stack_module
from asd_pd_assets.screening.models.deep.attention import attend_all_tokens, attend_first_token
from asd_pd_assets.screening.models.deep.batches import BatchSampler, stack_batches
from asd_pd_assets.screening.models.deep.stack import Member, Stack
from asd_pd_assets.screening.models.registry import MODEL_SPECS
from asd_pd_assets.screening.models.tabnet import get_module_tensors
from asd_pd_assets_tests.screening.models.samples import (
    SEED,
    fit_model,
    make_binary_data,
    make_fit_request,
    make_fractional_rows,
    predict_scores,
)

TRANSFORMERS = ["tab_transformer", "ft_transformer"]


def create_network(name, **parameters):
    return MODEL_SPECS[name].load_model_class().create_network({**MODEL_SPECS[name].defaults, **parameters})


def make_perturbed_tensors(network):
    """Return float64 weights without zeros, ones or equal layers, which could mask an error."""
    rng = np.random.default_rng(0)
    return {
        name: torch.tensor(array + rng.normal(0, 0.05, array.shape), requires_grad=".running_" not in name)
        for name, array in network.initialize_weights(6, 0).items()
    }


def to_stack(network, tensors):
    return {
        name: network.arrange_weight(name, tensor.view(1, len(tensor), -1))
        for name, tensor in tensors.items()
    }


def compute_reference_logits(tensors, x, cls_token):
    """Return the logits of torch's encoder with the weights in `tensors`."""
    layer = nn.TransformerEncoderLayer(32, 8, 64, 0.0, batch_first=True, norm_first=cls_token)
    reference = nn.TransformerEncoder(layer, 3, enable_nested_tensor=False)
    actual = {
        name: tensors[name.removeprefix("layers.").replace("self_attn.", "").replace("in_proj_", "in_proj.")]
        for name in reference.state_dict()
    }

    def apply_layer(function, name, values, *shape):
        return function(values, *shape, tensors[f"{name}.weight"], tensors[f"{name}.bias"])

    tokens = nn.functional.pad(x[..., None] * tensors["tokens.weight"].T, (0, 0, int(cls_token), 0))
    encoded = torch.func.functional_call(reference, actual, tokens + tensors["tokens.bias"].T)
    if cls_token:
        hidden = apply_layer(nn.functional.layer_norm, "norm", encoded[:, 0], [32])
    else:
        hidden = apply_layer(nn.functional.linear, "hidden", encoded.mT.flatten(1))
    return apply_layer(nn.functional.linear, "output", hidden.relu())[:, 0]


@pytest.mark.parametrize("name", TRANSFORMERS)
def test_transformers_match_torch_in_outputs_gradients_and_stored_scores(name):
    network, x = create_network(name), torch.tensor(make_fractional_rows()).double()
    tensors = make_perturbed_tensors(network)
    actual = network.compute_logits(to_stack(network, tensors), x.T[None])[0]
    expected = compute_reference_logits(tensors, x, cls_token=name == "ft_transformer")
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(logits @ x[:, 0], list(tensors.values())) for logits in (actual, expected))
    )
    arrays = {key: tensor.detach().numpy() for key, tensor in tensors.items()}
    model = MODEL_SPECS[name].load_model_class().from_arrays(arrays, MODEL_SPECS[name].defaults)
    np.testing.assert_allclose(predict_scores(model), expected.detach().sigmoid())


@pytest.mark.parametrize("layer_count", [1, 2])
@pytest.mark.parametrize("name", TRANSFORMERS)
def test_lookup_of_binary_tokens_matches_attention_over_all_tokens(name, layer_count):
    network, x = (
        create_network(name, layers=layer_count),
        torch.tensor(make_binary_data(20)[0]).double().T[None],
    )
    tensors, noise = (
        make_perturbed_tensors(network),
        np.random.default_rng(0).random(network.count_dropout_units(6)),
    )
    masks = network_module.create_dropout_masks(torch.tensor(noise), 0.3)[None, :, None].expand(-1, -1, 20)
    actual = network.compute_training_output(to_stack(network, tensors), x, masks).logits
    expected = network.compute_logits(to_stack(network, tensors), x, masks)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(logits.square().sum(), list(tensors.values())) for logits in (actual, expected))
    )


def test_attention_of_the_first_token_matches_that_of_all_tokens_under_dropout():
    generator = torch.Generator().manual_seed(0)
    x, weight, bias, masks = (
        torch.rand(shape, generator=generator).double()
        for shape in ((2, 3 * 5, 8), (2, 24, 8), (2, 24, 1), (2, 4, 3, 3, 5))
    )
    expected = attend_all_tokens(x, 5, weight, bias, 4, masks.flatten(1, 3))[:, :5]
    actual = attend_first_token(x, 5, weight, bias, 4, masks[:, :, :, 0].transpose(1, 2).flatten(1, 2))
    torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize(
    ("row_count", "parameters"),
    [(64, {}), (45, {"width": 16, "steps": 5, "n_shared": 1, "n_independent": 3, "lambda_sparse": 0.5})],
)
def test_tabnet_training_matches_a_loop_over_the_library_network(row_count, parameters):
    # The library fixes input_momentum, and has no dropout.
    parameters |= {
        "input_momentum": 0.01,
        "dropout": 0,
        "epochs": 3,
        "initial_scale": 1,
        "batch_size": row_count,
    }
    data = make_fractional_rows(72), make_binary_data(72)[1]
    network = create_network("tabnet", **parameters)
    sampler = BatchSampler(network, make_fit_request("tabnet", data), deduplicates=False)
    module = network.create_torch_module(6, SEED)
    optimizer = torch.optim.Adam(module.parameters(), 0.02, weight_decay=5 / 64)
    for _ in range(3):
        (batch,) = sampler.iter_epoch()
        output, negative_entropy = module(torch.tensor(batch.x.T))
        loss = nn.functional.cross_entropy(output, torch.tensor(batch.class_weights.argmax(axis=0)))
        optimizer.zero_grad()
        (loss - network.lambda_sparse * negative_entropy).backward()
        nn.utils.clip_grad_norm_(module.parameters(), 1)
        optimizer.step()

    model = fit_model("tabnet", data, **parameters)
    for name, tensor in get_module_tensors(module).items():
        np.testing.assert_allclose(model.arrays[name], tensor.detach(), atol=2e-3, err_msg=name)
    weights = network_module.create_weights(network, model.arrays)
    logits = network.compute_logits(weights, torch.tensor(make_fractional_rows()).double().T[None])
    np.testing.assert_allclose(logits[0].sigmoid(), predict_scores(model), atol=1e-6)


def test_training_masks_drop_independent_units_at_each_member_rate(monkeypatch):
    network_class, recorded_masks = type(create_network("ft_transformer")), []
    compute_output = network_class.compute_training_output

    def record_masks(self, weights, x, masks):
        recorded_masks.append(masks)
        return compute_output(self, weights, x, masks)

    monkeypatch.setattr(network_class, "compute_training_output", record_masks)
    requests = [make_fit_request("ft_transformer", epochs=2, dropout=rate) for rate in (0.1, 0.4)]
    MODEL_SPECS["ft_transformer"].load_model_class().fit_batch(requests)
    masks = torch.stack([step_masks[..., -1] for step_masks in recorded_masks], dim=1)
    is_dropped = (masks == 0).float()
    np.testing.assert_allclose(is_dropped.mean((1, 2)), [0.1, 0.4], atol=0.015)
    np.testing.assert_allclose(masks.mean((1, 2)), 1, atol=0.03)
    for both in (is_dropped[:, 1:] * is_dropped[:, :-1], is_dropped[..., 1:] * is_dropped[..., :-1]):
        np.testing.assert_allclose(both.mean((1, 2)), [0.01, 0.16], atol=0.015)


@pytest.mark.parametrize("name", TRANSFORMERS)
def test_row_deduplication_and_batch_chunking_do_not_change_training(name, monkeypatch):
    x, y = make_binary_data(column_count=3)
    parameters = {"epochs": 2, "dropout": 0}
    merged = predict_scores(fit_model(name, (x, y), **parameters), x)
    distinct = x + np.arange(len(x), dtype=np.float32)[:, None] * 1e-20  # Zeros differ; the sums do not.
    monkeypatch.setattr(network_module, "_MAX_CHUNK_ENTRIES", 2500)
    np.testing.assert_allclose(
        predict_scores(fit_model(name, (distinct, y), **parameters), x), merged, atol=1e-4
    )


def test_each_member_stops_by_its_own_losses_and_keeps_its_best_epoch(monkeypatch):
    def fit_with_losses(losses, **parameters):
        def compute_losses(self, batch):
            member_counts.append(len(batch.x))
            return losses.pop(0)

        monkeypatch.setattr(Stack, "compute_losses", compute_losses)
        requests = [
            make_fit_request("ft_transformer", learning_rate=rate, **parameters) for rate in (1e-3, 3e-3)
        ]
        return [
            model.to_bytes() for model in MODEL_SPECS["ft_transformer"].load_model_class().fit_batch(requests)
        ]

    member_counts = []
    first, second = fit_with_losses([[1, 3], [np.nan, 4], [1, 2], [2], [5]], patience=2)
    assert member_counts == [2, 2, 2, 1, 1]
    assert first == fit_with_losses([[1, 1]], epochs=1)[0]
    assert second == fit_with_losses([[3, 3], [2, 2], [1, 1]], epochs=3)[1]


@pytest.mark.parametrize(
    ("name", "epochs", "expected_step_count"),
    [("ft_transformer", 100, 8 + 2 * 2), ("tabnet", 100, 7 + 2), ("tabnet", 3, 3)],
)
def test_early_stopping_starts_at_min_optimizer_steps_or_the_last_epoch(
    name, epochs, expected_step_count, monkeypatch
):
    steps = []
    monkeypatch.setattr(Stack, "train_batch", lambda self, batch: steps.append(None))
    # The validation loss is constant. 72 training rows are two batches; TabNet drops the incomplete one.
    fit_model(name, make_binary_data(80), epochs=epochs, patience=2, min_optimizer_steps=7)
    assert len(steps) == expected_step_count


@pytest.mark.parametrize(
    ("name", "row_counts"),
    [("tabnet", (80, 130)), ("tabnet", (50, 50)), ("tab_transformer", (50,)), ("ft_transformer", (50,))],
)
def test_stacked_fits_equal_single_fits_whatever_the_other_labels_and_parameters(name, row_counts):
    model_class = MODEL_SPECS[name].load_model_class()
    datasets = [make_binary_data(row_count, 7, seed) for seed, row_count in enumerate(row_counts)]
    datasets.append((datasets[0][0], np.roll(datasets[0][1], 1)))
    stopping = {"epochs": 4, "patience": 1, "min_optimizer_steps": 1}
    requests = [make_fit_request(name, data, **stopping) for data in datasets]
    requests.append(
        make_fit_request(name, datasets[0], learning_rate=0.1, dropout=0.3, l2_penalty=1, **stopping)
    )
    for request, stacked in zip(requests, model_class.fit_batch(requests), strict=True):
        assert stacked.to_bytes() == model_class.fit_batch([request])[0].to_bytes()


@pytest.mark.parametrize("name", [*TRANSFORMERS, "tabnet"])
def test_step_stays_on_its_device_and_reads_no_value_as_a_cuda_graph_requires(name, monkeypatch):
    network, devices = create_network(name, **({"steps": 1} if name == "tabnet" else {"layers": 2})), []
    monkeypatch.setattr(stack_module, "adam", lambda grads, **_: devices.append(grads[0].device.type))
    # Meta tensors have no values, and cannot be combined with those of the CPU.
    stack = Stack(network, [Member(network.initialize_weights(6, 0), 1e-3, 0, 0.1)], "meta")
    sampler = BatchSampler(network, make_fit_request(name), deduplicates=False)
    stack.train_batch(stack_batches([next(sampler.iter_epoch())]))
    assert devices == ["meta"]


def test_second_fit_replaces_the_scores_of_the_first():
    model, data = fit_model("tabnet", epochs=1), make_binary_data(seed=1)
    first_scores, model.random_state = predict_scores(model), SEED
    second_scores = predict_scores(model.fit(*data))
    assert (second_scores != first_scores).all()
    np.testing.assert_array_equal(second_scores, predict_scores(fit_model("tabnet", data, epochs=1)))


def test_diverged_tabnet_is_reported():
    with pytest.raises(InputError, match="diverged"):
        fit_model("tabnet", learning_rate=1e30, min_optimizer_steps=1, patience=2, batch_size=16)


def test_zero_initial_scale_gives_uniform_masks_and_zero_logits():
    network, x = create_network("tabnet", initial_scale=0), make_fractional_rows()
    module, arrays = network.create_torch_module(6).eval(), network.initialize_weights(6, 0)
    for name, tensor in get_module_tensors(module).items():
        tensor.data = torch.tensor(arrays[name])
    for mask in module.forward_masks(torch.tensor(x))[1].values():
        np.testing.assert_allclose(mask.detach(), 1 / 6, atol=1e-6)
    assert not module(torch.tensor(x))[0].any()


@pytest.mark.parametrize("seed", range(3))
def test_tabnet_learns_a_sum_of_ten_items_from_62_rows(seed):
    x, y = make_binary_data(500, 10, seed=99)
    scores = predict_scores(fit_model("tabnet", make_binary_data(62, 10, seed)), x)
    assert roc_auc_score(y, scores) > 0.8
    assert log_loss(y, scores) < log_loss(y, np.full(len(y), y.mean()))


def test_zero_dropout_gives_no_dropout_scores():
    assert (
        fit_model("tabnet", epochs=1, dropout=0).sample_dropout_scores(make_fractional_rows(), 5, 0) is None
    )


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"epochs": 0}, "epochs must be an integer"),
        ({"learning_rate": "fast"}, "but got 'fast'"),
        ({"dropout": 1}, "below 1"),
        ({"width": 30}, "multiple of heads"),
        ({"learning_rate": 1e30}, "diverged"),
    ],
)
def test_invalid_parameters_are_refused(parameters, message):
    with pytest.raises(InputError, match=message):
        fit_model("ft_transformer", **parameters)
