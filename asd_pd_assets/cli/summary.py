"""The summary that `asd-pd run` prints: the untrained models, the findings and a short leaderboard."""

import shutil
import sys
import textwrap
from collections.abc import Collection, Iterable, Sequence

import polars as pl

from asd_pd_assets.cli.options import OutputFormat
from asd_pd_assets.cli.output import print_stdout, print_table
from asd_pd_assets.evaluation.history import describe_latest_changes
from asd_pd_assets.lake.store import Lake
from asd_pd_assets.lake.tables.report import REPORT_FILE
from asd_pd_assets.report.formatting import METRIC_NAMES, Row, format_model_name
from asd_pd_assets.report.protocol import is_nested
from asd_pd_assets.report.results import LEADERBOARD_TABLES, Leaderboard, Results
from asd_pd_assets.study.benchmarks import BENCHMARKS

_SCOPE_COLUMNS = ("benchmark", "cohort", "task", "setting", "protocol")
_MAX_PRINTED_CHANGES = 4
_TOP_MODEL_COUNT = 2


def print_summary(
    lake: Lake, output_format: OutputFormat, *, include_changes: bool, model_names: Collection[str] | None
) -> None:
    """Print the results in `lake`. Untrained models are named only if `model_names` has them or is None."""
    if output_format is not OutputFormat.TABLE:
        # Imports that score the same subjects have different cohorts, but one leaderboard.
        scope = [pl.coalesce("test_set", name) if name == "cohort" else name for name in _SCOPE_COLUMNS]
        leaderboard = lake.table("leaderboard").sort(*scope, "rank", nulls_last=True, maintain_order=True)
        print_table(leaderboard, output_format)
        return
    results = Results({name: lake.table(name) for name in LEADERBOARD_TABLES})
    _print_list("Not trained", _describe_untrained_models(lake.table("models"), results, model_names))
    _print_list("Speech folds", lake.table("fold_notes")["note"].unique(maintain_order=True))
    if include_changes:
        history = lake.table("history")
        titles = {name: results.format_cohort(name) for name in history["cohort"].drop_nulls().unique()}
        changes = describe_latest_changes(history.with_columns(pl.col("cohort").replace(titles)))
        _print_list("Since the run before", changes[:_MAX_PRINTED_CHANGES])
    findings = lake.table("findings").sort("position")["severity", "sentence"].rows()
    _print_list(
        "Findings",
        (text if severity == "note" else f"{severity.capitalize()}: {text}" for severity, text in findings),
    )
    _print_leaderboards(_list_leaderboards(results))
    print_stdout(f"\nReport: {lake.root / REPORT_FILE}")


def _list_leaderboards(results: Results) -> list[Leaderboard]:
    """Return the report's leaderboards, then those that it suppresses. The terminal is not published."""
    published_keys = {item.task_key for item in results.main_leaderboards}
    suppressed: dict[tuple[object, ...], Leaderboard] = {}
    for leaderboard in results.all_leaderboards:
        if leaderboard.task_key not in published_keys:
            suppressed.setdefault(leaderboard.task_key, leaderboard)
    return [*results.ranked_leaderboards, *suppressed.values()]


def _print_leaderboards(leaderboards: Sequence[Leaderboard]) -> None:
    """Print one table for each benchmark and ranking metric."""
    groups: dict[tuple[str, str], list[Leaderboard]] = {}
    for leaderboard in leaderboards:
        groups.setdefault((leaderboard["benchmark"], leaderboard["ranked_by"]), []).append(leaderboard)
    for (benchmark_name, metric), members in groups.items():
        title = BENCHMARKS[benchmark_name].title.lower() + " (simulated)" * members[0]["simulated"]
        print_stdout(f"\nLeaderboard: {title}, ranked by {METRIC_NAMES[metric]}")
        entries = [(item, model) for item in members for model in _select_models(item)]
        table = pl.DataFrame([_format_row(*entry) for entry in entries], infer_schema_length=None)
        print_table(table[[series.name for series in table if series.null_count() < len(series)]])
        notes = pl.DataFrame(
            [(row["model"], row["note"]) for _, row in entries], ["model", "note"], orient="row"
        )
        # A model's note is printed once, although it may differ between its leaderboards.
        notes = notes.drop_nulls().unique("model", keep="first", maintain_order=True)
        for note, models in notes.group_by("note", maintain_order=True).agg("model").rows():
            print_stdout(f"{', '.join(models)}: {note}")
    if groups:
        print_stdout("\n* Could be the best: no other model is shown to be better. Brackets hold intervals.")
        if any(item.recommendation and is_nested(item.results) for item in leaderboards):
            print_stdout("Rows describe single models. The findings include the choice of model.")
        print_stdout('Every model: asd-pd sql "SELECT * FROM leaderboard"')


def _select_models(leaderboard: Leaderboard) -> list[Row]:
    """Return the primary model, the top trained models and the best control; or every import."""
    selected = [
        leaderboard.primary_model,
        *leaderboard.trained_models[:_TOP_MODEL_COUNT],
        *leaderboard.controls[:1],
    ]
    return [row for row in leaderboard.rows if leaderboard.is_shared or row in selected]


def _format_row(leaderboard: Leaderboard, model: Row) -> dict[str, str | None]:
    title = leaderboard.title + " (unreliable)" * leaderboard["unreliable"]
    role = "control" if model["control"] else None
    if model is leaderboard.primary_model:
        role = (
            "recommended"
            if leaderboard.recommendation
            else "leading"
            if leaderboard.speech_selection
            else role
        )
    metrics = dict.fromkeys(("sensitivity", "specificity", "auc", leaderboard["ranked_by"]))
    return {
        leaderboard.benchmark.dimension: title if model is _select_models(leaderboard)[0] else None,
        "rank": f"{model['rank'] or ''}{'*' if model['tied_with_best'] else ''}",
        "model": format_model_name(model),
        "role": role,
        **{METRIC_NAMES[name].lower(): _format_metric(model, name) for name in metrics},
    }


def _format_metric(model: Row, metric: str) -> str | None:
    """Format a rate to two decimals, and the ranking metric to three with its interval."""
    value, low, high = (model[f"{metric}{suffix}"] for suffix in ("", "_low", "_high"))
    if value is None:
        return None
    if metric != model["ranked_by"]:
        return f"{value:.2f}"
    return f"{value:.3f}" if low is None else f"{value:.3f} [{low:.2f}, {high:.2f}]"


def _describe_untrained_models(
    models: pl.DataFrame, results: Results, model_names: Collection[str] | None
) -> list[str]:
    untrained = models.filter(pl.col("status") != "ok")
    if model_names is not None:
        untrained = untrained.filter(pl.col("model").is_in(list(model_names)) | pl.col("control"))
    grouped = untrained.group_by("status", "reason", maintain_order=True).agg(
        pl.col("model", "cohort").drop_nulls().unique(maintain_order=True)
    )
    return [
        f"{', '.join(names)}{' in ' * bool(cohorts)}{', '.join(map(results.format_cohort, cohorts))}: "
        f"{status}. {reason}"
        for status, reason, names, cohorts in grouped.rows()
    ]


def _print_list(title: str, sentences: Iterable[str]) -> None:
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    items = [
        textwrap.fill(text, width, initial_indent="- ", subsequent_indent="  ", break_on_hyphens=False)
        for text in sentences
    ]
    if items:
        print_stdout("\n".join([f"\n{title}", *items]))
