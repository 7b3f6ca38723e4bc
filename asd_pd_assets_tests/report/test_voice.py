"""The leading speech model, and the findings and section on whether the voice carries the signal."""

import numpy as np
import polars as pl
import pytest

from asd_pd_assets.evaluation.speech_selection import compute_speech_selection
from asd_pd_assets.lake.registry import get_all_tables
from asd_pd_assets.report.page import render_page
from asd_pd_assets.report.results import Results
from asd_pd_assets.report.speech_findings import iter_speech_findings
from asd_pd_assets.study.sections.evaluation import EvaluationSettings
from asd_pd_assets_tests.factories.predictions import (
    SPEECH_COLUMNS,
    create_models_table,
    create_speech_predictions,
)
from asd_pd_assets_tests.factories.results import create_results, join_sentences
from asd_pd_assets_tests.factories.tables import pad_frame

SETTINGS = EvaluationSettings(bootstrap_samples=200)


def create_model_rows(model, validation_separation, test_separation, seed=0):
    rng = np.random.default_rng(seed)
    return pl.concat(
        create_speech_predictions(rng, recordings=1, seeds=1, separation=separation, model=model, split=split)
        for split, separation in (("validation", validation_separation), ("test", test_separation))
    )


def select_model(predictions):
    return compute_speech_selection(predictions, create_models_table(predictions, ["silence"]), SETTINGS)


@pytest.fixture(scope="module")
def results():
    separations = {"leader": (3, 1), "lucky": (0.5, 3), "silence": (9, 2)}
    predictions = pl.concat(create_model_rows(model, *pair) for model, pair in separations.items())
    return create_results(predictions, controls=["silence"], speech_selection=select_model(predictions))


def add_rows(results, table, *rows):
    keys = SPEECH_COLUMNS | {"model": "leader"}
    frame = pad_frame(get_all_tables()[table], pl.DataFrame([keys | row for row in rows]))
    return Results({**results.tables, table: pl.concat([results[table], frame])})


def list_findings(results):
    return list(iter_speech_findings(results.main_leaderboards))


def test_leading_model_is_named_by_validation_rows(results):
    (leaderboard,) = results.main_leaderboards
    assert (leaderboard.trained_models[0]["model"], leaderboard.primary_model["model"]) == ("lucky", "leader")
    assert results["speech_selection"]["value"].item() == pytest.approx(leaderboard.primary_model["auc"])
    assert "leads on the validation rows" in join_sentences(results, "model")


def test_each_fold_selects_on_its_own_validation_rows():
    # Each model is perfect where it is selected, and reversed elsewhere.
    is_first = pl.col("fold") <= 2
    predictions = pl.concat(
        create_model_rows(model, 1, 1).with_columns(score=(pl.col("label") == is_good).cast(pl.Float64))
        for model, is_good in (("a", is_first.cast(pl.Int64)), ("b", (~is_first).cast(pl.Int64)))
    )
    assert select_model(predictions)["model", "validation_value", "value"].row(0) == ("b", 0.6, 1.0)


@pytest.mark.parametrize(
    ("auc", "p_value", "expected"), [(0.9, 0.002, ["critical"]), (0.9, 0.02, []), (0.55, 0.002, [])]
)
def test_silence_is_critical_if_strong_and_significant(results, auc, p_value, expected):
    results = add_rows(
        results, "speech_permutation_tests", {"model": "silence", "auc": auc, "p_value": p_value}
    )
    assert [finding.severity for finding in list_findings(results)] == expected


def test_probe_that_does_not_beat_permutations_is_a_warning(results):
    rows = {"auc": 0.8, "p_value": 0.01}, {"model": "lucky", "auc": 0.6, "p_value": 0.2}
    (finding,) = list_findings(add_rows(results, "speech_permutation_tests", *rows))
    assert finding.sentence == "Not shown to beat permuted labels: lucky in vowel (all_pd) (p = 0.20)."


def test_skipped_silence_control_is_explained(results):
    row = {"model": "silence", "setting": None, "status": "skipped", "reason": "Too little.", "control": True}
    results = add_rows(results, "models", row)
    assert "too little silence" in list_findings(results)[0].sentence
    assert "The silence control did not run on vowel. Too little." in render_page(results)


def test_added_value_is_stated(results):
    values = {"baseline": 0.8, "combined": 0.83, "difference": 0.03, "ci_low": -0.02, "ci_high": 0.08}
    rows = (values | {"metric": metric, "outcome": "tied"} for metric in ("auc", "brier"))
    results = add_rows(results, "speech_added_value", *rows)
    (finding,) = list_findings(results)
    assert finding.severity == "warning"
    assert "leader is not shown to add to age and sex" in finding.sentence
    assert "-0.02 to 0.08" in render_page(results).split("Added value beyond age and sex")[-1]


def test_left_out_corpus_with_a_small_class_is_not_published(results):
    values = {"setting": "all_stage", "metric": "auc", "value": 0.7, "ci_high": 0.9, "people": 30}
    rows = (
        {"site": "large-site", "positives": 15, "ci_low": 0.55},
        {"site": "small-site", "positives": 27, "ci_low": 0.1},
    )
    results = add_rows(results, "external_validation", *(values | row for row in rows))
    (finding,) = list_findings(results)
    assert finding.severity == "note"
    assert "0.70 (0.55 to 0.90) for leader on large-site" in finding.sentence
    assert ("large-site" in (html := render_page(results)), "small-site" in html) == (True, False)
