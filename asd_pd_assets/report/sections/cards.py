"""The Model cards section: one card for the primary model of each leaderboard."""

import json
from collections.abc import Iterator

from asd_pd_assets.report.blocks import Block, DefinitionList
from asd_pd_assets.report.formatting import format_estimate, format_identifier, format_list
from asd_pd_assets.report.names import format_feature_names
from asd_pd_assets.report.protocol import describe_threshold, format_test_subjects
from asd_pd_assets.report.results import (
    LEADERBOARD_TABLES,
    TASK_KEYS,
    Leaderboard,
    Results,
    filter_matching_rows,
)

SECTION_TABLES = (*LEADERBOARD_TABLES, "models", "data_audits", "fairness_verdicts")
_TEST_SELECTION_REASON = (
    "It has the best test result of the trained models. That was not known in advance, "
    "so its figures flatter it."
)


def build_model_cards(results: Results) -> Iterator[Block]:
    for leaderboard in results.main_leaderboards:
        if leaderboard.trained_models and not leaderboard.benchmark.is_external:
            yield DefinitionList(
                name=f"model card {leaderboard.name}",
                title=leaderboard.primary_model_title,
                entries=_describe_model(leaderboard),
                is_narrow=True,
            )


def _describe_model(leaderboard: Leaderboard) -> dict[str, str | None]:
    model, recommendation = leaderboard.primary_model, leaderboard.recommendation
    metadata = leaderboard.get_rows("models", model).row(0, named=True)
    metrics = leaderboard.get_rows("metrics", model).rows_by_key("metric", named=True, unique=True)

    def format_metric(name: str) -> str:
        return format_estimate(metrics[name], "value", "ci")

    def format_operating_point(name: str) -> str:
        return f"{format_metric(name)} at {100 * metrics[name]['at']:g}%"

    entries = {
        "Intended use": "Research on screening methods. It is no diagnostic device and has had no clinical "
        "validation.",
        "Why this model": _describe_selection(leaderboard),
        "Starts from": metadata["checkpoint"],
        "Tested on": f"{format_test_subjects(leaderboard)}. None trained the model that scored them.",
        "Performance": f"AUC {format_metric('auc')}, log loss {format_metric('log_loss')}, "
        f"F1 {format_metric('f1')}.",
        "Threshold": describe_threshold(leaderboard),
        "At its threshold": f"Sensitivity {format_metric('recall')}, "
        f"specificity {format_metric('specificity')}, "
        f"PPV {format_operating_point('ppv_at_prevalence')} prevalence.",
        "Specificity": f"{format_operating_point('specificity_at_sensitivity')} sensitivity.",
        "Calibration": f"O/E {format_metric('observed_expected')}, "
        f"slope {format_metric('calibration_slope')}, ICI {format_metric('ici')}, "
        f"Brier {format_metric('brier')}.",
    }
    if recommendation:
        parameters = json.loads(metadata["parameters"] or "{}")
        entries |= {
            "Parameters": ", ".join(f"{name} = {value}" for name, value in parameters.items())
            or "The defaults.",
            "Relies on": format_feature_names(recommendation["top_features"] or ""),
            "Robustness": f"R {format_estimate(model, 'robustness')}. Out of fold, "
            f"HAP {format_estimate(model, 'hap')}.",
        }
    return entries | {"Fairness": leaderboard.fairness_statement, "Caveats": _describe_caveats(leaderboard)}


def _describe_selection(leaderboard: Leaderboard) -> str:
    if leaderboard.recommendation:
        return str(leaderboard.recommendation["reason"])
    return "It leads on the validation rows." if leaderboard.speech_selection else _TEST_SELECTION_REASON


def _describe_caveats(leaderboard: Leaderboard) -> str:
    model = leaderboard.primary_model
    audits = filter_matching_rows(leaderboard.results["data_audits"], model, TASK_KEYS).filter("flagged")
    audit_names = format_list(map(format_identifier, audits["audit"]), 12)
    audit_sentence = audit_names and f"The data audits flag {audit_names}."
    return " ".join(filter(None, (audit_sentence, model["note"], leaderboard.unreliable_reason)))
