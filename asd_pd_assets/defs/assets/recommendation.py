"""The recommended screening model of each cohort."""

from collections.abc import Mapping, Sequence

import dagster as dg
import polars as pl

from asd_pd_assets.defs.context import PartitionContext, require_rows
from asd_pd_assets.defs.decorators import table_asset
from asd_pd_assets.defs.keys import get_results_group, select_keys
from asd_pd_assets.defs.partitions import build_partitions
from asd_pd_assets.lake.tables.screening_models import RECOMMENDATION
from asd_pd_assets.screening.analysis import recommendation as rules
from asd_pd_assets.screening.models.base import ScreeningModelSpec
from asd_pd_assets.screening.training.model_selection import select_model_specs
from asd_pd_assets.study.benchmarks import SCREENING
from asd_pd_assets.study.sections.evaluation import EvaluationSettings
from asd_pd_assets.study.sections.screening import ProtocolName
from asd_pd_assets.study.study import Study


def build_recommendation_assets(study: Study, upstream: Sequence[str]) -> list[dg.AssetsDefinition]:
    @table_asset(
        RECOMMENDATION,
        key_prefix="screening",
        group_name=get_results_group(SCREENING),
        partitions_def=build_partitions(study, SCREENING),
        ins={
            "predictions": select_keys(upstream, SCREENING.base_predictions),
            "comparisons": "screening/comparisons",
            "hap": "screening/hap",
            "leaderboard": "screening/leaderboard",
            "models": select_keys(upstream, "screening/*/models"),
            "importance": select_keys(upstream, "screening/*/importance"),
        },
        settings={
            "specs": select_model_specs(study.screening),
            "protocol": study.screening.protocol,
            "acceptable_ece": study.screening.acceptable_ece,
            "settings": study.evaluation,
        },
        summarize=lambda frame: frame.select("sensitivity", "specificity", "auc", "log_loss").row(
            0, named=True
        ),
        estimated_seconds=0.3,
    )
    def recommendation(
        context: PartitionContext,
        predictions: pl.LazyFrame,
        comparisons: pl.DataFrame,
        hap: pl.DataFrame,
        leaderboard: pl.DataFrame,
        models: pl.DataFrame,
        importance: pl.DataFrame,
        specs: Mapping[str, ScreeningModelSpec],
        protocol: ProtocolName,
        acceptable_ece: float,
        settings: EvaluationSettings,
    ) -> pl.DataFrame:
        require_rows(leaderboard.filter(~pl.col("control")), "No model but the controls was scored.")
        if protocol == "paper":
            selected = rules.recommend_by_hap(hap, predictions, specs, acceptable_ece, settings)
        else:
            selected = rules.recommend_by_log_loss(predictions, comparisons, leaderboard, specs, settings)
        return rules.add_test_metrics(selected, leaderboard, hap, models, importance)

    return [recommendation]
