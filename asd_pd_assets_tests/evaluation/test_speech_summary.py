import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk

from asd_pd_assets.evaluation.performance import compute_metrics
from asd_pd_assets.evaluation.speech_summary import compute_speech_contrasts, compute_speech_summary
from asd_pd_assets.lake.tables.core import PREDICTIONS
from asd_pd_assets.lake.tables.evaluation import SPEECH_SUMMARY
from asd_pd_assets.speech.official.reader import read_prediction_directory
from asd_pd_assets.study.sections.evaluation import EvaluationSettings
from asd_pd_assets_tests.factories.predictions import (
    create_predictions,
    create_speech_predictions,
    create_subject_groups,
)
from asd_pd_assets_tests.factories.tables import pad_frame
from asd_pd_assets_tests.shared_data import require_shared_path

SETTINGS = EvaluationSettings(bootstrap_samples=200)
SPEAKERS = np.arange(60)
AGES = np.random.default_rng(0).integers(45, 75, 60) + 10 * (SPEAKERS % 2)
GROUPS = create_subject_groups(
    SPEAKERS,
    sex=np.where(SPEAKERS // 2 % 2, "male", "female"),
    corpus=np.where(SPEAKERS // 6 % 2, "a", "b"),
    age=AGES,
)


def summarize_rows(rows, groups=GROUPS):
    return SPEECH_SUMMARY.conform_frame(compute_speech_summary(rows, groups, SETTINGS), {})


def get_summary_row(summary, metric, level="recording", stratum="all", **filters):
    (row,) = summary.filter(metric=metric, level=level, stratum=stratum, **filters).iter_rows(named=True)
    return row


def compute_per_fold(rows, compute_metric):
    """Return an array of shape (seeds, folds)."""
    return np.array(
        [
            [compute_metric(fold_rows) for fold_rows in run.partition_by("fold")]
            for run in rows.partition_by("seed")
        ]
    )


def compute_fold_auc(fold_rows):
    return sk.roc_auc_score(fold_rows["label"], fold_rows["score"])


def test_summary_matches_a_reference_loop():
    rows = create_speech_predictions(np.random.default_rng(1), seeds=3)
    summary = summarize_rows(rows)
    female_rows = rows.filter(pl.col("subject").cast(int) // 2 % 2 == 0)
    speakers = rows.group_by("seed", "fold", "subject", "label", maintain_order=True)
    logit = (pl.col("score") / (1 - pl.col("score"))).log()
    expected = [
        (get_summary_row(summary, "auc"), compute_per_fold(rows, compute_fold_auc)),
        (
            get_summary_row(summary, "f1", stratum="female"),
            compute_per_fold(
                female_rows, lambda fold_rows: sk.f1_score(fold_rows["label"], fold_rows["predicted"])
            ),
        ),
        (
            get_summary_row(summary, "auc", "speaker", pooling="probability"),
            compute_per_fold(speakers.agg(pl.mean("score")), compute_fold_auc),
        ),
        (
            get_summary_row(summary, "f1", "speaker", pooling="logit"),
            compute_per_fold(
                speakers.agg(logit.mean()),
                lambda fold_rows: sk.f1_score(fold_rows["label"], fold_rows["score"] >= 0),
            ),
        ),
    ]
    for row, values in expected:
        assert [row["mean"], row["run_std"], row["fold_std"]] == pytest.approx(
            [values.mean(), values.mean(1).std(), values.std(1).mean()]
        )
    metrics_row = (
        compute_metrics(rows, SETTINGS).filter(metric="auc").select("value", "ci_low", "ci_high").row(0)
    )
    assert metrics_row == pytest.approx(
        [get_summary_row(summary, "auc")[name] for name in ("mean", "ci_low", "ci_high")]
    )


def test_age_adjusted_auc_counts_only_pairs_within_the_age_window():
    rows = create_speech_predictions(np.random.default_rng(2), seeds=1, recordings=1)
    score = rows["score"].to_numpy()
    pairs = [
        score[i] > score[j] for i in SPEAKERS[1::2] for j in SPEAKERS[::2] if abs(AGES[i] - AGES[j]) <= 5
    ]
    assert get_summary_row(summarize_rows(rows), "age_adjusted_auc")["mean"] == pytest.approx(np.mean(pairs))
    assert "unknown" in get_summary_row(summarize_rows(rows, GROUPS.clear()), "age_adjusted_auc")["reason"]


def test_f1_lost_to_threshold_matches_a_worked_example():
    rows = create_predictions(
        [1, 1, 0, 0], [0.4, 0.9, 0.1, 0.2], benchmark="speech", task="ddk", fold=1, seed=42
    )
    summary = summarize_rows(rows)
    assert get_summary_row(summary, "f1_lost_to_threshold")["mean"] == pytest.approx(1 - 2 / 3)
    assert set(summary["level"]) == {"recording"}


def test_sentence_sample_is_shared_by_all_models():
    rows = create_speech_predictions(np.random.default_rng(3), seeds=1, recordings=6, task="sentence")
    summary = summarize_rows(
        pl.concat([rows, rows.reverse().with_columns(model=pl.lit("duplicate"))]), GROUPS.clear()
    )
    actual = summary.filter(metric="auc", pooling="probability")
    all_recordings_auc = compute_per_fold(
        rows.group_by("seed", "fold", "subject", "label").agg(pl.mean("score")), compute_fold_auc
    ).mean()
    sampled_auc, duplicate_auc = actual.filter(level="speaker_3")["mean"]
    assert sampled_auc == pytest.approx(duplicate_auc)
    assert sampled_auc != pytest.approx(all_recordings_auc)
    assert actual.filter(level="speaker_10")["mean"].to_list() == pytest.approx(
        [all_recordings_auc, all_recordings_auc]
    )


def test_constant_scores_remain_tied_after_speaker_aggregation():
    rows = create_predictions(
        [1, 1, 1, 0], [0.1] * 4, subject=[1, 1, 1, 2], threshold=0.1, task="vowel", fold=1, seed=42
    )
    speakers = summarize_rows(rows).filter(level="speaker", stratum="all")
    assert set(speakers.filter(metric="auc")["mean"]) == {0.5}
    assert set(speakers.filter(metric="sensitivity")["mean"]) == {1}


def test_stage_gap_excludes_a_corpus_without_stages():
    rng = np.random.default_rng(4)
    early = create_speech_predictions(rng, separation=0.2, per_fold=12)
    late = create_speech_predictions(rng, separation=4, setting="all_stage")
    has_stage = pl.col("subject").cast(int) // 6 % 2 == 1
    actual = compute_speech_contrasts(pl.concat([early.filter(has_stage), late]), GROUPS, SETTINGS).filter(
        metric="auc"
    )
    gap = (
        compute_per_fold(late.filter(has_stage), compute_fold_auc).mean()
        - compute_per_fold(early.filter(has_stage), compute_fold_auc).mean()
    )
    assert actual.select("contrast", "difference", "outcome").rows() == [
        ("stage_gap", pytest.approx(gap), "better")
    ]


def test_summary_reproduces_published_values_to_four_decimals():
    directory = require_shared_path("data/speech/reca_pd_predictions")
    rows, groups = read_prediction_directory(directory)
    summary = summarize_rows(pad_frame(PREDICTIONS, rows, {"model": "reca_pd"}), groups)
    strata = {name.lower().replace("-", "").replace("_", ""): name for name in summary["stratum"]}
    strata |= {"combined": "all", "m": "male", "f": "female"}
    checked_count = 0
    for path in directory.rglob("average_*runs_folds.txt"):
        task = "ddk" if "DDK" in path.parent.name else "vowel"
        for line in path.read_text().splitlines()[7:]:
            stratum, *values = line.split("\t")
            values_by_metric = (
                {"f1": values[:3], "auc": values[3:]} if "gender" in path.name else {values[0]: values[1:]}
            )
            for name, published in values_by_metric.items():
                metric = name.lower().replace("balanced", "balanced_")
                row = get_summary_row(
                    summary, metric, stratum=strata[stratum.lower().replace("-", "")], task=task
                )
                assert [f"{row[column]:.4f}" for column in ("mean", "run_std", "fold_std")] == published
                checked_count += 3
    assert checked_count == 138
    speakers = get_summary_row(summary, "auc", "speaker", pooling="probability")
    assert (round(speakers["mean"], 4), round(speakers["change_from_recording"], 4)) == (0.5976, -0.0283)
    assert round(get_summary_row(summary, "auc", "speaker", pooling="logit")["mean"], 4) == 0.6160
    assert (
        "thresholds are missing" in get_summary_row(summary, "f1", "speaker", pooling="probability")["reason"]
    )
