"""Nested cross-validation against scikit-learn's, and its independence of each outer fold's labels."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, PredefinedSplit, cross_val_predict

from asd_pd_assets.compute.hashing import hash_value
from asd_pd_assets.lake.store import Lake
from asd_pd_assets.screening.analysis.recommendation import select_model
from asd_pd_assets.screening.models.registry import MODEL_SPECS
from asd_pd_assets.screening.training import nested, tuning
from asd_pd_assets.screening.training.config import TrainingConfig
from asd_pd_assets.screening.training.final import fit_final_models
from asd_pd_assets.screening.training.fitting import train_models
from asd_pd_assets.screening.training.pipeline import TrainedModel
from asd_pd_assets.screening.training.thresholds import DecisionConfig, find_sensitivity_threshold
from asd_pd_assets_tests.screening.training.tasks import run_tasks_inline, train_cohort

FEATURES = dict.fromkeys("abcde", "binary")
SENSITIVITY = DecisionConfig(sensitivity=0.9)
SMALL_SPECS = {
    "logistic": ({}, {"C": [0.01, 1.0]}),
    "adaboost": ({"n_estimators": 3}, {"n_estimators": [3, 6]}),
    "tabnet": ({"epochs": 2}, {}),
}


def create_cohort(fold_count=4, row_count=120):
    rng, position = np.random.default_rng(0), np.arange(row_count)
    x = rng.integers(2, size=(row_count, 5)).astype(float)
    label = (x @ [2, 1.5, 1, 0.5, 0] + 2 * rng.normal(size=row_count) > 3).astype(int)
    records = pl.DataFrame(x, list(FEATURES)).with_columns(label=label, item=position.astype(str))
    records = records.with_columns(subject="item", cohort=pl.lit("all"))
    fold = position % fold_count + 1
    return records, records.select("item", "subject", fold=fold, position=position, split=pl.lit("test"))


def create_config(name):
    defaults, grid = SMALL_SPECS[name]
    spec = MODEL_SPECS[name]
    return TrainingConfig(replace(spec, defaults=spec.defaults | defaults, grid=grid), FEATURES, 42)


def test_outer_scores_and_final_model_match_scikit_learn():
    records, folds = create_cohort()
    grid = [0.03, 0.3, 3.0]
    config = TrainingConfig(replace(MODEL_SPECS["logistic"], grid={"C": grid}), FEATURES, 42)
    trained = train_cohort(config, SENSITIVITY, records, folds)
    x, y, fold = records[list(FEATURES)].to_numpy(), records["label"].to_numpy(), folds["fold"].to_numpy()
    test_rows = trained.predictions.filter(variant="tuned", split="test")
    assert sorted(test_rows["item"]) == sorted(records["item"])
    inner_scores = []
    for outer in range(1, 5):
        train = fold != outer
        search = GridSearchCV(
            LogisticRegression(),
            {"alpha": [1 / c for c in grid]},
            scoring="neg_log_loss",
            cv=PredefinedSplit(fold[train]),
        ).fit(x[train], y[train])
        inner_scores.append(search.cv_results_["mean_test_score"])
        expected = search.predict_proba(x[~train])[:, 1]
        assert test_rows.filter(fold=outer)["score"].to_numpy() == pytest.approx(expected, abs=1e-3)
        validation = trained.predictions.filter(variant="tuned", split="validation", fold=outer)
        assert log_loss(validation["label"], validation["score"]) == pytest.approx(
            -search.best_score_, abs=1e-3
        )
        assert validation.filter(label=1)["predicted"].mean() >= 0.9
    best = grid[np.mean(inner_scores, axis=0).argmax()]
    assert json.loads(trained.models[1].parameters)["C"] == best
    final = TrainedModel.from_bytes(trained.models[1].archive, config.spec)
    expected = LogisticRegression(alpha=1 / best).fit(x, y).predict_proba(x)[:, 1]
    assert final.predict_records(records) == pytest.approx(expected, abs=1e-3)
    assert set(test_rows["final_threshold"]) == {final.decision.threshold}
    outer_scores = cross_val_predict(
        LogisticRegression(alpha=1 / best), x, y, cv=PredefinedSplit(fold), method="predict_proba"
    )
    expected = find_sensitivity_threshold(y, outer_scores[:, 1], np.ones(len(y)), 0.9)
    assert final.decision.threshold == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("decision", [SENSITIVITY, DecisionConfig(risk=1 / 6, recalibrate=True)])
def test_labels_of_an_outer_fold_change_nothing_that_scores_it(decision):
    records, folds = create_cohort(fold_count=3)
    flipped = pl.when((folds["fold"] == 2) & (folds["position"] % 2 == 0)).then(1 - pl.col("label"))
    changed_records = records.with_columns(label=flipped.otherwise("label"))
    original, changed = (
        pl.concat(
            train_cohort(create_config(name), decision, rows, folds).predictions.with_columns(
                model=pl.lit(name)
            )
            for name in SMALL_SPECS
        ).drop("final_threshold")
        for rows in (records, changed_records)
    )
    assert_frame_equal(*(rows.filter(fold=2).drop("label") for rows in (original, changed)), check_exact=True)
    selections = [
        select_model(rows.filter(fold=2, split="validation"), MODEL_SPECS) for rows in (original, changed)
    ]
    assert selections[0] == selections[1]
    assert not original.filter(fold=1)["score"].equals(changed.filter(fold=1)["score"])


@pytest.mark.parametrize("name", ["adaboost", "tabnet"])
def test_final_fit_requests_every_outer_model_at_once_and_reuses_the_tasks_of_the_folds(name):
    def run_tasks(tasks):
        if tasks[0].function is train_models:
            calls.append({hash_value(task.arguments) for task in tasks})
        return run_tasks_inline(tasks)

    (records, folds), config, calls = create_cohort(fold_count=3), create_config(name), []
    by_fold = [tuning.score_fold(config, records, folds, fold, run_tasks_inline) for fold in (1, 2, 3)]
    fold_models = pl.concat(
        nested.evaluate_outer_fold(config, SENSITIVITY, records, folds, rows, 1, run_tasks)[0]
        for rows in by_fold
    )
    fit_final_models(config, SENSITIVITY, records, folds, pl.concat(by_fold), 1, run_tasks)
    nested.load_outer_models(config, fold_models, records, folds, run_tasks)
    *fold_calls, final_call, load_call = calls
    assert len(fold_calls) == 3
    assert set.union(*fold_calls) == load_call < final_call
    assert len(load_call) == (1 if name == "tabnet" else 3)  # TabNet's folds are one stack.


def test_recalibration_applies_to_test_rows_and_to_the_final_model():
    records, folds = create_cohort(fold_count=3, row_count=600)
    config = create_config("adaboost")
    config = replace(
        config, spec=replace(config.spec, defaults={"n_estimators": 20, "learning_rate": 0.02}, grid={})
    )
    plain, recalibrated = (
        train_cohort(config, replace(SENSITIVITY, recalibrate=recalibrate), records, folds)
        for recalibrate in (False, True)
    )
    losses = []
    for trained in (plain, recalibrated):
        test_rows = trained.predictions.filter(split="test")
        scores = TrainedModel.from_bytes(trained.models[0].archive, config.spec).predict_records(records)
        losses.append([log_loss(test_rows["label"], test_rows["score"]), log_loss(records["label"], scores)])
    assert (np.diff(losses, axis=0) < -0.01).all()
    assert scores.mean() == pytest.approx(records["label"].mean(), abs=0.02)


def test_lake_tests_everyone_and_transfer_repeats_those_rows(finished_lake):
    lake, keys = Lake(finished_lake), ["cohort", "model", "variant", "item"]
    test_rows = lake.table("predictions").filter(split="test")
    assert set(test_rows.group_by("model", "variant").len()["len"]) == {
        lake.table("screening_records").height
    }
    native = lake.table("transfer_predictions").filter(pl.col("trained_on") == pl.col("tested_on"))
    assert_frame_equal(*(rows.select(*keys, "score", "predicted").sort(keys) for rows in (native, test_rows)))
