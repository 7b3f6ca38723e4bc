"""The `refresh_all` job, the schedule that runs it, and the sensor that watches the sources."""

import dagster as dg

from asd_pd_assets.compute.hashing import hash_value
from asd_pd_assets.compute.memo import use_memo_file
from asd_pd_assets.defs.asset_graph import StudyAssets
from asd_pd_assets.defs.instance import sync_imports
from asd_pd_assets.defs.launchpad import to_launchpad_message
from asd_pd_assets.defs.progress import ProgressReporter
from asd_pd_assets.defs.refresh import refresh_assets
from asd_pd_assets.errors import InputError, RunError
from asd_pd_assets.incremental.graph import ROOT_KEY
from asd_pd_assets.lake.layout import LakeLayout
from asd_pd_assets.sources.inbox import register_inbox_files, unregister_deleted_files
from asd_pd_assets.study.file import load_study
from asd_pd_assets.study.sections.operation import ScheduleSettings
from asd_pd_assets.study.study import Study

SENSOR_INTERVAL_SECONDS = 15


@dg.op(required_resource_keys={"lake"})
def refresh_outdated_assets(context: dg.OpExecutionContext) -> None:
    """Materialize every stale partition, with one run per stage."""
    try:
        result = refresh_assets(
            context.resources.lake,
            None,
            instance=context.instance,
            progress=ProgressReporter(on_log=context.log.info),
        )
    except RunError as error:
        raise dg.Failure(to_launchpad_message(str(error))) from None
    for warning in result.warnings:
        context.log.warning(warning)
    context.log.info(f"Recomputed {sum(map(len, result.computed.values()))} partitions.")
    if result.failures:
        raise dg.Failure("\n".join(result.failures))


@dg.job(executor_def=dg.in_process_executor)
def refresh_all() -> None:
    """Update every stale asset, as `asd-pd run` does. It is faster than a backfill."""
    refresh_outdated_assets()


def build_rebenchmark_schedule(settings: ScheduleSettings) -> dg.ScheduleDefinition:
    return dg.ScheduleDefinition(
        name="rebenchmark",
        description="Runs `refresh_all`. Its cron expression and time zone are in study.toml.",
        job=refresh_all,
        cron_schedule=settings.cron,
        execution_timezone=settings.timezone,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )


def build_sources_sensor(lake: LakeLayout, *, is_running: bool) -> dg.SensorDefinition:
    @dg.sensor(
        job=refresh_all,
        minimum_interval_seconds=SENSOR_INTERVAL_SECONDS,
        default_status=dg.DefaultSensorStatus.RUNNING if is_running else dg.DefaultSensorStatus.STOPPED,
    )
    def watch_sources(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Runs `refresh_all` when a source changes, or a file is added to or deleted from the inbox."""
        try:
            with use_memo_file(lake.memo_file, update=False):
                removed = unregister_deleted_files(lake)
                added, rejected = register_inbox_files(lake)
                study = load_study(lake.root)
                cursor = "simulated" if study.simulated else _hash_sources(study)
            sync_imports(context.instance, lake, [source.name for source in study.imports])
        except InputError as error:
            return dg.SkipReason(str(error))
        for summary in added:
            context.log.info(summary)
        previous_cursor = context.cursor
        context.update_cursor(cursor)
        changes = {"asd_pd/added": added, "asd_pd/removed": removed}
        if tags := {tag: " ".join(values) for tag, values in changes.items() if values}:
            return dg.RunRequest(tags={"asd_pd/cause": "inbox", **tags})
        # The first tick only sets the cursor, so that opening the UI starts no training.
        if previous_cursor not in (None, cursor):
            return dg.RunRequest(tags={"asd_pd/cause": "sources"})
        return dg.SkipReason(" ".join(rejected) or "No source has changed.")

    return watch_sources


def _hash_sources(study: Study) -> str:
    """Hash the sources' settings and files, and the external state of the assets that read them."""
    graph = StudyAssets(study).graph
    readers = [graph.nodes[name] for name in graph.list_children(ROOT_KEY)]
    getters = [node.computation.get_external_state for node in readers if node.benchmark]
    return hash_value([study.sources, [get_state() for get_state in getters if get_state]])
