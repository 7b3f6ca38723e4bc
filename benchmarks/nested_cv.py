"""Coverage, width and error rates of nested cross-validation, in seeded simulations with known truth.

    python benchmarks/nested_cv.py [--trials 100] [--small] [--directory DIRECTORY]

Each trial has two models. An interval covers if it holds the stored model's value in the population.
"""

import argparse
import tempfile
from itertools import product
from pathlib import Path

import polars as pl
from nested_trials import GROUPS, Scenario, load_trial

from asd_pd_assets.evaluation.comparisons import compute_comparisons
from asd_pd_assets.evaluation.fairness_tables import audit_models
from asd_pd_assets.evaluation.performance import compute_metrics
from asd_pd_assets.study.sections.evaluation import EvaluationSettings
from asd_pd_assets.study.sections.fairness import FairnessPlan

SCENARIOS = [
    Scenario(*values)
    for values in product(("logistic", "xgboost"), ("moderate", "rare", "null"), (100, 300, 1000))
]
SMALL_SCENARIOS = [
    Scenario("mlp", "moderate", 300),
    Scenario("logistic", "moderate", 300, max_visits=5),
    Scenario("random_forest", "moderate", 1000),
]
NO_CONTROLS = pl.DataFrame(schema={"model": pl.String, "control": pl.Boolean})
PLAN = FairnessPlan(attributes=GROUPS, references=dict.fromkeys(GROUPS, "false"))


def evaluate_trial(predictions: pl.DataFrame, truth: pl.DataFrame, trial: int) -> list[tuple[str, float]]:
    """Return (name, value) pairs, whose means over trials are the reported figures."""
    settings, values = EvaluationSettings(bootstrap_samples=500, seed=trial), []
    true_values = truth.unpivot(index=["model", "protocol"], variable_name="metric", value_name="truth")
    for row in (
        compute_metrics(predictions, settings).join(true_values, ["model", "protocol", "metric"]).to_dicts()
    ):
        prefix = f"{row['protocol']} {row['metric']}"
        values += [
            (f"{prefix} coverage", row["ci_low"] <= row["truth"] <= row["ci_high"]),
            (f"{prefix} width", row["ci_high"] - row["ci_low"]),
            (f"{prefix} squared error", (row["value"] - row["truth"]) ** 2),
            (f"{prefix} truth", row["truth"]),
        ]
    nested_rows = predictions.filter(protocol="nested_cv")
    comparisons = compute_comparisons(nested_rows, NO_CONTROLS, settings)
    values += [
        (f"separated by {metric}", outcome != "tied")
        for metric, outcome in comparisons["metric", "outcome"].rows()
    ]
    verdicts = audit_trial(nested_rows, truth)
    for fair in verdicts.filter(attribute="fair").partition_by("model"):
        values += [
            ("fair equivalent", (fair["verdict"] == "equivalent").all()),
            ("fair not_equivalent", (fair["verdict"] == "not_equivalent").any()),
        ]
    # If a margin lay at the true ratio, an interval on one side of that ratio would be a one-sided error.
    for row in verdicts.drop_nulls(["ci_low", "ci_high"]).filter(pl.col("truth").is_finite()).to_dicts():
        values += [
            (f"{row['attribute']} interval above truth", row["ci_low"] > row["truth"]),
            (f"{row['attribute']} interval below truth", row["ci_high"] < row["truth"]),
        ]
    return [(name, float(value)) for name, value in values]


def audit_trial(nested_rows: pl.DataFrame, truth: pl.DataFrame) -> pl.DataFrame:
    """Return both models' primary contrasts, each with the final model's true ratio as `truth`."""
    verdicts = []
    for rows in nested_rows.partition_by("model"):
        groups = rows.select("subject", pl.col(GROUPS).cast(str)).unique("subject")
        groups = groups.unpivot(index="subject", variable_name="attribute")
        verdicts.append(audit_models(rows.drop(GROUPS), groups, PLAN, ["model"])[0].filter("primary"))
    ratios = truth.filter(protocol="nested_cv").drop("protocol").unpivot(index="model", value_name="truth")
    contrasts = pl.concat(verdicts).with_columns(variable=pl.format("{} {}", "attribute", "metric"))
    return contrasts.join(ratios, ["model", "variable"])


def summarize_scenario(scenario: Scenario, trial_count: int, directory: Path) -> dict[str, object]:
    values = [
        pair
        for trial in range(trial_count)
        for pair in evaluate_trial(*load_trial(scenario, trial, directory), trial)
    ]
    means = dict(pl.DataFrame(values, ["name", "value"], orient="row").group_by("name").mean().rows())

    def compute_ratio(name: str) -> float:
        return means[f"nested_cv {name}"] / means.get(f"holdout {name}", float("nan"))

    return {
        "scenario": scenario.name,
        "AUC coverage": means["nested_cv auc coverage"],
        "width / holdout": compute_ratio("auc width"),
        "RMSE / holdout": compute_ratio("auc squared error") ** 0.5,
        "sensitivity coverage": means["nested_cv recall coverage"],
        "specificity coverage": means["nested_cv specificity coverage"],
        "true sensitivity": means["nested_cv recall truth"],
        **{name: means[name] for name in sorted(means) if not name.startswith(("nested_cv", "holdout"))},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument(
        "--small", action="store_true", help="Run the neural and repeated-measures scenarios."
    )
    parser.add_argument("--directory", type=Path, help="Stores the trials, so that a stopped run resumes.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = arguments.directory or Path(temporary_directory)
        directory.mkdir(exist_ok=True)
        scenarios = SMALL_SCENARIOS if arguments.small else SCENARIOS
        rows = [summarize_scenario(scenario, arguments.trials, directory) for scenario in scenarios]
    print(pl.DataFrame(rows, infer_schema_length=None).write_csv(float_precision=3))


if __name__ == "__main__":
    main()
