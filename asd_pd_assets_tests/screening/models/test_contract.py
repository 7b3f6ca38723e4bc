"""The contract of every registered model. It reads specs only, so a new model needs no change here."""

import json
import subprocess
import sys
import tomllib

import numpy as np
import pytest
import tomlkit
from sklearn.metrics import roc_auc_score

from asd_pd_assets.errors import InputError
from asd_pd_assets.screening.models.base import FitRequest
from asd_pd_assets.screening.models.registry import MODEL_SPECS, create_plugin_spec
from asd_pd_assets_tests.factories.tabpfn import save_tiny_tabpfn
from asd_pd_assets_tests.screening.models.samples import (
    SEED,
    make_binary_data,
    make_fractional_rows,
    predict_scores,
)

# After tabpfn is imported, any library that lists the loaded modules triggers its deprecation warning.
pytestmark = pytest.mark.filterwarnings("error", "ignore:Importing from .tabpfn:DeprecationWarning")

SPECS = [
    *MODEL_SPECS.values(),
    create_plugin_spec("plugin", "sklearn.ensemble.ExtraTreesClassifier", {"n_estimators": 5}, {}),
]
# These replace any model's defaults of the same name, to shorten training.
SIZE_PARAMETERS = {"epochs": 3, "n_estimators": 5}


def parametrize_specs(specs):
    return pytest.mark.parametrize("spec", specs, ids=lambda spec: spec.name)


@pytest.fixture(scope="module")
def overrides(tmp_path_factory):
    return {**SIZE_PARAMETERS, "checkpoint": str(save_tiny_tabpfn(tmp_path_factory.mktemp("weights")))}


def override_defaults(spec, overrides):
    return {name: overrides.get(name, value) for name, value in spec.defaults.items()}


def fit_spec(spec, parameters, data):
    return spec.load_model_class()(parameters, SEED).fit(*data)


@parametrize_specs(SPECS)
def test_spec_is_representable_in_toml_and_its_grid_includes_the_defaults(spec):
    assert all(spec.defaults[name] in values for name, values in spec.grid.items())
    assert set(spec.batched_parameters) <= {*spec.defaults, "fold"}
    settings = {"defaults": spec.defaults, "grid": spec.grid}
    assert tomllib.loads(tomlkit.dumps(settings)) == settings


@pytest.mark.parametrize("shape", [(24, 1), (73, 7)], ids=["under_one_batch", "one_row_over_a_batch"])
@parametrize_specs(SPECS)
def test_model_predicts_probabilities_and_survives_serialization(spec, shape, overrides):
    parameters, x = override_defaults(spec, overrides), make_fractional_rows(column_count=shape[1])
    model = fit_spec(spec, parameters, make_binary_data(*shape))
    probabilities = model.predict_proba(x)
    assert probabilities.shape == (len(x), 2)
    assert probabilities.dtype == np.float64
    assert ((probabilities >= 0) & (probabilities <= 1)).all()
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    tolerance = 1e-5 if spec.checkpoint_function else 1e-12  # Pretrained networks compute in float32.
    np.testing.assert_allclose(model.predict_proba(x[3:4]), probabilities[3:4], atol=tolerance, rtol=0)

    loaded = spec.load_model_class().from_bytes(model.to_bytes(), parameters)
    np.testing.assert_array_equal(loaded.predict_proba(x), probabilities)

    if spec.importance not in ("shap", "permutation"):
        importance = loaded.compute_importance(x)
        assert importance.shape == (shape[1],)
        assert (importance >= 0).all()

    samples = loaded.sample_dropout_scores(x, 4, seed=0)
    if parameters.get("dropout"):
        assert samples.shape == (4, len(x))
        assert samples.std(axis=0).max() > 0
        np.testing.assert_array_equal(loaded.sample_dropout_scores(x, 4, seed=0), samples)
    else:
        assert samples is None


@parametrize_specs(SPECS)
def test_fit_is_independent_of_its_batch_and_of_global_state(spec, overrides):
    import torch

    parameters, data = override_defaults(spec, overrides), make_binary_data(150)
    larger = override_defaults(spec, overrides | dict.fromkeys(SIZE_PARAMETERS, 8))
    np.random.seed(1), torch.manual_seed(1)
    expected = predict_scores(fit_spec(spec, parameters, data))
    np.random.seed(2), torch.manual_seed(2)
    models = spec.load_model_class().fit_batch(
        [
            FitRequest(parameters, *make_binary_data(80, seed=1), SEED),
            FitRequest(larger, *data, SEED),
            FitRequest(parameters, *data, SEED),
        ]
    )
    np.testing.assert_array_equal(predict_scores(models[2]), expected)


@parametrize_specs([spec for spec in SPECS if spec.grid])
def test_every_grid_value_can_be_fitted(spec, overrides):
    parameters, data = override_defaults(spec, overrides), make_binary_data(40)
    requests = [
        FitRequest({**parameters, name: value}, *data, SEED)
        for name, values in spec.grid.items()
        for value in values
    ]
    for model in spec.load_model_class().fit_batch(requests):
        assert np.isfinite(predict_scores(model)).all()


@parametrize_specs(SPECS)
def test_unknown_parameter_is_named_in_the_error(spec, overrides):
    with pytest.raises(InputError, match="not 'colour'"):
        fit_spec(spec, {**override_defaults(spec, overrides), "colour": 1}, make_binary_data())


# The test checkpoint has random weights, and test_classical.py covers the controls.
@parametrize_specs([spec for spec in SPECS if not (spec.checkpoint_function or spec.is_control)])
def test_model_learns_from_few_rows(spec):
    x, y = make_binary_data(300, 3, seed=1)
    assert roc_auc_score(y, predict_scores(fit_spec(spec, spec.defaults, make_binary_data(60, 3)), x)) > 0.8


SCORING_PROGRAM = """
import json, pathlib, pkgutil, sys, numpy
print(json.dumps({
    name: pkgutil.resolve_name(import_path).from_bytes(pathlib.Path(name).read_bytes(), parameters)
    .predict_proba(numpy.load("x.npy")).tolist()
    for name, (import_path, parameters) in json.loads(sys.argv[1]).items()
}))"""


@pytest.mark.slow
def test_stored_models_predict_identically_in_a_new_process(overrides, tmp_path):
    x, arguments, expected = make_fractional_rows(), {}, {}
    np.save(tmp_path / "x.npy", x)
    for spec in SPECS:
        parameters = override_defaults(spec, overrides)
        model = fit_spec(spec, parameters, make_binary_data())
        (tmp_path / spec.name).write_bytes(model.to_bytes())
        arguments[spec.name], expected[spec.name] = (
            (spec.import_path, parameters),
            model.predict_proba(x).tolist(),
        )
    command = [sys.executable, "-c", SCORING_PROGRAM, json.dumps(arguments)]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.stderr == ""
    assert json.loads(process.stdout) == expected
