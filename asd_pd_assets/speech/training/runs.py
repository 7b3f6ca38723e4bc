"""The training runs of one fold: their cached tasks, and the table rows built from their results."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from asd_pd_assets.compute.task import Arrays, Task
from asd_pd_assets.speech.features.names import FEATURE_GROUPS
from asd_pd_assets.speech.models.base import Examples, Recording
from asd_pd_assets.speech.training.protocol import ModelConfig, train_and_score

SPLITS = ("train", "validation", "test")


@dataclass(frozen=True)
class TrainingRun:
    """One setting and seed. Each split has `item`, `subject`, `corpus` and `label`, sorted by `item`."""

    setting: str
    seed: int
    train: pl.DataFrame
    validation: pl.DataFrame
    test: pl.DataFrame

    def create_task(
        self, config: ModelConfig, inputs: Mapping[str, Recording], *, seed: int, include_model: bool
    ) -> Task:
        """Return the `train_and_score` task. `inputs` holds each item's feature sets."""

        def select_recordings(split: pl.DataFrame) -> list[Recording]:
            return [inputs[item] for item in split["item"]]

        arguments = {
            "config": config,
            "train": Examples(select_recordings(self.train), self.train["label"].to_numpy()),
            "validation": Examples(select_recordings(self.validation), self.validation["label"].to_numpy()),
            "test": select_recordings(self.test),
            "seed": seed,
            "include_model": include_model,
        }
        return Task(train_and_score, arguments)

    def build_predictions(self, result: Arrays) -> pl.DataFrame:
        scores, threshold = result["scores"], float(result["threshold"])
        rows = pl.concat([self.validation, self.test]).select("split", "subject", "item", "label")
        return self._add_key_columns(rows).with_columns(
            score=scores, threshold=pl.lit(threshold), predicted=(scores >= threshold).astype(int)
        )

    def build_transfer_predictions(self, result: Arrays) -> pl.DataFrame:
        rows = self.build_predictions(result).filter(split="test").drop("split")
        return rows.with_columns(trained_on=pl.lit(self.train["corpus"][0]), tested_on=self.test["corpus"])

    def build_attention(self, result: Arrays) -> pl.DataFrame:
        groups = pl.DataFrame({"feature_group": list(FEATURE_GROUPS)})
        rows = self.test.select("subject", "item", "label").join(
            groups, how="cross", maintain_order="left_right"
        )
        return self._add_key_columns(rows).with_columns(attention=np.ravel(result["attention"]))

    def _add_key_columns(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows.with_columns(setting=pl.lit(self.setting), seed=pl.lit(self.seed, pl.Int64))


def list_training_runs(assignments: pl.DataFrame, seeds: Sequence[int]) -> list[TrainingRun]:
    """Return one run per setting and seed. `assignments` has one fold's recordings by `setting`, `split`."""
    runs = []
    for (setting,), rows in assignments.sort("setting", "item").group_by("setting", maintain_order=True):
        train, validation, test = (rows.filter(split=split) for split in SPLITS)
        runs += [TrainingRun(str(setting), seed, train, validation, test) for seed in seeds]
    return runs


def get_main_run(runs: Sequence[TrainingRun]) -> TrainingRun:
    """Return the first run of the setting `all_pd`, or `runs[0]` if there is none."""
    return next((run for run in runs if run.setting == "all_pd"), runs[0])


def iter_transfer_runs(run: TrainingRun) -> Iterator[TrainingRun]:
    """Yield `run` trained and validated on each corpus with both classes, if it tests on two or more."""
    corpora = run.test["corpus"].unique().sort()
    for corpus in corpora if len(corpora) > 1 else ():
        train, validation = run.train.filter(corpus=corpus), run.validation.filter(corpus=corpus)
        if train["label"].n_unique() == validation["label"].n_unique() == 2:
            yield replace(run, train=train, validation=validation)


def describe_model(config: ModelConfig, result: Arrays) -> dict[str, str | None]:
    """Return the columns `parameters` and `checkpoint` of a run's row in `models`."""
    arguments = [item for group in (*config.features.values(), config.parameters) for item in group.items()]
    parameters = {name: value for name, value in arguments if name != "checkpoint"}
    parameters |= {**json.loads(str(result["choices"])), "threshold": float(result["threshold"])}
    checkpoints = [str(value) for name, value in arguments if name == "checkpoint"]
    return {"parameters": json.dumps(parameters), "checkpoint": ", ".join(checkpoints) or None}
