from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from asd_pd_assets.compute.hashing import hash_value
from asd_pd_assets.compute.task import CachedTaskResult
from asd_pd_assets.lake.store import Lake
from asd_pd_assets.speech.models.probes import Probe
from asd_pd_assets.speech.models.registry import MODEL_SPECS
from asd_pd_assets.speech.training.config import TrainingConfig, list_training_configs
from asd_pd_assets.speech.training.fold import FoldTrainer
from asd_pd_assets.speech.training.runs import SPLITS
from asd_pd_assets.study.sections.speech_training import SpeechTraining
from asd_pd_assets_tests.factories.checkpoints import write_stub_checkpoint

SPEAKER_COUNT = 24


class InProcessRunner:
    """A task runner with a cache, which records the name of each function that it calls."""

    def __init__(self, directory):
        self.directory, self.calls = directory, []

    def __call__(self, tasks):
        return [self.run_task(task) for task in tasks]

    def run_task(self, task):
        result = CachedTaskResult(self.directory / f"{hash_value([task.function, task.arguments])}.npz")
        if not result.is_valid():
            self.calls.append(task.function.__name__)
            result.write_arrays(task.function(**task.arguments))
        return result


@pytest.fixture
def runner(tmp_path):
    return InProcessRunner(tmp_path)


def create_trainer(runner, *, corpora=("north", "south"), keep_weights="main", fold=1, **spec_fields):
    """Return a trainer of `demographics` with two seeds. Every split has both classes in each corpus."""
    rows = pl.DataFrame(
        {
            "item": f"{index:02}",
            "subject": f"{index:02}",
            "label": index % 2,
            "corpus": corpora[index // 2 % len(corpora)],
            "split": SPLITS[index // 8],
            "age": 50.0 + index + 20 * (index % 2),
            "sex": "female",
        }
        for index in range(SPEAKER_COUNT)
    )
    spec = replace(MODEL_SPECS["demographics"], **spec_fields)
    return FoldTrainer(
        config=TrainingConfig("demographics", spec, {}, {"demographics": {}}, (1, 2), keep_weights),
        speakers=rows.select("subject", "age", "sex"),
        recordings=rows.select("item", "subject", "corpus", "label"),
        recording_folds=rows.select(
            "item", "split", setting=pl.lit("all_pd"), origin=pl.lit("official"), fold=fold
        ),
        run_tasks=runner,
        resolve_path=runner.directory.joinpath,
    )


def save_artifact(content, suffix):
    return f"model{suffix}"


def compute_uniform_attention(self, weights, recordings):
    assert "coefficients" in weights
    return np.full((len(recordings), 4), 0.25)


@pytest.mark.parametrize(
    ("keep_weights", "fold", "expected"),
    [
        ("main", 2, [True, False]),
        ("first_fold", 1, [True, False]),
        ("first_fold", 2, [False, False]),
        ("all", 2, [True, True]),
        ("none", 1, [False, False]),
    ],
)
def test_unseeded_model_trains_once_and_saves_selected_weights(runner, keep_weights, fold, expected):
    trainer = create_trainer(runner, keep_weights=keep_weights, fold=fold)
    models, predictions = trainer.train_models(save_artifact)
    assert runner.calls == ["train_and_score"]
    assert models["file"].is_not_null().to_list() == expected
    assert predictions.height == 2 * 16


@pytest.mark.parametrize(("fault", "fit_count"), [("deleted", 1), ("overwritten", 2)])
def test_weights_are_stored_once_and_restored_after_a_fault(runner, tmp_path, fault, fit_count):
    def train_and_get_path():
        models, _ = create_trainer(runner, keep_weights="all").train_models(Lake(tmp_path).save_artifact)
        (cached_path,) = tmp_path.glob("*.bin")
        assert cached_path.samefile(tmp_path / models["file"][0])
        return tmp_path / models["file"][0]

    path = train_and_get_path()
    content = path.read_bytes()
    assert content not in next(tmp_path.glob("*.npz")).read_bytes()
    if fault == "deleted":
        path.unlink()
    else:
        path.write_bytes(bytes(len(content)))
    assert train_and_get_path().read_bytes() == content
    assert len(runner.calls) == fit_count


def test_relabelled_recording_trains_with_the_opposite_label(runner):
    trainer = create_trainer(runner)
    origin = pl.when(item="01").then(pl.lit("official_relabelled")).otherwise("origin")
    relabelled = replace(trainer, recording_folds=trainer.recording_folds.with_columns(origin=origin))
    assert trainer.runs[0].train["label"].to_list() == [0, 1, 0, 1, 0, 1, 0, 1]
    assert relabelled.runs[0].train["label"].to_list() == [0, 0, 0, 1, 0, 1, 0, 1]


@pytest.mark.parametrize(("corpora", "row_count"), [(("north",), 0), (("north", "south"), 2 * 8)])
def test_transfer_needs_two_corpora(runner, corpora, row_count):
    assert create_trainer(runner, corpora=corpora).predict_transfer().height == row_count


def test_attention_reuses_training_results(runner, monkeypatch):
    monkeypatch.setattr(Probe, "compute_attention", compute_uniform_attention, raising=False)
    create_trainer(runner, has_attention=True, is_seeded=True).train_models(save_artifact)
    attention = create_trainer(runner, has_attention=True, is_seeded=True).compute_attention()
    assert attention["attention"].to_list() == [0.25] * 2 * 8 * 4
    assert runner.calls == ["train_and_score"] * 2


def test_attention_error_preserves_scores_and_is_retried_without_training(runner, monkeypatch):
    def raise_error(self, weights, recordings):
        raise MemoryError("attention failed")

    monkeypatch.setattr(Probe, "compute_attention", raise_error, raising=False)
    trainer = create_trainer(runner, has_attention=True, is_seeded=True, keep_weights="none")
    _, predictions = trainer.train_models(save_artifact)
    assert predictions["score"].count() == 2 * 16
    with pytest.raises(MemoryError, match="attention failed"):
        trainer.compute_attention()
    monkeypatch.setattr(Probe, "compute_attention", compute_uniform_attention)
    assert trainer.compute_attention()["attention"].to_list() == [0.25] * 2 * 8 * 4
    assert runner.calls.count("train_and_score") == 2


def test_config_hashes_depend_on_checkpoint_content_and_not_on_location(tmp_path):
    def compute_hashes(project, weights):
        directory = write_stub_checkpoint(tmp_path / project / "checkpoint", weights)
        training = SpeechTraining(encoder=directory, finetune_encoder=directory, image_model=directory)
        config = next(config for config in list_training_configs(training) if config.name == "bdhpd")
        fingerprint = hash_value([list_training_configs(training), config.get_dependency_versions()])
        return fingerprint, hash_value(config.resolve_model_config())

    original = compute_hashes("original", b"1")
    assert compute_hashes("copy", b"1") == original
    assert set(compute_hashes("edited", b"2")).isdisjoint(original)
