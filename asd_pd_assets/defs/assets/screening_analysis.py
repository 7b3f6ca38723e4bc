"""The assets that combine all screening models: importance, HAP, transfer and the recommendation."""

from collections.abc import Mapping, Sequence

import dagster as dg
import polars as pl

from asd_pd_assets.defs.assets.screening_models import DATA_INPUTS, build_training_configs, read_stored_models
from asd_pd_assets.defs.context import NoData, PartitionContext, require_rows
from asd_pd_assets.defs.decorators import table_asset
from asd_pd_assets.defs.keys import select_keys
from asd_pd_assets.defs.partitions import build_partitions
from asd_pd_assets.evaluation.nested import is_nested
from asd_pd_assets.evaluation.scores import select_split
from asd_pd_assets.lake.tables.core import TRANSFER_PREDICTIONS
from asd_pd_assets.lake.tables.screening_models import (
    HAP,
    HAP_SENSITIVITY,
    IMPORTANCE_CONSENSUS,
)
from asd_pd_assets.screening.analysis.hap import build_hap_table, build_sensitivity_table
from asd_pd_assets.screening.analysis.importance import compute_consensus
from asd_pd_assets.screening.training.config import TrainingConfig
from asd_pd_assets.screening.training.transfer import predict_transfer
from asd_pd_assets.study.benchmarks import SCREENING
from asd_pd_assets.study.sections.screening import ProtocolName
from asd_pd_assets.study.sections.screening_training import HapWeights
from asd_pd_assets.study.study import Study

_GROUP = "screening_results"


def build_analysis_assets(study: Study, upstream: Sequence[str]) -> list[dg.AssetsDefinition]:
    cohorts, configs = build_partitions(study, SCREENING), build_training_configs(study)
    controls = [name for name, config in configs.items() if config.spec.is_control]

    @table_asset(
        IMPORTANCE_CONSENSUS,
        key_prefix="screening",
        group_name=_GROUP,
        partitions_def=cohorts,
        ins={"importance": select_keys(upstream, "screening/*/importance")},
        settings={"controls": controls},
        summarize=lambda consensus: {"top feature's share": consensus["importance"][0]},
    )
    def importance_consensus(
        context: PartitionContext, importance: pl.DataFrame, controls: Sequence[str]
    ) -> pl.DataFrame:
        return compute_consensus(importance, controls)

    @table_asset(
        HAP,
        HAP_SENSITIVITY,
        key_prefix="screening",
        group_name=_GROUP,
        partitions_def=cohorts,
        ins={"predictions": select_keys(upstream, SCREENING.base_predictions)},
        settings={
            "weights": study.screening.hap,
            "protocol": study.screening.protocol,
            "controls": controls,
            "seed": study.screening.seed,
            "confidence": study.evaluation.confidence,
        },
        summarize=lambda hap: {
            "lowest HAP": hap["hap"].to_numpy().min(),
            "tied": hap["tied_with_lowest"].sum(),
        },
    )
    def hap(
        context: PartitionContext,
        predictions: pl.LazyFrame,
        weights: HapWeights,
        protocol: ProtocolName,
        controls: Sequence[str],
        seed: int,
        confidence: float,
    ) -> tuple[pl.DataFrame, ...]:
        out_of_fold = select_split(predictions, "test")
        if not is_nested(out_of_fold):
            out_of_fold = select_split(predictions, "validation")
        require_rows(out_of_fold, "No model was scored on this cohort.")
        return (
            build_hap_table(out_of_fold, weights, protocol, controls, seed, confidence),
            build_sensitivity_table(out_of_fold, weights, protocol),
        )

    @table_asset(
        TRANSFER_PREDICTIONS,
        key_prefix="screening",
        group_name=_GROUP,
        ins={
            **DATA_INPUTS,
            "models": select_keys(upstream, "screening/*/models"),
            "predictions": select_keys(upstream, SCREENING.base_predictions),
        },
        settings={"configs": configs},
        estimated_seconds=3,
    )
    def transfer_predictions(
        context: PartitionContext,
        records: pl.DataFrame,
        folds: pl.DataFrame,
        models: pl.DataFrame,
        predictions: pl.LazyFrame,
        configs: Mapping[str, TrainingConfig],
    ) -> pl.DataFrame:
        trained = models.filter(status="ok")
        if trained["cohort"].n_unique() < 2:
            raise NoData("Transfer needs models of two cohorts.")
        return predict_transfer(
            configs, read_stored_models(context, trained), records, folds, predictions, context.run_tasks
        )

    return [importance_consensus, hap, transfer_predictions]
