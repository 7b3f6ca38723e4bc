"""The tables that the report reads, computed from predictions without a lake."""

import polars as pl

from asd_pd_assets.evaluation.comparisons import compute_comparisons
from asd_pd_assets.evaluation.curves import (
    compute_calibration_bins,
    compute_calibration_curves,
    compute_decision_curves,
    compute_roc_curves,
)
from asd_pd_assets.evaluation.fairness_tables import audit_models
from asd_pd_assets.evaluation.history import extend_history
from asd_pd_assets.evaluation.imports import rank_imports
from asd_pd_assets.evaluation.leaderboard import build_leaderboard
from asd_pd_assets.evaluation.performance import compute_metrics
from asd_pd_assets.evaluation.recalibration import compute_recalibration
from asd_pd_assets.evaluation.reliability import mark_unreliable
from asd_pd_assets.evaluation.speech_summary import compute_speech_contrasts, compute_speech_summary
from asd_pd_assets.lake.registry import get_all_tables
from asd_pd_assets.lake.schema import MODEL_KEYS
from asd_pd_assets.report.contents import REPORT_TABLES
from asd_pd_assets.report.findings import compute_findings
from asd_pd_assets.report.results import Results
from asd_pd_assets.study.study import Study
from asd_pd_assets_tests.factories.predictions import create_models_table
from asd_pd_assets_tests.factories.tables import pad_frame

FAIRNESS_TABLES = ("fairness_verdicts", "fairness_power", "fairness_overall")


def create_results(
    predictions, subject_groups=None, *, controls=(), simulated=False, screening=(), **extra_rows
):
    """Return `Results` for `predictions`. `extra_rows` maps a table's name to rows to append to it."""
    study = Study(
        screening=dict(screening), evaluation={"bootstrap_samples": 400}, fairness={"attributes": ["sex"]}
    )
    settings, schemas = study.evaluation, get_all_tables()
    tables = {name: schema.create_empty_frame() for name, schema in schemas.items()}

    def append_rows(name, frame):
        tables[name] = pl.concat([tables[name], schemas[name].conform_frame(frame, {"simulated": simulated})])

    for name, rows in extra_rows.items():
        append_rows(name, pad_frame(schemas[name], pl.DataFrame(rows), {"simulated": simulated}))
    study_rows = pl.DataFrame(list(study.flatten_settings().items()), ["key", "value"], orient="row")
    append_rows("study", study_rows.with_columns(section=pl.lit("setting")))
    append_rows("predictions", predictions)
    append_rows("models", create_models_table(predictions, controls))
    append_rows("metrics", compute_metrics(predictions, settings))
    append_rows("calibration_bins", compute_calibration_bins(predictions))
    append_rows("calibration_curves", compute_calibration_curves(predictions, settings))
    append_rows("roc_curves", compute_roc_curves(predictions))
    append_rows("decision_curves", compute_decision_curves(predictions, settings))
    append_rows("recalibration", compute_recalibration(predictions, settings))
    if subject_groups is None:
        subject_groups = tables["subject_groups"]
    metrics, models = tables["metrics"], tables["models"]
    if "imported" in predictions["benchmark"]:
        leaderboard, comparisons = rank_imports(predictions, subject_groups, metrics, models, settings)
    else:
        comparisons = compute_comparisons(predictions, models, settings)
        leaderboard = build_leaderboard(metrics, comparisons, models, settings)
    append_rows("comparisons", comparisons)
    append_rows("leaderboard", leaderboard)
    append_rows("speech_summary", compute_speech_summary(predictions, subject_groups, settings))
    append_rows("speech_contrasts", compute_speech_contrasts(predictions, subject_groups, settings))
    if subject_groups.height:
        model_keys = [key.name for key in MODEL_KEYS]
        frames = audit_models(predictions, subject_groups, study.fairness, model_keys)
        for name, frame in zip(FAIRNESS_TABLES, frames, strict=True):
            append_rows(
                name, mark_unreliable(frame.with_columns(plan_hash=pl.lit("abc"), amended=False), None)
            )
    inputs = (tables[name] for name in ("history", "study", "leaderboard", "fairness_verdicts"))
    append_rows("history", extend_history(*inputs, now="2026-03-04T23:59:00+00:00", tolerance=0))
    append_rows("findings", compute_findings(Results(tables)))
    return Results({name: tables[name] for name in REPORT_TABLES})


def join_sentences(results, topic):
    return " ".join(results["findings"].filter(topic=topic)["sentence"])
