"""Training one model on one fold of a speech task, and the rows that result."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from asd_pd_assets.compute.task import ARTIFACT, Arrays, CachedTaskResult, Task, TaskRunner
from asd_pd_assets.speech.features.sets import (
    EXTRACTORS,
    PathResolver,
    extract_feature_set,
    find_skip_reason,
    get_metadata_features,
)
from asd_pd_assets.speech.folds.plan import RELABELLED_ORIGIN
from asd_pd_assets.speech.models.base import Recording
from asd_pd_assets.speech.training.config import TrainingConfig
from asd_pd_assets.speech.training.model_file import MODEL_FILE_SUFFIX
from asd_pd_assets.speech.training.protocol import ModelConfig, recompute_attention
from asd_pd_assets.speech.training.runs import (
    TrainingRun,
    describe_model,
    get_main_run,
    iter_transfer_runs,
    list_training_runs,
)

log = logging.getLogger("asd_pd_assets")

# Core-seconds to fine-tune a base-sized encoder on one second of audio, validation included.
FINE_TUNING_SECONDS = 1.2


@dataclass(frozen=True, kw_only=True)
class FoldTrainer:
    """Trains the model of `config` on the fold that the non-empty `recording_folds` describes.

    Features and fits are cached tasks, so trainers with equal fields share all their work.
    """

    config: TrainingConfig
    speakers: pl.DataFrame
    recordings: pl.DataFrame
    recording_folds: pl.DataFrame
    run_tasks: TaskRunner
    resolve_path: PathResolver

    def train_models(self, save_artifact: Callable[[bytes, str], str]) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Return the rows of `models` and of `predictions`.

        `save_artifact(content, suffix)` stores a model file and returns the value for `models.file`.
        """
        spec, model_config = self.config.spec, self.model_config
        if reason := find_skip_reason(spec.feature_sets, self.recordings, self.run_tasks, self.resolve_path):
            row = {"status": "skipped", "reason": reason, "control": spec.is_control}
            return pl.DataFrame([row]), pl.DataFrame()
        results = self._train_runs()

        def save_weights(result: CachedTaskResult) -> str:
            name = save_artifact(result[ARTIFACT].tobytes(), MODEL_FILE_SUFFIX)
            result.link_artifact(self.resolve_path(name))
            return name

        model_rows = [
            {
                "setting": run.setting,
                "seed": run.seed,
                "status": "ok",
                "control": spec.is_control,
                "note": spec.note,
                **describe_model(model_config, result),
                "file": save_weights(result) if self._should_save_weights(run) else None,
            }
            for run, result in zip(self.runs, results, strict=True)
        ]
        predictions = map(TrainingRun.build_predictions, self.runs, results, strict=True)
        return pl.DataFrame(model_rows, infer_schema_length=None), pl.concat(predictions)

    def predict_transfer(self) -> pl.DataFrame:
        """Return the rows of `transfer_predictions`: the main run, trained on each corpus separately."""
        runs = list(iter_transfer_runs(get_main_run(self.runs)))
        if not runs:
            return pl.DataFrame()
        results = self.run_tasks([self.create_task(run, include_model=False) for run in runs])
        return pl.concat(map(TrainingRun.build_transfer_predictions, runs, results, strict=True))

    def compute_attention(self) -> pl.DataFrame:
        """Return the rows of `attention`, from the cached results of `train_models`.

        If attention raised during training, it is retried from the cached weights, and its error propagates.
        """
        frames = []
        for run, result in zip(self.runs, self._train_runs(), strict=True):
            if "attention" in result:
                frames.append(run.build_attention(result))
            else:
                test = [self.inputs[item] for item in run.test["item"]]
                arguments = {"config": self.model_config, "training_result": result, "test": test}
                task = Task(recompute_attention, arguments, uses_gpu=self.config.spec.uses_gpu)
                frames.append(run.build_attention(*self.run_tasks([task])))
        return pl.concat(frames)

    @cached_property
    def model_config(self) -> ModelConfig:
        return self.config.resolve_model_config()

    @cached_property
    def runs(self) -> list[TrainingRun]:
        assignments = (
            self.recording_folds.select("setting", "split", "item", "origin")
            .join(self.recordings.select("item", "subject", "corpus", "label"), "item")
            .with_columns(label=pl.col("label") ^ (pl.col("origin") == RELABELLED_ORIGIN).cast(pl.Int64))
            .drop("origin")
        )
        return list_training_runs(assignments, self.config.seeds)

    @cached_property
    def inputs(self) -> Mapping[str, Recording]:
        """The feature sets of each item. Extracted sets stay in the task cache until a model reads them."""
        recordings = self.recordings.join(self.recording_folds, "item", "semi")
        rows = recordings.join(self.speakers.select("subject", "age", "sex"), "subject").to_dicts()
        inputs: dict[str, dict[str, Arrays]] = {row["item"]: {} for row in rows}
        for feature_set, arguments in self.model_config.features.items():
            results: Sequence[Arrays]
            if feature_set in EXTRACTORS:
                paths = [self.resolve_path(row["path"]) for row in rows]
                results = extract_feature_set(feature_set, paths, arguments, self.run_tasks)
            else:
                results = [get_metadata_features(feature_set, row) for row in rows]
            for row, result in zip(rows, results, strict=True):
                inputs[row["item"]][feature_set] = result
        return inputs

    def _should_save_weights(self, run: TrainingRun) -> bool:
        policy = self.config.keep_weights
        if policy == "first_fold" and self.recording_folds["fold"][0] != 1:
            return False
        return policy == "all" or (policy != "none" and run is get_main_run(self.runs))

    def _train_runs(self) -> list[CachedTaskResult]:
        # An unseeded model always includes its file, so that all seeds of a setting share one task key.
        is_seeded = self.config.spec.is_seeded
        return self.run_tasks(
            [
                self.create_task(run, include_model=self._should_save_weights(run) or not is_seeded)
                for run in self.runs
            ]
        )

    def create_task(self, run: TrainingRun, *, include_model: bool) -> Task:
        spec = self.config.spec
        seed = run.seed if spec.is_seeded else 0
        task = run.create_task(self.model_config, self.inputs, seed=seed, include_model=include_model)
        return replace(
            task,
            cost=spec.seconds_per_recording * run.train.height,
            exclusive=spec.is_fine_tuned,
            uses_gpu=spec.uses_gpu,
        )

    def log_cpu_estimate(self) -> None:
        settings = self.config.model_settings
        example_count = sum(run.train.height for run in self.runs) * settings["epochs"]
        minutes = example_count * settings["crop_seconds"] * FINE_TUNING_SECONDS / 60
        task, fold = self.recording_folds.select("task", "fold").row(0)
        log.warning(
            f"{self.config.name} on the CPU, {task} fold {fold}: up to about {minutes:,.0f} core-minutes for "
            f"a base-sized encoder, in {len(self.runs)} training run(s). Each is cached as it finishes."
        )
