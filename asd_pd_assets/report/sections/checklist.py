"""The TRIPOD+AI checklist section. An item is answered only from tables that the run produced."""

from collections.abc import Iterator
from typing import NamedTuple

from asd_pd_assets.report.blocks import Block, Table
from asd_pd_assets.report.checklist_items import CHECKLIST_ITEMS
from asd_pd_assets.report.external_results import EXTERNAL_TABLES, list_sites
from asd_pd_assets.report.formatting import format_list
from asd_pd_assets.report.protocol import describe_threshold_rule, is_nested
from asd_pd_assets.report.results import LEADERBOARD_TABLES, Leaderboard, Results
from asd_pd_assets.report.sections import participants
from asd_pd_assets.report.size_findings import list_assessments
from asd_pd_assets.study.benchmarks import SCREENING, SPEECH

SECTION_TABLES = (
    *LEADERBOARD_TABLES,
    *EXTERNAL_TABLES,
    *participants.SECTION_TABLES,
    *("sample_size", "coefficients", "net_benefit", "calibration_curves", "fairness_verdicts"),
)
_REPORTED, _PARTLY, _AUTHORS, _NOT_DONE = "reported", "authors to complete", "authors only", "not done"


class _Answer(NamedTuple):
    status: str
    text: str | None = None


Answers = dict[str, _Answer]


def build_checklist(results: Results) -> Iterator[Block]:
    if not (leaderboards := results.main_leaderboards):
        return
    answers = _answer_evaluation_items(results)
    if any(leaderboard.trained_models for leaderboard in results.get_leaderboards(SPEECH)):
        answers |= _answer_speech_items()
    if cohorts := [item for item in results.get_leaderboards(SCREENING) if item.recommendation]:
        screening_answers = _answer_screening_items(results, cohorts) | _answer_external_items(cohorts)
        for number, (status, text) in screening_answers.items():
            if len(cohorts) < len(leaderboards):
                other = answers.get(number, _Answer(_AUTHORS))
                status = status if status == other.status else _PARTLY
                text = f"Screening models: {text} Others: {other.text or 'for the authors.'}"
            answers[number] = _Answer(status, text)
    rows = []
    for number, (topic, request) in CHECKLIST_ITEMS.items():
        status, text = answers.get(number, _Answer(_AUTHORS))
        rows.append({"Item": number, "Topic": f"{topic}. {request}.", "Status": status, "Answer": text})
    yield Table(
        name="tripod ai checklist",
        title="TRIPOD+AI checklist",
        note="Items are numbered as in Collins and others, BMJ 2024;385:e078378, and summarised. "
        "Sections of the report are in brackets. Copy the answers into the statement's own form.",
        rows=rows,
    )


def _answer_evaluation_items(results: Results) -> Answers:
    """Return the answers that hold for any model, including an imported one."""
    leaderboards = results.main_leaderboards

    def has_rows(table_name: str) -> bool:
        return any(item.get_rows(table_name, item.primary_model).height for item in leaderboards)

    measures = ["sensitivity and specificity"]
    measures += ["AUC"] * any(item.primary_model["auc"] is not None for item in leaderboards)
    measures += ["calibration"] * has_rows("calibration_curves") + ["net benefit"] * has_rows("net_benefit")
    answers = {
        "5a": _Answer(_PARTLY, "Sources are named [Methods]. Add why, and whom they represent."),
        "12e": _Answer(_REPORTED, f"Measured: {', '.join(measures)} [Methods, Leaderboards]."),
        "14": _Answer(_NOT_DONE, "No groups could be compared."),
        "18f": _Answer(
            _PARTLY, "Settings, code hashes and versions are listed [Methods]. Add where to get them."
        ),
        "23a": _Answer(_PARTLY, "Estimates have intervals [Leaderboards]. No groups could be compared."),
        "26": _Answer(_PARTLY, "Discuss each warning and critical finding [Findings], and any others."),
    }
    contrasts = results["fairness_verdicts"].filter("primary").remove(verdict="not_estimable")
    if contrasts.height:
        answers |= {
            "14": _Answer(
                _PARTLY, "Equivalence tests between groups [Methods, Fairness]. Justify the margin."
            ),
            "23a": _Answer(
                _PARTLY,
                "Estimates have intervals [Leaderboards], and groups are compared as ratios [Fairness]. "
                "Add each group's own rates if its counts may be published.",
            ),
        }
    return answers


def _answer_speech_items() -> Answers:
    return {
        **dict.fromkeys(("7", "12a", "12c", "15"), _Answer(_REPORTED, "Described [Methods].")),
        "20a": _Answer(_PARTLY, "Recordings and speakers are counted [Data]. Add earlier exclusions."),
    }


def _answer_screening_items(results: Results, cohorts: list[Leaderboard]) -> Answers:
    fold_count, features, is_recalibrated = (
        results.get_setting(f"screening.{key}") for key in ("folds", "features", "recalibrate")
    )
    design = (
        f"Nested cross-validation with {fold_count} outer folds; the final model is fitted on everyone"
        if is_nested(results)
        else f"A holdout for testing, and {fold_count}-fold cross-validation on the rest"
    )
    model_names = format_list(row["model"] for cohort in cohorts for row in cohort.trained_models)
    scaling = "Scores are" if is_recalibrated else "Scores are not"
    has_equations = all(cohort.get_rows("coefficients", cohort.primary_model).height for cohort in cohorts)
    specification = "The equation is given [Model equation]. " * has_equations
    answers = {
        "7": _Answer(_REPORTED, "The same cleaning and audits apply to every group [Methods, Data]."),
        "9a": _Answer(
            _PARTLY, f"All {len(features):,} features were offered to each model [Methods]. Add why."
        ),
        "11": _Answer(
            _REPORTED,
            "Built-in models fill a missing number with the training median (the mean if binary), and get a "
            "missing indicator. Excluded rows are counted by reason [Participants, Data].",
        ),
        "12a": _Answer(_REPORTED, f"{design} [Methods]."),
        "12b": _Answer(
            _REPORTED,
            "For built-in models, continuous features are standardised, ordinal ones centred and categories "
            "one-hot encoded, from training rows only. No splines or interactions are added.",
        ),
        "12c": _Answer(_REPORTED, f"Trained: {model_names}. Tuning and selection are described [Methods]."),
        "12g": _Answer(_REPORTED, "By the fitted models, on rows that did not train them [Methods]."),
        "13": _Answer(
            _REPORTED,
            f"No resampling; class weights, if any, are parameters [Model cards]. {scaling} recalibrated.",
        ),
        "15": _Answer(
            _REPORTED, f"A probability, and a threshold {describe_threshold_rule(results)} [Methods]."
        ),
        "20a": _Answer(_PARTLY, "Records are followed from the files [Data]. Add earlier exclusions."),
        "21": _Answer(_REPORTED, "People and events are counted [Data]. Each is tested once.")
        if is_nested(results)
        else _Answer(_PARTLY, "The people on each side are counted [Data]. Add their events."),
        "22": _Answer(
            _PARTLY, f"{specification}Share the file from asd-pd export-model, and state its terms."
        ),
        "27a": _Answer(_PARTLY, "Missing inputs are handled as in item 11. Add what users should do."),
    }
    if verdicts := [
        f"{item.title}: {item.verdict}" for cohort in cohorts for item in list_assessments(cohort)
    ]:
        summary = f"For {'; for '.join(verdicts)}" if len(cohorts) == 1 else "Each cohort has a verdict"
        answers["10"] = _Answer(_REPORTED, f"Riley's criteria, applied afterwards. {summary} [Sample size].")
    if any(participants.iter_samples(results)):
        answers["20b"] = _Answer(_PARTLY, "Tabulated [Participants]. Add dates and treatments.")
    return answers


def _answer_external_items(cohorts: list[Leaderboard]) -> Answers:
    sites, pooled_sites = zip(*map(list_sites, cohorts), strict=True)
    public_sites = [site for cohort_sites in sites for site in cohort_sites if site.is_public]
    answers = {
        **dict.fromkeys(("12d", "23b"), _Answer(_NOT_DONE, "No sites were pooled.")),
        **dict.fromkeys(("12f", "24"), _Answer(_NOT_DONE, "No model was updated for a new setting.")),
        **dict.fromkeys(("16", "20c"), _Answer(_NOT_DONE, "No other site or external source is reported.")),
    }
    if public_sites:
        answers |= {
            "16": _Answer(
                _PARTLY, "Case mix is compared [External validation]. Add setting and eligibility."
            ),
            "20c": _Answer(_REPORTED, "Standardised differences by site [External validation]."),
        }
    if any(site.get_rows("external_updating")["intercept"].count() for site in public_sites):
        answers |= {
            "12f": _Answer(
                _REPORTED, "Intercept and slope, cross-validated in each site [External validation]."
            ),
            "24": _Answer(
                _REPORTED, "Their gain is given; the final model is unchanged [External validation]."
            ),
        }
    if any(pooled and pooled.get_metric("auc") for pooled in pooled_sites):
        answers |= {
            "12d": _Answer(_REPORTED, "Performance by site is pooled by random effects [Methods]."),
            "23b": _Answer(_REPORTED, "Results by site, and forest plots [External validation]."),
        }
    return answers
