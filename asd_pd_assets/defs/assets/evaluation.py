"""The evaluation of each benchmark. The same functions read screening, speech and imported predictions."""

from collections.abc import Iterator, Sequence
from functools import partial

import dagster as dg
import polars as pl

from asd_pd_assets.compute.cost import Cost
from asd_pd_assets.defs.context import PartitionContext
from asd_pd_assets.defs.decorators import table_asset
from asd_pd_assets.defs.keys import KeySelection, get_results_group, select_keys
from asd_pd_assets.defs.partitions import build_partitions
from asd_pd_assets.evaluation import curves
from asd_pd_assets.evaluation.comparisons import compute_comparisons
from asd_pd_assets.evaluation.imports import rank_imports
from asd_pd_assets.evaluation.leaderboard import build_leaderboard
from asd_pd_assets.evaluation.performance import compute_metrics
from asd_pd_assets.evaluation.recalibration import compute_recalibration
from asd_pd_assets.evaluation.scores import filter_by_keys
from asd_pd_assets.evaluation.speech_summary import compute_speech_contrasts, compute_speech_summary
from asd_pd_assets.evaluation.transfer import compute_transfer
from asd_pd_assets.incremental.computation import TableCheck
from asd_pd_assets.lake.tables import evaluation as tables
from asd_pd_assets.study.benchmarks import BENCHMARKS, Benchmark
from asd_pd_assets.study.sections.evaluation import EvaluationSettings
from asd_pd_assets.study.study import Study

_MODEL_COST = Cost(0.3, 5e-5)  # Of the metrics and curves of one family's variants.


def build_evaluation_assets(study: Study, upstream: Sequence[str]) -> Iterator[dg.AssetsDefinition]:
    for benchmark in BENCHMARKS.values():
        yield from _build_assets_for_benchmark(study, upstream, benchmark)


def _build_assets_for_benchmark(
    study: Study, upstream: Sequence[str], benchmark: Benchmark
) -> Iterator[dg.AssetsDefinition]:
    prefix = benchmark.name
    all_predictions = select_keys(upstream, benchmark.all_predictions)
    model_count, source_count = len(all_predictions.keys), len(study.screening.cohorts)
    leaderboard_inputs: dict[str, str | KeySelection] = {
        "predictions": all_predictions,
        "metrics": f"{prefix}/metrics",
        "models": select_keys(upstream, f"{prefix}/**/models"),
    }
    extra_inputs = [
        *benchmark.leaderboard_inputs,
        *([("audits", benchmark.audits)] if benchmark.audits else []),
    ]
    benchmark_asset = partial(
        table_asset,
        key_prefix=prefix,
        group_name=get_results_group(benchmark),
        partitions_def=build_partitions(study, benchmark),
        settings={"settings": study.evaluation},
    )

    @benchmark_asset(
        tables.METRICS,
        tables.CALIBRATION_BINS,
        tables.CALIBRATION_CURVES,
        tables.ROC_CURVES,
        tables.DECISION_CURVES,
        tables.RECALIBRATION,
        ins={"predictions": all_predictions},
        estimated_seconds=_MODEL_COST * model_count,
    )
    def metrics_and_curves(
        context: PartitionContext, predictions: pl.LazyFrame, settings: EvaluationSettings
    ) -> tuple[pl.DataFrame, ...]:
        return (
            compute_metrics(predictions, settings),
            curves.compute_calibration_bins(predictions),
            curves.compute_calibration_curves(predictions, settings),
            curves.compute_roc_curves(predictions),
            curves.compute_decision_curves(predictions, settings),
            compute_recalibration(predictions, settings),
        )

    yield metrics_and_curves

    if benchmark.is_external:
        # It has no partitions, because an import's rank depends on the other imports.
        @benchmark_asset(
            tables.LEADERBOARD,
            tables.COMPARISONS,
            partitions_def=None,
            ins=leaderboard_inputs | {"groups": f"{prefix}/subject_groups"},
            summarize=_summarize_leaderboard,
        )
        def shared_leaderboards(
            context: PartitionContext,
            predictions: pl.DataFrame,
            groups: pl.DataFrame,
            metrics: pl.DataFrame,
            models: pl.DataFrame,
            settings: EvaluationSettings,
        ) -> tuple[pl.DataFrame, ...]:
            return rank_imports(predictions, groups, metrics, models, settings)

        yield shared_leaderboards
    else:

        @benchmark_asset(
            tables.LEADERBOARD,
            tables.COMPARISONS,
            ins=leaderboard_inputs | {name: select_keys(upstream, pattern) for name, pattern in extra_inputs},
            checks=[_BEATS_CONTROLS],
            summarize=_summarize_leaderboard,
            estimated_seconds=_MODEL_COST * (model_count / 3),
        )
        def leaderboard(
            context: PartitionContext,
            predictions: pl.LazyFrame,
            metrics: pl.DataFrame,
            models: pl.DataFrame,
            settings: EvaluationSettings,
            **extra_inputs: pl.DataFrame,
        ) -> tuple[pl.DataFrame, ...]:
            comparisons = compute_comparisons(predictions.filter(split="test").collect(), models, settings)
            return build_leaderboard(metrics, comparisons, models, settings, **extra_inputs), comparisons

        @benchmark_asset(
            tables.TRANSFER,
            ins={"predictions": select_keys(upstream, f"{prefix}/**/transfer_predictions", required=False)},
            estimated_seconds=_MODEL_COST * (model_count * source_count / 12),
        )
        def transfer(
            context: PartitionContext, predictions: pl.LazyFrame, settings: EvaluationSettings
        ) -> pl.DataFrame:
            # The input may be one partition for all cohorts.
            return compute_transfer(filter_by_keys(predictions, context.partition).collect(), settings)

        yield from (leaderboard, transfer)

    if benchmark.has_speech_summary:

        @benchmark_asset(
            tables.SPEECH_SUMMARY,
            tables.SPEECH_CONTRASTS,
            ins={"predictions": all_predictions, "groups": f"{prefix}/subject_groups"},
            estimated_seconds=3,
        )
        def speech_summary(
            context: PartitionContext,
            predictions: pl.DataFrame,
            groups: pl.DataFrame,
            settings: EvaluationSettings,
        ) -> tuple[pl.DataFrame, ...]:
            return (
                compute_speech_summary(predictions, groups, settings),
                compute_speech_contrasts(predictions, groups, settings),
            )

        yield speech_summary


def _summarize_leaderboard(leaderboard: pl.DataFrame) -> dict[str, float | None]:
    best = leaderboard.filter(~pl.col("control")).select(
        best_f1=pl.col("f1").max(),
        best_auc=pl.col("auc").max(),
        lowest_log_loss=pl.col("log_loss").min(),
        lowest_ece=pl.col("ece").min(),
    )
    return best.row(0, named=True)


def _check_against_controls(leaderboard: pl.DataFrame) -> list[str]:
    beats_controls = leaderboard["beats_controls"].drop_nulls()
    if beats_controls.is_empty() or beats_controls.any():
        return []
    return ["No model is measurably better than every control."]


_BEATS_CONTROLS = TableCheck(
    "beats_controls", "Some model is measurably better than every control.", _check_against_controls
)
