"""The contract of every model in the registry. Cases derive from the specs, so a new model needs no edit."""

import numpy as np
import pytest

from asd_pd_assets.compute.task import ARTIFACT
from asd_pd_assets.evaluation.metrics import compute_roc_auc
from asd_pd_assets.speech.features.names import FEATURE_GROUPS
from asd_pd_assets.speech.models.base import Examples
from asd_pd_assets.speech.models.registry import MODEL_SPECS
from asd_pd_assets.speech.training.config import list_training_configs
from asd_pd_assets.speech.training.model_file import ModelFile
from asd_pd_assets.speech.training.protocol import build_model, train_and_score
from asd_pd_assets.study.sections.speech_training import SpeechTraining
from asd_pd_assets_tests.factories.checkpoints import TRAINABLE_ENCODER, save_encoder
from asd_pd_assets_tests.factories.speech_examples import (  # noqa: F401
    checkpoints,
    create_examples,
    select_feature_sets,
)

# A model without features has nothing to learn from.
LEARNERS = [
    pytest.param(name, marks=[pytest.mark.slow] if spec.is_fine_tuned else [])
    for name, spec in MODEL_SPECS.items()
    if spec.feature_sets
]


@pytest.fixture
def settings(checkpoints):  # noqa: F811
    return checkpoints | {"epochs": 2, "crop_seconds": 0.25}


def create_config(name, settings):
    configs = list_training_configs(SpeechTraining(**settings))
    return next(config for config in configs if config.name == name).resolve_model_config()


def run_training(config, *splits, seed=42):
    train, validation, test = (select_feature_sets(config.features, split) for split in splits)
    return train_and_score(config, train, validation, test.recordings, seed, include_model=True)


@pytest.mark.parametrize("name", MODEL_SPECS)
def test_training_is_deterministic_and_model_file_reproduces_scores(name, settings, tmp_path):
    config = create_config(name, settings)
    train = create_examples(17)  # The last batch has one example.
    validation, test = create_examples(6, seed=1), create_examples(3, seed=2)
    result = run_training(config, train, validation, test)
    with_other_test_set = run_training(config, train, validation, create_examples(2, effect=-3, seed=3))
    assert result[ARTIFACT].tobytes() == with_other_test_set[ARTIFACT].tobytes()
    with_other_seed = run_training(config, train, validation, test, seed=43)
    assert np.array_equal(with_other_seed["scores"], result["scores"]) != MODEL_SPECS[name].is_seeded

    (tmp_path / "model").write_bytes(result[ARTIFACT].tobytes())
    stored = ModelFile.read(tmp_path / "model", settings)
    model = build_model(config.import_path, stored.parameters)
    (single_score,) = model.score(stored.weights, select_feature_sets(config.features, test).recordings[-1:])
    assert (single_score, stored.threshold) == (result["scores"][-1], result["threshold"])


@pytest.mark.parametrize("name", [name for name, spec in MODEL_SPECS.items() if spec.has_attention])
def test_attention_is_a_distribution_over_feature_groups(name, settings):
    splits = create_examples(8), create_examples(4, seed=1), create_examples(3, seed=2)
    attention = run_training(create_config(name, settings), *splits)["attention"]
    assert attention.shape == (3, len(FEATURE_GROUPS))
    assert attention.min() >= 0
    assert attention.sum(axis=1) == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("name", LEARNERS)
def test_model_learns_injected_effect(name, settings, tmp_path):
    effect = 1
    if MODEL_SPECS[name].is_fine_tuned:  # A randomly initialized encoder needs more signal and more epochs.
        effect = 3
        settings |= {"finetune_encoder": save_encoder(tmp_path, "wavlm", **TRAINABLE_ENCODER), "epochs": 6}
    train, validation, test = (
        create_examples(count, effect=effect, seed=seed) for seed, count in enumerate((48, 16, 40))
    )
    result = run_training(create_config(name, settings), train, validation, test)
    assert compute_roc_auc(test.labels, result["scores"][16:]) > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("name", LEARNERS)
def test_shuffled_labels_give_chance_auc(name, settings):
    config, rng, aucs = create_config(name, settings), np.random.default_rng(0), []
    for seed in range(0, 12, 3):
        splits = (create_examples(count, seed=seed + index) for index, count in enumerate((32, 12, 60)))
        train, validation, test = (Examples(data.recordings, rng.permutation(data.labels)) for data in splits)
        scores = run_training(config, train, validation, test)["scores"]
        aucs.append(compute_roc_auc(test.labels, scores[12:]))
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.11)  # Three standard errors.
