"""Calling an asset's function for one partition, and validating what it returns."""

import inspect
import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import polars as pl

from asd_pd_assets.compute.executor import Executor
from asd_pd_assets.compute.task import CachedTaskResult, Task
from asd_pd_assets.defs.context import NoData
from asd_pd_assets.errors import InputError, RunError, SkippedError, UnavailableError
from asd_pd_assets.files import replace_file
from asd_pd_assets.incremental.computation import Computation, get_table_name
from asd_pd_assets.incremental.staleness import StalenessResolver, StalePartition
from asd_pd_assets.lake.manifest import AssetPartitionKey, ModelStatus, PartitionManifest
from asd_pd_assets.lake.schema import Table
from asd_pd_assets.lake.store import Lake, concat_partitions, serialize_partition
from asd_pd_assets.lake.tables.core import MODELS

log = logging.getLogger(__name__)


@dataclass
class RecordingContext:
    """A `PartitionContext` that records the files and tasks of the partition for its manifest."""

    asset: str
    partition: dict[str, str]
    lake: Lake
    executor: Executor
    file_sizes: dict[str, int] = field(default_factory=dict)
    task_keys: set[str] = field(default_factory=set)
    task_seconds: float = 0.0

    @property
    def lake_root(self) -> Path:
        return self.lake.root

    def run_tasks(self, tasks: Sequence[Task], /) -> list[CachedTaskResult]:
        labels = {"asset": self.asset, **self.partition}
        results = self.executor.run([replace(task, labels=labels) for task in tasks])
        self.task_keys.update(result.key for result in results)
        self.task_seconds += self.executor.claim_seconds(results)
        return results

    def has_gpu(self) -> bool:
        return self.executor.has_gpu()

    def save_artifact(self, content: bytes, suffix: str) -> str:
        name = self.lake.save_artifact(content, suffix)
        self.file_sizes[name] = len(content)
        return name

    def resolve_path(self, name: str) -> Path:
        return self.lake.resolve_file(name)

    def write_file(self, name: str, content: bytes) -> None:
        replace_file(self.lake.root / name, content)
        self.file_sizes[name] = len(content)

    def read_previous_rows(self, table: Table) -> pl.DataFrame:
        return self.lake.read_previous_rows(table.name)

    def has_rows(self, table: Table) -> bool:
        return self.lake.has_rows(table.name)


class TableResult(NamedTuple):
    """One partition of one table. `content` is its Parquet file, or None if that is already stored."""

    frame: pl.DataFrame
    manifest: PartitionManifest
    content: bytes | None = None


PartitionResult = list[TableResult]  # In the order of the asset's tables.


def compute_partition(
    name: str,
    partition: str,
    stale: StalePartition,
    *,
    load_input: Callable[[AssetPartitionKey], pl.DataFrame],
    resolver: StalenessResolver,
    executor: Executor,
) -> PartitionResult:
    """Compute `partition` of the asset `name`. An exception in a model's asset becomes its status."""
    node, upstream = resolver.graph.nodes[name], resolver.graph.get_upstream_partitions(name, partition)
    computation, start_time = node.computation, time.thread_time()
    context = RecordingContext(name, node.partitions[partition], resolver.lake, executor)
    manifest = PartitionManifest(fingerprint=stale.fingerprint, model_status=stale.model_status)
    frames: Sequence[pl.DataFrame] = [pl.DataFrame()] * len(computation.tables)
    if not stale.model_status:
        annotations = inspect.get_annotations(computation.function)
        inputs = {
            argument: _scan_partitions(resolver.lake, get_table_name(pattern), upstream[argument])
            if annotations.get(argument) is pl.LazyFrame
            else concat_partitions(get_table_name(pattern), list(map(load_input, upstream[argument])))
            for argument, pattern in computation.input_patterns.items()
        }
        try:
            result = computation.function(context, **inputs, **computation.settings)
            frames = result if isinstance(result, tuple) else [result]
        except NoData as reason:
            manifest = replace(manifest, reason=str(reason))
        except SkippedError as error:
            manifest = replace(manifest, reason=str(error), model_status=ModelStatus("skipped", str(error)))
        except OSError, RunError:
            raise
        except Exception as error:
            if computation.model is None:
                raise
            log.debug("Asset %s failed in partition %s", name, partition, exc_info=True)
            manifest = replace(manifest, model_status=_to_model_status(error), needs_retry=True)
    if manifest.model_status and _has_input_rows(resolver, list(chain(*upstream.values()))):
        frames = _build_placeholders(computation, manifest.model_status)
    constants = {**resolver.graph.get_constants(name), **context.partition}
    manifest = replace(
        manifest,
        file_sizes=context.file_sizes,
        task_keys=sorted(context.task_keys),
        duration_seconds=time.thread_time() - start_time + context.task_seconds,
    )
    results = []
    for table, returned_frame in zip(computation.tables, frames, strict=True):
        frame = table.conform_frame(returned_frame, constants)
        table.require_partition(frame, context.partition)
        content, table_manifest = serialize_partition(table, frame, manifest)
        results.append(TableResult(frame, table_manifest, content))
    return results


def _scan_partitions(lake: Lake, table: str, keys: Sequence[AssetPartitionKey]) -> pl.LazyFrame:
    empty = concat_partitions(table, []).lazy()
    return pl.concat([empty, *map(lake.scan_partition, keys)], how="diagonal_relaxed")


def _to_model_status(error: Exception) -> ModelStatus:
    if isinstance(error, UnavailableError):
        return ModelStatus("unavailable", str(error))
    reason = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return ModelStatus("failed", reason)


def _has_input_rows(resolver: StalenessResolver, upstream: Sequence[AssetPartitionKey]) -> bool:
    """Return False for a cohort or task without records, for which no model status is reported."""
    manifests = [resolver.get_manifest(key) for key in upstream if key.partition]
    return not manifests or any(manifest and manifest.row_count for manifest in manifests)


def _build_placeholders(computation: Computation, status: ModelStatus) -> list[pl.DataFrame]:
    """Return a row with `status` for `models`, and no rows for the asset's other tables."""
    is_control = bool(computation.model and computation.model.is_control)
    row = {"status": status.status, "reason": status.reason, "control": is_control}
    return [pl.DataFrame([row] if table is MODELS else None) for table in computation.tables]
