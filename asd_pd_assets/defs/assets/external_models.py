"""Each screening model's predictions for external sources, and for sites that it is fitted without."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import dagster as dg
import polars as pl

from asd_pd_assets.defs.assets.external_data import RECORDS_KEY
from asd_pd_assets.defs.assets.screening_models import build_training_configs, read_stored_models
from asd_pd_assets.defs.context import PartitionContext, require_rows
from asd_pd_assets.defs.decorators import table_asset
from asd_pd_assets.defs.partitions import build_partitions
from asd_pd_assets.incremental.computation import ModelRequirements
from asd_pd_assets.lake.tables.external import EXTERNAL_PREDICTIONS
from asd_pd_assets.lake.tables.sites import SITE_CV_PREDICTIONS, SITE_MODELS
from asd_pd_assets.screening.data.sites import MAX_SITE_GROUPS, select_site
from asd_pd_assets.screening.training import sites as training
from asd_pd_assets.screening.training.config import TrainingConfig
from asd_pd_assets.screening.training.costs import REFIT_COUNT, estimate_fit_cost
from asd_pd_assets.screening.training.evaluated import RECORD_COLUMNS
from asd_pd_assets.screening.training.model_selection import compute_model_version, require_model
from asd_pd_assets.screening.training.thresholds import DecisionConfig
from asd_pd_assets.study.benchmarks import SCREENING
from asd_pd_assets.study.sites import assign_partition_keys
from asd_pd_assets.study.study import Study

# It is not `site`, because that column holds the site's name and not its partition key.
SITE_DIMENSION = "site_key"
NO_SITE_RECORDS = "The cohort has no records to test at this site."


def get_site_names(study: Study) -> dict[str, dict[str, str]]:
    """Return the names of the `external` sources and of the left-out `sites`, by partition key."""
    return {
        "external": assign_partition_keys(source.name for source in study.screening.external_sources),
        "sites": assign_partition_keys(study.screening.sites),
    }


def build_site_partitions(study: Study, names: Mapping[str, str]) -> dg.MultiPartitionsDefinition:
    sites = dg.StaticPartitionsDefinition(list(names))
    return dg.MultiPartitionsDefinition(
        {SCREENING.dimension: build_partitions(study, SCREENING), SITE_DIMENSION: sites}
    )


def build_model_assets(study: Study, upstream: Sequence[str]) -> Iterator[dg.AssetsDefinition]:
    names = get_site_names(study)
    for config in build_training_configs(study).values() if any(names.values()) else ():
        if names["external"]:
            yield _build_source_asset(study, config, names["external"])
        if names["sites"]:
            yield from _build_site_assets(study, config, names["sites"])


def _get_model_options(config: TrainingConfig, kind: str) -> dict[str, Any]:
    spec = config.spec
    return {
        "key_prefix": f"screening/{spec.name}/{kind}",
        "group_name": "screening_controls" if spec.is_control else f"screening_{spec.name}",
        "get_external_state": partial(compute_model_version, spec),
        "model": ModelRequirements(spec.name, spec.is_control, require=partial(require_model, spec)),
    }


def _build_source_asset(
    study: Study, config: TrainingConfig, names: Mapping[str, str]
) -> dg.AssetsDefinition:
    @table_asset(
        EXTERNAL_PREDICTIONS,
        **_get_model_options(config, "external"),
        partitions_def=build_site_partitions(study, names),
        ins={
            "records": "screening/external/external_records",
            "models": f"screening/{config.spec.name}/models",
        },
        settings={"config": config, "names": names},
        estimated_seconds=estimate_fit_cost(config, 0),
    )
    def source_predictions(
        context: PartitionContext,
        records: pl.DataFrame,
        models: pl.DataFrame,
        config: TrainingConfig,
        names: Mapping[str, str],
    ) -> pl.DataFrame:
        name = names[context.partition[SITE_DIMENSION]]
        test = require_rows(records.filter(cohort=context.partition["cohort"], source=name), NO_SITE_RECORDS)
        stored = read_stored_models(context, models.filter(status="ok"))
        if not stored:
            reason = "The cohort has too few development records to fit a model."
            return test.select(*RECORD_COLUMNS, site=pl.lit(name), reason=pl.lit(reason))
        archives = [(model.variant, model.archive) for model in stored]
        predictions = training.predict_records(config, archives, test, context.run_tasks)
        return predictions.with_columns(site=pl.lit(name))

    return source_predictions


def _build_site_assets(
    study: Study, config: TrainingConfig, names: Mapping[str, str]
) -> list[dg.AssetsDefinition]:
    inputs = {"records": RECORDS_KEY, "site_groups": "screening/sites/site_groups"}
    fit_count = min(len(names), MAX_SITE_GROUPS) * study.screening.folds * len(config.candidates)

    @table_asset(
        SITE_MODELS,
        SITE_CV_PREDICTIONS,
        **_get_model_options(config, "sites"),
        partitions_def=build_partitions(study, SCREENING),
        ins=inputs | {"site_folds": "screening/sites/site_folds"},
        settings={"config": config, "decision": DecisionConfig.from_study(study)},
        estimated_seconds=estimate_fit_cost(config, fit_count),
    )
    def site_models(
        context: PartitionContext,
        records: pl.DataFrame,
        site_groups: pl.DataFrame,
        site_folds: pl.DataFrame,
        config: TrainingConfig,
        decision: DecisionConfig,
    ) -> tuple[pl.DataFrame, ...]:
        require_rows(site_folds, "No site can be left out of this cohort.")
        return training.tune_without_sites(
            config, decision, records, site_groups, site_folds, context.run_tasks
        )

    @table_asset(
        EXTERNAL_PREDICTIONS,
        **_get_model_options(config, "sites"),
        partitions_def=build_site_partitions(study, names),
        ins=inputs
        | {
            "rejects": "screening/sites/external_rejects",
            "site_models": f"screening/{config.spec.name}/sites/site_models",
        },
        settings={"config": config, "names": names},
        estimated_seconds=estimate_fit_cost(config, REFIT_COUNT),
    )
    def site_predictions(
        context: PartitionContext,
        records: pl.DataFrame,
        site_groups: pl.DataFrame,
        rejects: pl.DataFrame,
        site_models: pl.DataFrame,
        config: TrainingConfig,
        names: Mapping[str, str],
    ) -> pl.DataFrame:
        plan = select_site(site_groups, names[context.partition[SITE_DIMENSION]])
        site, reason = require_rows(plan, NO_SITE_RECORDS).select("site", "reason").row(0)
        train, test = records.filter(pl.col("site") != site), records.filter(site=site)
        if reason:
            return test.select(*RECORD_COLUMNS, "site", reason=pl.lit(reason))
        test = test.join(rejects.select("item"), "item", "anti", maintain_order="left")
        predictions = training.predict_left_out_site(
            config, site_models.filter(site=site), train, test, context.run_tasks
        )
        return predictions.with_columns(site=pl.lit(site))

    return [site_models, site_predictions]
