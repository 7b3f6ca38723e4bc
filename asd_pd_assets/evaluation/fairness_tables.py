"""The tables of verdicts, power curves and overall verdicts for many models, under a study's plan."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
import polars as pl

from asd_pd_assets.evaluation.nested import is_nested
from asd_pd_assets.evaluation.scores import Frame, filter_by_keys, select_split
from asd_pd_assets.fairness.bands import assign_bands, select_band_edges
from asd_pd_assets.fairness.config import AuditConfig
from asd_pd_assets.fairness.groups import ComparisonError, Row, Sample
from asd_pd_assets.fairness.inflation import Refits
from asd_pd_assets.fairness.overall import compute_overall_verdict
from asd_pd_assets.fairness.planning import CURVE_SIZES
from asd_pd_assets.fairness.verdicts import build_designs, compute_verdicts, get_power_methods
from asd_pd_assets.readers.predictions import Predictions
from asd_pd_assets.study.benchmarks import BENCHMARKS
from asd_pd_assets.study.sections.fairness import DEFAULT_ATTRIBUTES, FairnessPlan

# These are recorded automatically, so they are compared only if the plan lists them.
_BUILT_IN_ATTRIBUTES = ("sex", "ethnicity", "age", "corpus")


def audit_models(
    predictions: Frame, subject_groups: pl.DataFrame, plan: FairnessPlan, keys: Sequence[str]
) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """Return the verdicts, the power curves and the overall verdicts of each model.

    Args:
        predictions: The predictions of one cohort or task. Verdicts are on its test rows. Nested
            cross-validation also requires the validation rows, for the variance between fits.
        subject_groups: One row per subject and attribute, with its `value`.
        plan: The attributes, references, metrics and margins.
        keys: The columns of `predictions` that identify a model. Each returned frame starts with them.
    """
    config = AuditConfig(
        primary=plan.primary, margins=plan.margins, contrast=plan.contrast, method=plan.method
    )
    test = select_split(predictions, "test")
    attributes = _select_attributes(test, subject_groups, plan)
    values_by_column = {
        name: _get_attribute_values(test["subject"], subject_groups, name, plan)
        for name in dict.fromkeys(name for attribute in attributes for name in attribute)
    }

    models = test.select(keys).with_row_index("indices").group_by(keys).agg("indices").sort(keys)
    samples = []
    for indices, model_keys in zip(models["indices"], models.select(keys).to_dicts(), strict=True):
        test_rows = test[indices]
        label, predicted, score, subject = test_rows.select("label", "predicted", "score", "subject")
        groups = pl.DataFrame({name: values.gather(indices) for name, values in values_by_column.items()})
        sample = Sample(
            Predictions(label, predicted, None if score.has_nulls() else score, subject, groups),
            config,
            _extract_refits(filter_by_keys(predictions, model_keys)) if is_nested(test_rows) else None,
        )
        samples.append(
            [row for attribute in attributes for row in _build_contrast_rows(sample, attribute, plan)]
        )

    verdicts = compute_verdicts(samples, config)
    overall_verdicts = pl.DataFrame(
        [
            {"sample": index, **asdict(compute_overall_verdict(model_rows.to_dicts()))}
            for (index,), model_rows in verdicts.group_by("sample", maintain_order=True)
        ],
        infer_schema_length=None,
    )

    def add_model_keys(frame: pl.DataFrame) -> pl.DataFrame:
        return models.select(keys)[frame["sample"]].hstack(frame.drop("sample"))

    power_curves = _compute_power_curves(verdicts, plan)
    return add_model_keys(verdicts), add_model_keys(power_curves), add_model_keys(overall_verdicts)


def _extract_refits(predictions: pl.LazyFrame) -> Refits:
    """Return each fit's predictions for the test rows of one model's nested `predictions`."""
    fit_index = pl.col("fold").rank("dense").cast(pl.Int64) - 1
    rows = predictions.select("split", "item", "predicted", fit=fit_index).collect()
    test_rows = rows.filter(split="test")
    fit_count = rows["fit"].n_unique()
    if rows.height != fit_count * test_rows.height:
        raise ValueError(
            f"Nested predictions require one test or validation row per record and fold, but got "
            f"{rows.height:,} rows for {test_rows.height:,} records and {fit_count} folds."
        )
    positions = test_rows.select("item").with_row_index("position")
    predicted = rows.join(positions, "item").sort("fit", "position")["predicted"].cast(pl.Int8)
    return Refits(predicted.to_numpy().reshape(fit_count, -1), test_rows["fit"].to_numpy())


def _select_attributes(
    predictions: pl.DataFrame, subject_groups: pl.DataFrame, plan: FairnessPlan
) -> list[tuple[str, ...]]:
    """Return the columns of each attribute to compare: the plan's, then those that the user named.

    A plan that declares no attributes has those of DEFAULT_ATTRIBUTES that are recorded for someone.
    """
    external_benchmarks = [name for name, benchmark in BENCHMARKS.items() if benchmark.is_external]
    # External predictions without a speech task have only the group columns that their user named.
    has_only_user_columns = predictions.select(
        (pl.col("benchmark").is_in(external_benchmarks) & pl.col("task").is_null()).all()
    ).item()
    user_columns = [
        name
        for name in subject_groups["attribute"].unique().sort()
        if has_only_user_columns or name not in _BUILT_IN_ATTRIBUTES
    ]
    entries = [*(plan.attributes or DEFAULT_ATTRIBUTES), *user_columns]
    attributes = list(dict.fromkeys((entry,) if isinstance(entry, str) else entry for entry in entries))
    if plan.attributes is not None:
        return attributes
    expected_columns = {*subject_groups.drop_nulls("value")["attribute"].unique(), *user_columns}
    # If nothing is recorded, the default attributes remain, and their rows say so.
    return [attribute for attribute in attributes if expected_columns.issuperset(attribute)] or attributes


def _build_contrast_rows(sample: Sample, attribute: Sequence[str], plan: FairnessPlan) -> list[Row]:
    try:
        return sample.build_contrast_rows(attribute, plan.references)
    except ComparisonError as error:
        return sample.build_not_estimable_rows(attribute, error.reason)


def _get_attribute_values(
    subjects: pl.Series, subject_groups: pl.DataFrame, attribute: str, plan: FairnessPlan
) -> pl.Series:
    """Return the value or the band of `attribute` for each of `subjects`; null where values conflict."""
    recorded = subject_groups.filter(attribute=attribute).select("subject", "value")
    if edges := select_band_edges(
        attribute, recorded["value"], plan.bands.get(attribute), plan.references.values()
    ):
        recorded = recorded.with_columns(assign_bands(recorded["value"], edges))
    unambiguous = recorded.drop_nulls().unique().unique("subject", keep="none")
    return subjects.to_frame().join(unambiguous, on="subject", how="left", maintain_order="left")["value"]


def _compute_power_curves(verdicts: pl.DataFrame, plan: FairnessPlan) -> pl.DataFrame:
    """Return the power of each primary contrast at the observed sample size and at each of CURVE_SIZES."""
    contrasts = verdicts.filter("primary", pl.col("power").is_not_null())
    sizes = pl.DataFrame({"size": [None, *CURVE_SIZES]})  # Null stands for the observed size.
    points = contrasts.join(sizes, how="cross", maintain_order="left_right").filter(
        pl.col("size").ne_missing(pl.col("n"))
    )
    sample_sizes = points["size"].fill_null(points["n"])
    designs, n = build_designs(points, plan.contrast, plan.method), sample_sizes.to_numpy().astype(np.float64)
    return points.select(
        *("sample", "attribute", "subgroup", "reference", "metric"),
        *("contrast", "margin_low", "margin_high", "placeholder_margin"),
        n=sample_sizes,
        observed=pl.col("size").is_null(),
        power=designs.compute_power(n),
        power_method=get_power_methods(designs, n),
        group_share=pl.col("people") / pl.col("n"),
        pooled_rate=designs.counts_per_subject.x1 / designs.counts_per_subject.n1,
    )
