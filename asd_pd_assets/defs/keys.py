"""Asset keys as text, such as `screening/logistic/predictions`, their selections and their groups."""

from collections.abc import Sequence
from typing import NamedTuple

import dagster as dg

from asd_pd_assets.incremental.computation import get_table_name, match_keys
from asd_pd_assets.lake.registry import get_all_tables
from asd_pd_assets.study.benchmarks import BENCHMARKS, Benchmark
from asd_pd_assets.study.study import Study

SOURCE_PREFIX = "sources"  # The first key component of each source file.


class KeySelection(NamedTuple):
    """The assets of one table that fan in to one argument."""

    pattern: str
    keys: tuple[str, ...]


def select_keys(upstream: Sequence[str], pattern: str, *, required: bool = True) -> KeySelection:
    """Select the assets whose key matches a pattern.

    Args:
        upstream: The keys of the assets that are defined so far.
        pattern: A key that ends with a table's name. `*` is one key component and `**` any number.
        required: Whether at least one key must match.

    Raises:
        ValueError: If `pattern` names no table, or is required and matches no key.
    """
    if get_table_name(pattern) not in get_all_tables():
        raise ValueError(f"A key pattern must end with the name of a table, but got {pattern!r}.")
    keys = match_keys(upstream, pattern)
    if required and not keys:
        raise ValueError(f"No upstream asset matches the key pattern {pattern!r}.")
    return KeySelection(pattern, keys)


def drop_inactive_keys(study: Study, keys: Sequence[str]) -> list[str]:
    """Return `keys` without those of the benchmarks that have no source, which the UI omits."""
    inactive_names = {name for name, benchmark in BENCHMARKS.items() if not benchmark.get_sources(study)}
    return [key for key in keys if key.partition("/")[0] not in inactive_names]


def to_asset_key(key: str) -> dg.AssetKey:
    return dg.AssetKey.from_user_string(key)


def to_identifier(key: str) -> str:
    """Return `key` as the name of a Dagster op or input."""
    return key.replace("/", "__")


def get_results_group(benchmark: Benchmark) -> str:
    """Return the asset group of a benchmark's evaluation. An external benchmark has only one group."""
    return benchmark.name if benchmark.is_external else f"{benchmark.name}_results"
