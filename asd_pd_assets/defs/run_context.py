"""The `lake` resource, and the body that every asset's step runs with it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dagster as dg
import polars as pl

from asd_pd_assets.compute.executor import Executor
from asd_pd_assets.compute.hashing import hash_value
from asd_pd_assets.defs.checks import iter_check_events
from asd_pd_assets.defs.io_manager import PartitionLoaders
from asd_pd_assets.defs.keys import to_asset_key, to_identifier
from asd_pd_assets.defs.metadata import build_partition_metadata
from asd_pd_assets.defs.partition_computation import PartitionResult, TableResult, compute_partition
from asd_pd_assets.errors import InputError, RunError
from asd_pd_assets.incremental.staleness import StalenessResolver
from asd_pd_assets.lake.manifest import AssetPartitionKey
from asd_pd_assets.lake.store import SerializedPartition

MAX_CONCURRENT_PARTITIONS = 32
MAX_CONCURRENT_INPUT_ROWS = 200_000  # Each running partition holds several copies of its input.
_NO_SOURCE_METADATA = {"dagster/partition_row_count": 0, "reason": "The study has no source for this."}


@dataclass(frozen=True)
class RunContext:
    """What the steps of a run share while the lake is locked.

    Attributes:
        definitions: The study's asset definitions, by node name.
        resolver: The staleness resolver, with the graph and the lake.
        executor: The open task executor.
        render_figures: Whether figures are embedded in materializations, for a UI other than `asd-pd ui`.
        prepare_step: Called with a step's context and node name before the step computes anything.
    """

    definitions: Mapping[str, dg.AssetsDefinition]
    resolver: StalenessResolver
    executor: Executor
    render_figures: bool = False
    prepare_step: Callable[[dg.AssetExecutionContext, str], None] | None = None

    def materialize_asset(
        self, context: dg.AssetExecutionContext, name: str, inputs: Mapping[str, PartitionLoaders]
    ) -> Iterator[Any]:
        """Recompute the stale partitions among those of the step, and yield its outputs and check results."""
        try:
            if self.prepare_step:
                self.prepare_step(context, name)
            yield from self._iter_step_events(context, name, inputs)
        except (InputError, RunError, OSError) as error:
            raise dg.Failure(str(error), allow_retries=False) from None

    def _iter_step_events(
        self, context: dg.AssetExecutionContext, name: str, inputs: Mapping[str, PartitionLoaders]
    ) -> Iterator[Any]:
        node = self.resolver.graph.nodes[name]
        requested = list(map(str, context.partition_keys)) if node.dimensions else [""]
        active = [key for key in requested if self.resolver.graph.is_active(name) and key in node.partitions]
        computed = self._compute_stale_partitions(name, active, inputs)
        results = {key: computed.get(key) or self._read_partition(name, key) for key in active}
        problems = {
            check: {key: check.find_problems(result[0].frame) for key, result in results.items()}
            for check in node.computation.checks
        }
        blocked = {key for check in problems if check.blocking for key in active if problems[check][key]}
        for index, (key, table) in enumerate(zip(node.keys, node.computation.tables, strict=True)):
            outputs, versions = {}, []
            for partition in requested:
                metadata: dict[str, Any] = _NO_SOURCE_METADATA
                if partition in results:
                    frame, manifest, content = results[partition][index]
                    metadata = build_partition_metadata(
                        node, table, frame, manifest, render_figures=self.render_figures
                    ) | {"recomputed": partition in computed}
                    versions.append(manifest.content_hash)
                    if content is not None:
                        needs_retry = manifest.needs_retry or partition in blocked
                        outputs[partition] = SerializedPartition(
                            content, replace(manifest, needs_retry=needs_retry)
                        )
                context.add_asset_metadata(metadata, to_asset_key(key), partition or None)
            # A range has one output. `LakeInstance` replaces this version with each partition's own.
            version = versions[0] if len(versions) == 1 else hash_value(versions)
            yield dg.Output(outputs, output_name=table.name, data_version=dg.DataVersion(version))
        self.resolver.invalidate_cache(name)
        for check, problems_by_partition in problems.items():
            yield from iter_check_events(name, check, problems_by_partition)

    def _compute_stale_partitions(
        self, name: str, partitions: list[str], inputs: Mapping[str, PartitionLoaders]
    ) -> dict[str, PartitionResult]:
        def load_input(key: AssetPartitionKey) -> pl.DataFrame:
            return inputs[to_identifier(key.asset)][key.partition]()

        compute = partial(
            compute_partition, load_input=load_input, resolver=self.resolver, executor=self.executor
        )
        stale = {key: status for key in partitions if (status := self.resolver.check_partition(name, key))}
        # Partitions run concurrently, so that their tasks together occupy every core.
        threads = ThreadPoolExecutor(self._get_concurrency_limit(name, stale))
        try:
            futures = {key: threads.submit(compute, name, key, status) for key, status in stale.items()}
            return {key: future.result() for key, future in futures.items()}
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    def _get_concurrency_limit(self, name: str, partitions: Iterable[str]) -> int:
        """Return how many of `partitions` may run together: fewer if inputs are large, but one per worker."""
        manifests = [
            self.resolver.get_manifest(key)
            for partition in partitions
            for keys in self.resolver.graph.get_upstream_partitions(name, partition).values()
            for key in keys
        ]
        row_count = max([1, *(manifest.row_count for manifest in manifests if manifest)])
        limit = max(MAX_CONCURRENT_INPUT_ROWS // row_count, self.executor.slot_count)
        return min(limit, MAX_CONCURRENT_PARTITIONS)

    def _read_partition(self, name: str, partition: str) -> PartitionResult:
        results = []
        for asset in self.resolver.graph.nodes[name].keys:
            key = AssetPartitionKey(asset, partition)
            manifest = self.resolver.get_manifest(key)
            assert manifest is not None, "a partition without a valid manifest is stale"
            results.append(TableResult(self.resolver.lake.read_partition(key), manifest))
        return results
