"""The partitions definitions of each benchmark."""

from functools import cache

import dagster as dg

from asd_pd_assets.study.benchmarks import Benchmark
from asd_pd_assets.study.study import Study

SPEECH_FOLD_COUNT = 5
# Dynamic partitions are global to a Dagster instance, which other projects may share.
IMPORT_PARTITIONS_NAME = "asd_pd_imports"
# They are dynamic so that a new import needs no reload of the definitions.
IMPORT_PARTITIONS = dg.DynamicPartitionsDefinition(name=IMPORT_PARTITIONS_NAME)


def build_partitions(study: Study, benchmark: Benchmark) -> dg.PartitionsDefinition:
    """Return one partition per cohort, task or import."""
    if benchmark.is_external:
        return IMPORT_PARTITIONS
    return _build_static_partitions(tuple(benchmark.get_partition_keys(study)))


def build_fold_partitions(
    study: Study, benchmark: Benchmark, fold_count: int
) -> dg.MultiPartitionsDefinition:
    """Return one partition per cohort or task and fold. Folds are counted from 1."""
    folds = _build_static_partitions(tuple(str(fold) for fold in range(1, fold_count + 1)))
    return dg.MultiPartitionsDefinition(
        {benchmark.dimension: build_partitions(study, benchmark), "fold": folds}
    )


def read_dimensions(
    partitions_def: dg.PartitionsDefinition, study: Study, benchmark: Benchmark
) -> dict[str, list[str]]:
    """Return the partition keys of each dimension of `partitions_def`."""
    if isinstance(partitions_def, dg.MultiPartitionsDefinition):
        return {
            dimension.name: list(dimension.partitions_def.get_partition_keys())
            for dimension in partitions_def.partitions_defs
        }
    is_dynamic = isinstance(partitions_def, dg.DynamicPartitionsDefinition)
    keys = benchmark.get_partition_keys(study) if is_dynamic else partitions_def.get_partition_keys()
    return {benchmark.dimension: list(keys)}


@cache
def _build_static_partitions(keys: tuple[str, ...]) -> dg.StaticPartitionsDefinition:
    return dg.StaticPartitionsDefinition(list(keys))
