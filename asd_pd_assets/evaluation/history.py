"""The `history` table: each run's results, and the results and inputs that changed since the previous run."""

import hashlib
import json
from typing import Any

import polars as pl

# Without `protocol`, so that a model is compared with its previous row after the protocol changes.
MODEL_COLUMNS = ("benchmark", "cohort", "task", "setting", "model", "variant")
METRICS = ("f1", "auc", "ece", "brier", "robustness", "hap")
_SECTION_BY_VERSION_COLUMN = {
    "data_version": "source",
    "plan_version": "setting",
    "code_version": "code",
    "library_version": "library",
}
_MAX_LISTED_VERDICTS = 6

Inputs = dict[str, dict[str, str]]  # Section to key to value.


def extend_history(
    history: pl.DataFrame,
    inputs: pl.DataFrame,
    leaderboard: pl.DataFrame,
    verdicts: pl.DataFrame,
    *,
    now: str,
    tolerance: float,
) -> pl.DataFrame:
    """Return `history` followed by one row for each row of `leaderboard`, recorded at the time `now`.

    The column `moved` lists the verdicts that changed, and the metrics that changed by more than `tolerance`.
    """
    current_inputs: Inputs = {section: {} for section in _SECTION_BY_VERSION_COLUMN.values()}
    for section, key, value in inputs.select("section", "key", "value").iter_rows():
        current_inputs[section][key] = value
    previous_run = history.filter(pl.col("run") == pl.col("run").max())
    previous_rows = {_get_model_key(row): row for row in previous_run.iter_rows(named=True)}
    run_columns = {
        "run": previous_run["run"][0] + 1 if previous_rows else 1,
        "recorded_at": now,
        **{
            column: _hash_entries(current_inputs[section])
            for column, section in _SECTION_BY_VERSION_COLUMN.items()
        },
        "inputs": json.dumps(current_inputs),
        "changed": _describe_input_changes(json.loads(previous_run["inputs"][0]), current_inputs)
        if previous_rows
        else None,
    }
    verdicts_by_model, new_rows = _group_verdicts_by_model(verdicts), []
    for row in leaderboard.select(*MODEL_COLUMNS, "protocol", *METRICS, "simulated").iter_rows(named=True):
        model_key = _get_model_key(row)
        row["verdicts"] = json.dumps(verdicts_by_model.get(model_key, {}))
        previous_row = previous_rows.get(model_key)
        row["moved"] = _describe_result_changes(previous_row, row, tolerance) if previous_row else None
        new_rows.append(run_columns | row)
    return pl.concat([history, pl.DataFrame(new_rows, history.schema)])


def describe_latest_changes(history: pl.DataFrame) -> list[str]:
    """Return a line on the inputs that the latest run changed, then one per model whose results changed."""
    changed_rows = history.filter(pl.col("run") == pl.col("run").max(), pl.col("moved").is_not_null())
    if changed_rows.is_empty():
        return []
    cause = changed_rows["changed"][0] or "no recorded input"
    return [
        f"Results moved for {changed_rows.height} of the models since the run before. Changed: {cause}.",
        *(
            f"{' '.join(filter(None, _get_model_key(row)))}: {row['moved']}."
            for row in changed_rows.iter_rows(named=True)
        ),
    ]


def _get_model_key(row: dict[str, Any]) -> tuple[Any, ...]:
    return tuple(row[column] for column in MODEL_COLUMNS)


def _group_verdicts_by_model(verdicts: pl.DataFrame) -> dict[tuple[Any, ...], dict[str, str]]:
    contrast = pl.concat_str(
        "metric", pl.lit("for"), "attribute", "subgroup", separator=" ", ignore_nulls=True
    )
    grouped = verdicts.group_by(MODEL_COLUMNS, maintain_order=True).agg(
        contrast.alias("contrasts"), "verdict"
    )
    return {tuple(key): dict(zip(names, values, strict=True)) for *key, names, values in grouped.iter_rows()}


def _describe_input_changes(previous: Inputs, current: Inputs) -> str | None:
    changes = [
        f"{section} {key}"
        for section, entries in current.items()
        for key in {**previous.get(section, {}), **entries}
        if previous.get(section, {}).get(key) != entries.get(key)
    ]
    return ", ".join(changes) or None


def _describe_result_changes(
    previous: dict[str, Any], current: dict[str, Any], tolerance: float
) -> str | None:
    metric_changes = [
        f"{metric} {previous[metric]:.3f} to {current[metric]:.3f}"
        for metric in METRICS
        if None not in (previous[metric], current[metric])
        and abs(previous[metric] - current[metric]) > tolerance
    ]
    previous_verdicts = json.loads(previous["verdicts"])
    verdict_changes = [
        f"{name} {previous_verdicts[name]} to {verdict}"
        for name, verdict in json.loads(current["verdicts"]).items()
        if previous_verdicts.get(name, verdict) != verdict
    ]
    if (omitted_count := len(verdict_changes) - _MAX_LISTED_VERDICTS) > 0:
        verdict_changes[_MAX_LISTED_VERDICTS:] = [f"{omitted_count} more verdicts"]
    return "; ".join([*metric_changes, *verdict_changes]) or None


def _hash_entries(entries: dict[str, str]) -> str:
    return hashlib.sha256(json.dumps(entries).encode()).hexdigest()[:12]
