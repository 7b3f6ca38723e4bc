import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import recall_score

from asd_pd_assets.evaluation import curves
from asd_pd_assets.evaluation.performance import compute_metrics
from asd_pd_assets.study.sections.evaluation import EvaluationSettings
from asd_pd_assets_tests.factories.predictions import (
    SPEECH_COLUMNS,
    create_predictions,
    simulate_calibrated_scores,
)

SETTINGS = EvaluationSettings(bootstrap_samples=200)
LABEL = np.arange(200) % 2
SCORE = simulate_calibrated_scores(np.random.default_rng(0), LABEL)
# Subjects with a high score have four rows, and the others have one.
SUBJECT = np.repeat(np.arange(200), 1 + 3 * (SCORE > 0.5))


@pytest.mark.parametrize(
    "compute_table",
    [
        lambda rows: compute_metrics(rows, SETTINGS),
        lambda rows: curves.compute_decision_curves(rows, SETTINGS),
        curves.compute_calibration_bins,
        curves.compute_roc_curves,
    ],
    ids=["metrics", "decision_curves", "calibration_bins", "roc_curves"],
)
def test_tables_are_unchanged_by_repeating_some_subjects_rows(compute_table):
    original = compute_table(create_predictions(LABEL, SCORE))
    repeated = compute_table(create_predictions(LABEL[SUBJECT], SCORE[SUBJECT], subject=SUBJECT))
    assert_frame_equal(original, repeated, abs_tol=1e-6)


def test_speech_metrics_weight_recordings_equally():
    rows = create_predictions(LABEL[SUBJECT], SCORE[SUBJECT], subject=SUBJECT, **SPEECH_COLUMNS)
    recall = compute_metrics(rows, SETTINGS).filter(pl.col("metric") == "recall")["value"].item()
    assert recall == pytest.approx(recall_score(rows["label"], rows["predicted"]))
