"""Fairness verdicts for every model of every benchmark, from its test predictions."""

from collections.abc import Iterator, Sequence

import dagster as dg
import polars as pl

from asd_pd_assets.defs.context import PartitionContext, require_rows
from asd_pd_assets.defs.decorators import table_asset
from asd_pd_assets.defs.keys import get_results_group, select_keys
from asd_pd_assets.defs.partitions import build_partitions
from asd_pd_assets.evaluation.fairness_tables import audit_models
from asd_pd_assets.evaluation.reliability import mark_unreliable
from asd_pd_assets.lake.schema import MODEL_KEYS
from asd_pd_assets.lake.tables.fairness import FAIRNESS_OVERALL, FAIRNESS_POWER, FAIRNESS_VERDICTS
from asd_pd_assets.study.benchmarks import BENCHMARKS
from asd_pd_assets.study.sections.fairness import FairnessPlan
from asd_pd_assets.study.study import Study


def build_fairness_assets(study: Study, upstream: Sequence[str]) -> Iterator[dg.AssetsDefinition]:
    for benchmark in BENCHMARKS.values():

        @table_asset(
            FAIRNESS_VERDICTS,
            FAIRNESS_POWER,
            FAIRNESS_OVERALL,
            key_prefix=benchmark.name,
            group_name=get_results_group(benchmark),
            partitions_def=build_partitions(study, benchmark),
            ins={
                "predictions": select_keys(upstream, benchmark.all_predictions),
                "subject_groups": f"{benchmark.name}/subject_groups",
                "plan_status": "fairness_plan",
                **({"audits": select_keys(upstream, benchmark.audits)} if benchmark.audits else {}),
            },
            settings={"plan": study.fairness},
            summarize=_count_verdicts,
            estimated_seconds=1,
        )
        def fairness_verdicts(
            context: PartitionContext,
            predictions: pl.LazyFrame,
            subject_groups: pl.DataFrame,
            plan_status: pl.DataFrame,
            plan: FairnessPlan,
            audits: pl.DataFrame | None = None,
        ) -> tuple[pl.DataFrame, ...]:
            first_test_row = predictions.lazy().filter(split="test").head(1).collect()
            require_rows(first_test_row, "No model has test predictions here.")
            provenance = {name: pl.lit(plan_status[name].item()) for name in ("plan_hash", "amended")}
            tables = audit_models(predictions, subject_groups, plan, [key.name for key in MODEL_KEYS])
            return tuple(mark_unreliable(table.with_columns(**provenance), audits) for table in tables)

        yield fairness_verdicts


def _count_verdicts(verdicts: pl.DataFrame) -> dict[str, float]:
    names = ("equivalent", "not_equivalent", "inconclusive", "not_estimable")
    return {f"primary_{name}": verdicts.filter("primary", verdict=name).height for name in names}
