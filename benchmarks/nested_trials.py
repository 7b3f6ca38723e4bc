"""Simulated cohorts with known truth, trained by the product's code. `nested_cv.py` evaluates them.

Each cohort has two blocks of features that are equally informative and independent given the label.
Models `first` and `second` each read one block, so they are equal in expectation.
"""

import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit, ndtri
from sklearn.metrics import roc_auc_score

from asd_pd_assets.compute.hashing import hash_value
from asd_pd_assets.compute.task import Task
from asd_pd_assets.lake.tables.core import PREDICTIONS
from asd_pd_assets.screening.data.folds import CohortTooSmallError, assign_folds
from asd_pd_assets.screening.training import holdout, nested, tuning
from asd_pd_assets.screening.training.config import TrainingConfig
from asd_pd_assets.screening.training.final import fit_final_models
from asd_pd_assets.screening.training.model_selection import select_model_specs
from asd_pd_assets.screening.training.pipeline import TrainedModel
from asd_pd_assets.screening.training.thresholds import DecisionConfig
from asd_pd_assets.study.study import Study

# The share of the signal in each feature of a block. Half of the features are noise.
DIRECTION = np.array([3, 2, 2, 1, 1, 0, 0, 0, 0, 0]) / np.sqrt(19)
FEATURES = dict.fromkeys((f"x{index}" for index in range(len(DIRECTION))), "continuous")
POPULATION_SIZE = 20_000  # Per class.
VISIT_CORRELATION = 0.8
# Membership of `fair` is random. The others depend on the features: see `draw_groups`.
GROUPS = ("fair", "low_signal", "strong_feature", "noise_feature")
# `logistic` has its default grid. The others are smaller than the default ones, to allow enough trials.
SETTINGS = {
    "parameters": {
        "xgboost": {"n_estimators": 40, "max_depth": 2, "learning_rate": 0.15, "max_bin": 32},
        "mlp": {"hidden_layer_sizes": [16], "max_iter": 40, "learning_rate_init": 0.01, "alpha": 1.0},
        # One decision tree, as the least stable model.
        "random_forest": {"n_estimators": 1, "bootstrap": False, "max_features": 1.0, "min_samples_leaf": 20},
    },
    "grids": {
        "xgboost": {"n_estimators": [10, 20, 40]},
        "mlp": {"alpha": [0.01, 1.0]},
        "random_forest": {"max_depth": [2, 4]},
    },
}


@dataclass(frozen=True)
class Scenario:
    family: str
    signal: str
    subject_count: int
    max_visits: int = 1

    @property
    def name(self) -> str:
        return f"{self.family}-{self.signal}-{self.subject_count}-{self.max_visits}"

    @property
    def positive_count(self) -> int:
        """A rare outcome has 5% prevalence, or more where the product would refuse so few cases."""
        if self.signal == "rare":
            return max(self.subject_count // 20, 12 if self.subject_count <= 100 else 25)
        return round(0.3 * self.subject_count)

    @property
    def shift(self) -> np.ndarray:
        """The mean of the positives. The best possible AUC is 0.85, or 0.5 for a null outcome."""
        return DIRECTION * np.sqrt(2) * ndtri(0.5 if self.signal == "null" else 0.85)


def load_trial(scenario: Scenario, trial: int, directory: Path) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the trial's predictions and truth, from `directory` if an earlier run stored them there."""
    paths = [directory / f"{scenario.name}-{trial}-{name}.parquet" for name in ("predictions", "truth")]
    if not all(map(Path.exists, paths)):
        for frame, path in zip(run_trial(scenario, trial), paths, strict=True):
            frame.write_parquet(path)
    return pl.read_parquet(paths[0]), pl.read_parquet(paths[1])


def run_trial(scenario: Scenario, trial: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the predictions of both models under both validations, and the stored models' true metrics."""
    rng = np.random.default_rng([zlib.crc32(scenario.name.encode()), trial])
    labels = (np.arange(scenario.subject_count) < scenario.positive_count).astype(np.int64)
    subjects = np.repeat(np.arange(len(labels)), rng.integers(1, scenario.max_visits + 1, len(labels)))
    predictions, truths = [], []
    for model in ("first", "second"):
        noise = rng.normal(size=(len(labels), len(DIRECTION)))
        x = draw_visits(noise[subjects], scenario, rng)
        records = pl.DataFrame(x + np.outer(labels[subjects], scenario.shift), list(FEATURES)).with_columns(
            subject=pl.Series(subjects).cast(str),
            item=pl.format("row {}", pl.int_range(pl.len())),
            label=labels[subjects],
            cohort=pl.lit("all"),
            **dict.fromkeys(
                ("age", "sex", "ethnicity", "jaundice", "family_history", "country", "respondent")
            ),
        )
        groups = pl.DataFrame(draw_groups(noise, rng)).with_columns(subject=pl.int_range(pl.len()).cast(str))
        population_noise = rng.normal(size=(2, POPULATION_SIZE, len(DIRECTION)))
        population_groups = draw_groups(population_noise, rng)
        population = draw_visits(population_noise, scenario, rng)
        population[1] += scenario.shift
        for validation in ("nested_cv", "holdout"):
            try:
                rows, trained = train_model(scenario.family, records, validation, trial)
            except CohortTooSmallError:
                continue
            scores = np.array([trained.predict_scores(half) for half in population])
            is_flagged, keys = scores >= trained.decision.threshold, {"model": model, "protocol": validation}
            truth = {
                "auc": roc_auc_score(np.repeat([0, 1], POPULATION_SIZE), scores.ravel()),
                "recall": is_flagged[1].mean(),
                "specificity": 1 - is_flagged[0].mean(),
            }
            for group, is_member in population_groups.items():
                for metric, label in (("sensitivity", 1), ("specificity", 0)):
                    is_correct, in_group = is_flagged[label] == label, is_member[label]
                    with np.errstate(divide="ignore", invalid="ignore"):
                        truth[f"{group} {metric}"] = (
                            is_correct[in_group].mean() / is_correct[~in_group].mean()
                        )
            truths.append(keys | truth)
            rows = PREDICTIONS.conform_frame(rows, keys | {"benchmark": "screening", "cohort": "all"})
            predictions.append(rows.join(groups, "subject", maintain_order="left"))
    return pl.concat(predictions), pl.DataFrame(truths)


def train_model(
    family: str, records: pl.DataFrame, validation: str, seed: int
) -> tuple[pl.DataFrame, TrainedModel]:
    """Return the tuned variant's predictions and its final model, by the steps of the model's assets."""
    study = Study.model_validate({"screening": SETTINGS | {"validation": validation, "features": FEATURES}})
    settings, decision, run_tasks = study.screening, DecisionConfig.from_study(study), create_task_runner()
    config = TrainingConfig(select_model_specs(settings)[family], FEATURES, seed)
    folds = assign_folds(
        records,
        features=list(FEATURES),
        groups=(),
        protocol="strict",
        seed=seed,
        holdout=settings.holdout,
        folds=settings.folds,
    )
    by_fold = [
        tuning.score_fold(config, records, folds, fold, run_tasks) for fold in range(1, settings.folds + 1)
    ]
    cv_predictions = pl.concat(by_fold)
    models = fit_final_models(config, decision, records, folds, cv_predictions, 2, run_tasks)
    if settings.is_nested:
        results = [
            nested.evaluate_outer_fold(config, decision, records, folds, rows, 2, run_tasks)
            for rows in by_fold
        ]
        fold_models, outer = (pl.concat(frames) for frames in zip(*results, strict=True))
        thresholds = pl.DataFrame(
            [{"variant": model.variant, "threshold": model.threshold} for model in models]
        )
        rows = nested.collect_predictions(config, folds, cv_predictions, fold_models, outer, thresholds)
    else:
        rows = holdout.predict_holdout(config, models, records, folds, cv_predictions, 2, run_tasks)
    return rows.filter(variant="tuned"), TrainedModel.from_bytes(models[-1].archive, config.spec)


def create_task_runner():
    """Return a runner that calls each distinct task once, in this process."""
    results = {}

    def run_task(task: Task):
        # All tasks of one runner have the same spec.
        key = hash_value({**task.arguments, "versioned_spec": task.function.__name__})
        if key not in results:
            results[key] = task.function(**task.arguments)
        return results[key]

    return lambda tasks: list(map(run_task, tasks))


def draw_visits(noise: np.ndarray, scenario: Scenario, rng: np.random.Generator) -> np.ndarray:
    """Return one visit's features for each row of subjects' `noise`, without the shift of the positives."""
    if scenario.max_visits == 1:
        return noise.copy()
    return np.sqrt(VISIT_CORRELATION) * noise + np.sqrt(1 - VISIT_CORRELATION) * rng.normal(size=noise.shape)


def draw_groups(noise: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Return the membership of each of GROUPS, which hold about half of the subjects each."""
    probabilities = (0.5, expit(-noise @ DIRECTION), noise[..., 0] < 0, noise[..., -1] < 0)
    return {
        group: rng.random(noise.shape[:-1]) < probability
        for group, probability in zip(GROUPS, probabilities, strict=True)
    }
