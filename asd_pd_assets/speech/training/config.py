"""The part of a study that determines how one speech model is trained."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from asd_pd_assets.compute.code_version import compute_code_version
from asd_pd_assets.speech.features.sets import TYPICAL_RECORDING_COUNT, get_extractor_settings
from asd_pd_assets.speech.features.settings import (
    Settings,
    get_checkpoint_versions,
    require_checkpoints,
    resolve_checkpoints,
    select_probe_settings,
    select_settings,
)
from asd_pd_assets.speech.models.registry import SpeechModelSpec, select_model_specs
from asd_pd_assets.speech.training.protocol import ModelConfig
from asd_pd_assets.study.sections.speech_training import SpeechTraining


@dataclass(frozen=True)
class TrainingConfig:
    """A model's spec with the settings that it reads. Its hash contains no absolute path."""

    name: str
    spec: SpeechModelSpec
    model_settings: Settings
    feature_settings: Mapping[str, Settings]  # By feature set.
    seeds: tuple[int, ...]
    keep_weights: Literal["main", "first_fold", "all", "none"]

    def resolve_model_config(self) -> ModelConfig:
        """Pin the checkpoints, downloading them if needed, and the code version of the model's class."""
        features = {name: resolve_checkpoints(settings) for name, settings in self.feature_settings.items()}
        return ModelConfig(
            self.name,
            self.spec.import_path,
            {**resolve_checkpoints(self.model_settings), **self.spec.parameters},
            features,
            self.spec.has_attention,
            compute_code_version(self.spec.module),
        )

    def get_dependency_versions(self) -> object:
        """Return the fingerprint part for the model's code and for the checkpoint that it fine-tunes."""
        # The feature assets track frozen checkpoints. A hub query here would slow runs that skip the model.
        checkpoint_versions = get_checkpoint_versions(self.model_settings, query_hub=False)
        return [compute_code_version(self.spec.module), checkpoint_versions]

    def require_checkpoints(self) -> None:
        """Raise UnavailableError if a checkpoint of the model or of its features cannot be used."""
        for settings in (self.model_settings, *self.feature_settings.values()):
            require_checkpoints(settings)

    @property
    def cpu_opt_in_reason(self) -> str | None:
        """Why, without a GPU, the model runs only when `--models` names it; None if it runs by default."""
        if not self.spec.is_fine_tuned:
            return None
        return (
            "Without CUDA a full-size cell takes hours, so it runs only with "
            f"`asd-pd run --models {self.name}`, or when the Launchpad's `models` names it."
        )

    def estimate_fold_seconds(self) -> float:
        """Estimate the core-seconds to train on one fold of one speech task."""
        fit_count = len(self.seeds) if self.spec.is_seeded else 1
        return self.spec.seconds_per_recording * TYPICAL_RECORDING_COUNT * fit_count


def list_training_configs(training: SpeechTraining) -> list[TrainingConfig]:
    """Return one config per model of the study, controls included."""
    return [
        TrainingConfig(
            name,
            spec,
            select_settings(training, spec.setting_names),
            {"encoder": select_probe_settings(training, name)}
            if name in training.encoders
            else {
                feature_set: get_extractor_settings(training, feature_set)
                for feature_set in spec.feature_sets
            },
            training.seeds,
            training.keep_weights,
        )
        for name, spec in select_model_specs(training).items()
    ]
