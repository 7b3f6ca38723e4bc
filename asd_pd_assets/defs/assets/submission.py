"""The adequacy of each screening cohort's size, and every model's net benefit in deployment."""

from collections.abc import Mapping, Sequence

import dagster as dg
import polars as pl

from asd_pd_assets.defs.assets.screening_models import DATA_INPUTS
from asd_pd_assets.defs.context import NoData, PartitionContext, require_rows
from asd_pd_assets.defs.decorators import table_asset
from asd_pd_assets.defs.keys import drop_inactive_keys, get_results_group, select_keys
from asd_pd_assets.defs.partitions import build_partitions
from asd_pd_assets.evaluation.net_benefit import compute_net_benefit
from asd_pd_assets.evaluation.size_adequacy import (
    evaluate_development_size,
    evaluate_validation_size,
    get_test_auc,
)
from asd_pd_assets.fairness.refitting import SHARED_TRAINING_FACTOR
from asd_pd_assets.lake.tables.submission import NET_BENEFIT, SAMPLE_SIZE
from asd_pd_assets.screening.training.config import has_holdout, select_split, select_training_rows
from asd_pd_assets.screening.training.encoding import MAX_CATEGORIES, Encoder, to_raw_matrix
from asd_pd_assets.study.benchmarks import SCREENING
from asd_pd_assets.study.study import Study


def build_submission_assets(study: Study, upstream: Sequence[str]) -> list[dg.AssetsDefinition]:
    @table_asset(
        SAMPLE_SIZE,
        key_prefix="screening",
        group_name=get_results_group(SCREENING),
        partitions_def=build_partitions(study, SCREENING),
        ins={
            **DATA_INPUTS,
            "external": select_keys(upstream, "screening/**/external_records", required=False),
            "recommendation": "screening/recommendation",
            "metrics": "screening/metrics",
        },
        settings={"features": study.screening.features},
    )
    def sample_size(
        context: PartitionContext,
        records: pl.DataFrame,
        folds: pl.DataFrame,
        external: pl.DataFrame,
        recommendation: pl.DataFrame,
        metrics: pl.DataFrame,
        features: Mapping[str, str],
    ) -> pl.DataFrame:
        recommended = require_rows(recommendation, "The cohort has no recommended model.").row(0, named=True)
        if (aucs := get_test_auc(recommended, metrics)) is None:
            raise NoData("The recommended model has no test AUC.")
        training_records = select_training_rows(records, folds)
        variance_factor = 1 if has_holdout(folds) else SHARED_TRAINING_FACTOR
        frames = [
            evaluate_development_size(training_records, aucs, _count_parameters(training_records, features)),
            evaluate_validation_size(select_split(records, folds, "test"), aucs, variance_factor),
            *(
                evaluate_validation_size(rows, aucs).with_columns(site=pl.lit(rows["source"][0]))
                for rows in external.filter(**context.partition).partition_by("source")
            ),
        ]
        return pl.concat(frames, how="diagonal_relaxed")

    all_metrics = select_keys(drop_inactive_keys(study, upstream), "*/metrics", required=False)

    @table_asset(NET_BENEFIT, group_name="report", ins={"metrics": all_metrics})
    def net_benefit(context: PartitionContext, metrics: pl.DataFrame) -> pl.DataFrame:
        return compute_net_benefit(metrics)

    return [sample_size, net_benefit]


def _count_parameters(records: pl.DataFrame, features: Mapping[str, str]) -> int:
    """Return the number of encoded columns, without each categorical feature's reference category."""
    columns = Encoder.fit(to_raw_matrix(records, features), list(features.values())).columns
    # Beyond MAX_CATEGORIES, the categories without a column are the reference.
    reference_count = sum(0 < len(column.categories or ()) < MAX_CATEGORIES for column in columns)
    return max(sum(column.width for column in columns) - reference_count, 1)
