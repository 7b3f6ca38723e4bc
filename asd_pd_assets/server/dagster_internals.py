"""The server's uses of Dagster's private API.

`dagster dev` takes no middleware, so it cannot require a token. These functions assemble its parts in one
process, with a single code server that both the webserver and the daemon use.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import dagster as dg
from dagster._core.definitions.data_version import (
    NULL_DATA_VERSION,
    CachingStaleStatusResolver,
    StaleCause,
    StaleCauseCategory,
    StaleStatus,
)
from dagster._core.errors import DagsterUserCodeUnreachableError
from dagster._core.remote_representation.code_location import GrpcServerCodeLocation
from dagster._core.workspace.context import WorkspaceProcessContext, WorkspaceRequestContext
from dagster._core.workspace.load_target import ModuleTarget
from dagster._daemon import controller
from dagster._daemon.run_coordinator.queued_run_coordinator_daemon import QueuedRunCoordinatorDaemon
from dagster._utils.log import configure_loggers
from dagster_webserver.webserver import DagsterWebserver
from starlette.applications import Starlette
from starlette.requests import HTTPConnection

from asd_pd_assets.server.sync_status import PlanCache

DEFINITIONS_MODULE = "asd_pd_assets.definitions"
# Each stage of a backfill waits for both loops. Dagster's intervals are 30 s and 5 s.
BACKFILL_INTERVAL_SECONDS = 3
DEQUEUE_INTERVAL_SECONDS = 1


class _PlanStatusResolver(CachingStaleStatusResolver):
    """Answers one request's queries for "Unsynced" from the run plan."""

    def __init__(self, request_context: WorkspaceRequestContext, plan: PlanCache) -> None:
        super().__init__(request_context.instance, lambda: request_context.asset_graph, request_context)
        self._entries, self._plan = request_context.get_code_location_entries(), plan
        self._is_plan_current = False

    def get_status(self, key: dg.AssetKey, partition_key: str | None = None) -> StaleStatus:
        is_one_partition = partition_key or not self.asset_graph.get(key).is_partitioned
        if is_one_partition and self.get_current_data_version(key, partition_key) == NULL_DATA_VERSION:
            return StaleStatus.MISSING
        is_stale = self.get_stale_root_causes(key, partition_key)
        return StaleStatus.STALE if is_stale else StaleStatus.FRESH

    def get_stale_root_causes(self, key: dg.AssetKey, partition_key: str | None = None) -> list[StaleCause]:
        if not self._is_plan_current:
            self._plan.update(self._entries[DEFINITIONS_MODULE].update_timestamp)
            self._is_plan_current = True
        reasons = self._plan.list_reasons(key.to_user_string(), partition_key)
        return [StaleCause(key, StaleCauseCategory.DATA, text) for text in reasons]


class _Webserver(DagsterWebserver[WorkspaceProcessContext, WorkspaceRequestContext]):
    """Replaces the resolver of stale statuses, which has no setting."""

    def __init__(self, process_context: WorkspaceProcessContext, plan: PlanCache) -> None:
        super().__init__(process_context)
        self._plan = plan

    def _make_request_context(self, conn: HTTPConnection) -> WorkspaceRequestContext:
        request_context = super()._make_request_context(conn)
        request_context.stale_status_loader = _PlanStatusResolver(request_context, self._plan)
        return request_context


class Workspace:
    """The loaded definitions. Their code server listens on a Unix socket in `tempfile.gettempdir()`."""

    def __init__(self, instance: dg.DagsterInstance) -> None:
        os.environ["DAGSTER_IS_DEV_CLI"] = "1"  # Omits Dagster's own frames from a load error.
        configure_loggers(log_level="ERROR")
        # The working directory is on the import path, for the user's own models.
        target = ModuleTarget(DEFINITIONS_MODULE, None, str(Path.cwd()), DEFINITIONS_MODULE)
        self._context = WorkspaceProcessContext(
            instance, target, version=dg.__version__, code_server_log_level="ERROR"
        )

    def close(self) -> None:
        self._context.__exit__(None, None, None)

    def create_app(self, plan: PlanCache) -> Starlette:
        return _Webserver(self._context, plan).create_asgi_app()

    @contextmanager
    def start_daemon(self) -> Iterator[controller.DagsterDaemonController]:
        """Run the schedule, sensor, backfill and run queue loops in threads."""
        with ExitStack() as stack:
            daemons = controller.create_daemons_from_instance(self._context.instance)
            controller.DEFAULT_DAEMON_INTERVAL_SECONDS = BACKFILL_INTERVAL_SECONDS  # It has no setting.
            for daemon in daemons:
                stack.enter_context(daemon)
                if isinstance(daemon, QueuedRunCoordinatorDaemon):
                    daemon.interval_seconds = DEQUEUE_INTERVAL_SECONDS
            yield stack.enter_context(controller.DagsterDaemonController(self._context, daemons))

    def has_lost_code_server(self) -> bool:
        """Return whether the definitions were loaded by a process that no longer answers."""
        entry = self._context.get_current_workspace().code_location_entries[DEFINITIONS_MODULE]
        try:
            if isinstance(entry.code_location, GrpcServerCodeLocation):
                entry.code_location.client.ping("")
        except DagsterUserCodeUnreachableError:
            return True
        return False

    def reload(self) -> None:
        self._context.reload_workspace()
