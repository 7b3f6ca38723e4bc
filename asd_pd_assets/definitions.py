"""The Dagster entry point, for the lake that ASD_PD_LAKE names (default: ./data_lake)."""

import os
from functools import partial
from pathlib import Path

import dagster as dg

from asd_pd_assets.compute.memo import use_memo_file
from asd_pd_assets.defs.asset_graph import StudyAssets
from asd_pd_assets.defs.automation import build_rebenchmark_schedule, build_sources_sensor, refresh_all
from asd_pd_assets.defs.descriptions import describe_asset
from asd_pd_assets.defs.resources import build_resources
from asd_pd_assets.defs.source_assets import build_source_specs
from asd_pd_assets.lake.layout import DEFAULT_LAKE, LAKE_VARIABLE
from asd_pd_assets.lake.store import Lake
from asd_pd_assets.study.file import load_study


def build_definitions(lake: Path) -> dg.Definitions:
    """Return the definitions of the study in the directory `lake`."""
    layout = Lake(lake)
    with use_memo_file(layout.memo_file, update=False):
        study = load_study(layout.root)
        assets = StudyAssets(study)
    active = [definition for name, definition in assets.definitions.items() if assets.graph.is_active(name)]
    described = dg.map_asset_specs(partial(describe_asset, graph=assets.graph, lake=layout), active)
    return dg.Definitions(
        assets=[*build_source_specs(study), *described],
        jobs=[refresh_all],
        schedules=[build_rebenchmark_schedule(study.schedule)],
        sensors=[build_sources_sensor(layout, is_running=study.schedule.watch)],
        resources=build_resources(layout.root),
        executor=dg.in_process_executor,
    )


@dg.definitions
def defs() -> dg.Definitions:
    return build_definitions(Path(os.environ.get(LAKE_VARIABLE) or DEFAULT_LAKE))
