from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.ensemble import AdaBoostClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, PredefinedSplit

from asd_pd_assets.screening.models.registry import MODEL_SPECS
from asd_pd_assets.screening.training import tuning
from asd_pd_assets.screening.training.config import TrainingConfig
from asd_pd_assets.screening.training.pipeline import TrainedModel
from asd_pd_assets.screening.training.refitting import refit_variants
from asd_pd_assets_tests.screening.training.tasks import run_tasks_inline

GRID = {"n_estimators": [3, 12], "learning_rate": [0.1, 0.7]}
FEATURES = dict.fromkeys("abcde", "binary")


def train_adaboost(x, y, criterion, grid):
    position = np.arange(len(y))
    records = pl.DataFrame(x, list(FEATURES)).with_columns(
        label=y, item=position, subject=position, cohort=pl.lit("all")
    )
    folds = records.select("item", "subject", position=position, fold=position % 4 + 1, split=pl.lit("train"))
    config = TrainingConfig(replace(MODEL_SPECS["adaboost"], grid=grid), FEATURES, 42, criterion)
    cv_predictions = pl.concat(
        tuning.score_fold(config, records, folds, fold, run_tasks_inline) for fold in range(1, 5)
    )
    return config, records, cv_predictions, tuning.select_variants(config, cv_predictions, folds)


def test_f1_grid_search_and_refit_match_scikit_learn():
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=(200, 5)).astype(float)
    y = (x @ [2, 1.5, 1, 0.5, 0] + rng.normal(size=200) > 2.5).astype(int)
    config, records, cv_predictions, variants = train_adaboost(x, y, "f1", GRID)
    archives = refit_variants(config, records, variants, run_tasks_inline)

    search = GridSearchCV(
        AdaBoostClassifier(random_state=42), GRID, scoring="f1", cv=PredefinedSplit(np.arange(200) % 4)
    ).fit(x, y)
    assert variants["tuned"] == search.best_params_
    assert cv_predictions["candidate"].n_unique() == 5  # The default is not in this grid, and is scored too.
    actual = TrainedModel.from_bytes(archives["tuned"], config.spec).predict_scores(x)
    assert actual == pytest.approx(search.predict_proba(x)[:, 1], abs=1e-6)


def test_scores_that_are_not_probabilities_are_compared_after_platt_scaling():
    x = np.random.default_rng(0).integers(2, size=(200, 5)).astype(float)
    y = (x.sum(axis=1) >= 2).astype(int)
    _, _, cv_predictions, variants = train_adaboost(x, y, "log_loss", {"learning_rate": [0.1, 1.0]})
    raw_losses = [log_loss(*cv_predictions.filter(candidate=index)["label", "score"]) for index in (0, 1)]
    assert raw_losses[0] < raw_losses[1]
    assert variants["tuned"]["learning_rate"] == 1
