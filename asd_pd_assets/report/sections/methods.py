"""The Methods section: methods and provenance, under the headings of the TRIPOD+AI reporting guideline."""

import json
from collections.abc import Iterator

import polars as pl

from asd_pd_assets.fairness.terms import INTERSECTION_SEPARATOR
from asd_pd_assets.report.blocks import Block, DefinitionList, Heading, Table
from asd_pd_assets.report.formatting import format_list
from asd_pd_assets.report.names import format_feature_names
from asd_pd_assets.report.protocol import describe_threshold_rule, is_nested
from asd_pd_assets.report.results import Results
from asd_pd_assets.study.benchmarks import BENCHMARKS, SCREENING, SPEECH
from asd_pd_assets.study.sections.speech import get_condition_name

# For each value of `study.section`: the table's title, and the headers of its key and value columns.
_PROVENANCE_HEADERS = {
    "source": ("Sources", "Source", "Digest"),
    "setting": ("Settings", "Setting", "Value"),
    "code": ("Code", "Subpackage", "Digest"),
    "library": ("Libraries", "Library", "Version"),
}


def build_methods(results: Results) -> Iterator[Block]:
    yield Heading(
        None,
        "Arranged after TRIPOD+AI. This is what the study file and the tables record; the checklist follows.",
    )
    for benchmark, describe_methods in ((SCREENING, _describe_screening), (SPEECH, _describe_speech)):
        if results.get_setting(f"{benchmark.name}.sources"):
            yield DefinitionList(
                name=f"methods {benchmark.name}", title=benchmark.title, entries=describe_methods(results)
            )
    yield DefinitionList(name="methods evaluation", title="Evaluation", entries=_describe_evaluation(results))
    for section, (title, key_header, value_header) in _PROVENANCE_HEADERS.items():
        entries = dict(results["study"].filter(section=section).select("key", "value").iter_rows())
        if section == "setting":
            entries["screening.cohorts"] = json.dumps(results.public_cohorts)
            del entries["screening.sites"]  # A small site is not named.
        rows = [{key_header: key, value_header: value} for key, value in entries.items()]
        yield Table(name=f"provenance {title}", title=title, rows=rows, is_collapsed=True, is_printed=False)


def _get_text_if_rows(method_output: pl.DataFrame, text: str) -> str | None:
    """Return `text` if `method_output` has rows, so that the report states only methods that were applied."""
    return text if method_output.height else None


def _format_source_names(results: Results, setting_key: str) -> str:
    return format_list((source["name"] for source in results.get_setting(setting_key)), 20)


def _format_model_names(models: pl.DataFrame) -> str:
    return format_list(models["model"], 30)


def _describe_validation(results: Results) -> str:
    seed, holdout, fold_count = (
        results.get_setting(f"screening.{key}") for key in ("seed", "holdout", "folds")
    )
    if is_nested(results):
        return (
            f"Per cohort, nested cross-validation with {fold_count} stratified outer folds of people (seed "
            f"{seed}). Parameters, thresholds and the model were chosen inside each outer fold, by "
            "cross-validation over the other folds, so no one's data informed the model that tested them. "
            "The final model was refitted on everyone."
        )
    split = results.get_setting("screening.split")
    test_set = f"the holdout given by {split}" if split else f"a stratified holdout of {100 * holdout:g}%"
    return (
        f"Per cohort, {test_set} (seed {seed}) and {fold_count}-fold "
        "cross-validation on the rest, with each person's rows on one side of every split. Every choice "
        "read out-of-fold predictions only."
    )


def _describe_external_validation(results: Results) -> str | None:
    sentences = []
    if column := results.get_setting("screening.site_column"):
        sentences.append(
            f"Each value of {column} was left out in turn. The models were refitted on the other sites, with "
            "parameters, thresholds and the recommendation chosen by cross-validation without that site."
        )
    if names := [source["name"] for source in results.get_setting("screening.sources") if source["external"]]:
        sentences.append(f"The final models were tested on {format_list(names, 20)}, at frozen thresholds.")
    if "pooled" in results["external_validation"]["site"]:
        sentences.append(
            "Logit AUC, log O/E and the calibration slope were pooled by random effects (REML, with "
            "Hartung-Knapp intervals)."
        )
    return " ".join(sentences) or None


def _describe_selection(protocol: str, trained_models: pl.DataFrame) -> str:
    criterion, tolerance = "log loss", "within one paired standard error, or 0.01, of the lowest log loss"
    if protocol == "paper":
        criterion, tolerance = "F1", "that ties for the lowest HAP and has an acceptable ECE"
    tuning = f"Grids were searched by {criterion}. " * ("tuned" in trained_models["variant"])
    return f"{tuning}The recommended model is the simplest {tolerance}."


def _describe_screening(results: Results) -> dict[str, str | None]:
    protocol, features = (results.get_setting(f"screening.{key}") for key in ("protocol", "features"))
    trained_models = results["models"].filter(benchmark=SCREENING.name, status="ok")
    cleaning = "Invalid rows, and records that an earlier source also holds, were left out."
    if protocol == "strict":
        cleaning += " So were copied and constant blocks."
    analysis = "No model was trained."
    if trained_models.height:
        analysis = (
            f"{_describe_validation(results)} {_describe_selection(protocol, trained_models)} "
            f"Models: {_format_model_names(trained_models)}."
        )
    scaling = ", after Platt scaling on validation rows" * results.get_setting("screening.recalibrate")
    cohort_labels = [
        "{} (ages {} to {})".format(name, *rule["ages"]) if rule.get("ages") else results.format_cohort(name)
        for name, rule in results.public_cohorts.items()
    ]
    return {
        "Data": f"{_format_source_names(results, 'screening.sources')}.",
        "Participants": f"Every valid record of {format_list(cohort_labels, 20)}.",
        "Data preparation": f"The {protocol} protocol. {cleaning}",
        "Outcome": "Each source's own binary label. The audits test whether it is a rule on the predictors.",
        "Predictors": f"{format_list(map(format_feature_names, features), 15)}.",
        "Analytical methods": analysis,
        "External validation": _describe_external_validation(results),
        "Class imbalance": _get_text_if_rows(
            trained_models, "No resampling. Class weights only where a model's parameters name them."
        ),
        "Model output": _get_text_if_rows(
            trained_models,
            f"A probability{scaling}. It is called positive at or above a threshold that was "
            f"{describe_threshold_rule(results)}, and frozen for testing.",
        ),
    }


def _describe_speech(results: Results) -> dict[str, str | None]:
    max_stage, max_years, seeds, max_epochs, patience = (
        results.get_setting(f"speech.{key}")
        for key in ("early.max_stage", "early.max_years", "seeds", "epochs", "patience")
    )
    has_official_splits = results["study"].filter(section="source", key="official splits").height > 0
    fold_origin = "the official lists, where they cover a task" if has_official_splits else "self-made"
    models = results["models"].filter(benchmark=SPEECH.name)
    trained_models = models.filter(status="ok")
    analysis = "No model was trained."
    if trained_models.height:
        schedule = (
            f"Networks train for at most {max_epochs} epochs with patience {patience}, and keep the epoch "
            "with the best validation AUC. "
        )
        has_networks = any("epochs" in json.loads(text or "{}") for text in trained_models["parameters"])
        analysis = (
            f"Five speaker-independent folds ({fold_origin}). Seeds: {format_list(map(str, seeds), 10)}. "
            f"{schedule * has_networks}Models: {_format_model_names(trained_models)}. "
            "Validation rows select the leading model, and fit each model's combination with age and sex."
        )
    conditions = {
        get_condition_name(source["kind"], source.get("condition")) or "patient"
        for source in results.get_setting("speech.sources")
    }
    return {
        "Data": f"{_format_source_names(results, 'speech.sources')}.",
        "Participants": _get_text_if_rows(
            models.filter(pl.col("setting") != "all_stage"),
            f"An early patient is at Hoehn & Yahr stage {max_stage:g} or lower, within {max_years:g} years "
            "of diagnosis. The all_stage setting tests patients of any stage, and others early ones only.",
        ),
        "Data preparation": "Mono, 16 kHz, peak at -3 dBFS. Unusable recordings were left out.",
        "Outcome": f"As each source records it: {' or '.join(sorted(conditions))}, or control.",
        "Predictors": "The recording alone, except in the controls.",
        "Pretrained weights": format_list(models["checkpoint"].drop_nulls()),
        "Analytical methods": analysis,
        "Model output": _get_text_if_rows(
            trained_models,
            "A probability, and the threshold with the best validation F1, frozen for testing.",
        ),
    }


def _describe_evaluation(results: Results) -> dict[str, str | None]:
    import_names = _format_source_names(results, "imports")
    draw_count = results.get_setting("evaluation.bootstrap_samples")
    internal_benchmarks = [name for name, benchmark in BENCHMARKS.items() if not benchmark.is_external]
    dependence = "The intervals leave out how a model would vary with other training data."
    if is_nested(results) and SCREENING.name in results["metrics"]["benchmark"]:
        dependence = (
            "Outer folds share training data, so the variances of screening metrics are doubled, and those "
            "of rates also include the variation between fitted models."
        )
    return {
        "Imported predictions": import_names and f"{import_names}: made elsewhere, and evaluated as given.",
        "Sample size": "Everyone eligible was used."
        + " Screening cohorts were then checked by Riley's criteria." * bool(results["sample_size"].height),
        "Uncertainty": _get_text_if_rows(
            results["metrics"],
            f"{results.confidence_label} intervals from {draw_count:,} draws of a Bayesian bootstrap over "
            f"people, with a Jeffreys-like prior. Seeds and repeated recordings add no people. {dependence}",
        ),
        "Model comparison": _get_text_if_rows(
            results["comparisons"],
            "Paired differences. A model could be the best unless Hsu's multiple comparisons with the best "
            "exclude it. Intervals against the controls hold for all models at once. A tie is a lack of "
            "evidence for a difference, not evidence of equality.",
        ),
        "Calibration": _get_text_if_rows(
            results["leaderboard"].drop_nulls("log_loss"),
            "Observed over expected cases (O/E), the calibration slope, and the mean distance (ICI) from a "
            "loess curve of the outcome on the predicted risk.",
        ),
        "Model updating": _get_text_if_rows(
            results["recalibration"],
            "The gain from further Platt scaling, fitted on validation rows, is reported but not applied.",
        ),
        "Fairness": _describe_fairness(results),
        "Limitations": _get_text_if_rows(
            results["leaderboard"]
            .filter(pl.col("benchmark").is_in(internal_benchmarks))
            .join(results["external_validation"], ["benchmark", "cohort", "task"], "anti", nulls_equal=True),
            "Unless external validation is reported for them, models are tested on their own sources only.",
        ),
        "For the authors to add": (
            "Setting and dates of collection, ethical approval, patient and public involvement, funding, "
            "conflicts of interest, protocol, registration, and access to the data."
        ),
    }


def _describe_fairness(results: Results) -> str | None:
    if results["fairness_overall"].is_empty():
        return None
    plan = results["fairness_overall"].row(0, named=True)
    contrasts = results["fairness_verdicts"].filter("primary", pl.col("verdict") != "not_estimable")
    if contrasts.is_empty():
        return "No groups could be compared."
    attributes = (name.replace(INTERSECTION_SEPARATOR, " with ") for name in contrasts["attribute"])
    plan_status = "was amended after results existed" if plan["amended"] else "is that of the first results"
    return (
        f"Two one-sided tests at 5% on {format_list(contrasts['metric'])}, by {format_list(attributes, 20)}. "
        "Whole counts get Berger and Boos's exact test by default, and cross-validated or repeated rows a "
        "score test on effective counts. A disparity is tested at 2.5% a side. "
        "People with a missing group are a group of their own. "
        f"The plan, {plan['plan_hash']}, {plan_status}."
    )
