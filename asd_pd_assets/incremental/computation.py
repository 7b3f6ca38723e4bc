"""What the planner and the step body need to know about an asset, beyond its Dagster definition."""

import glob
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from asd_pd_assets.compute.cost import Cost
from asd_pd_assets.lake.schema import Table


@dataclass(frozen=True)
class TableCheck:
    """An asset check that is evaluated on each partition of the asset's first table.

    Attributes:
        name: The name of the Dagster check.
        description: What holds when it passes.
        find_problems: Returns one message per problem in a partition.
        blocking: Whether a failure stops the downstream assets.
    """

    name: str
    description: str
    find_problems: Callable[[pl.DataFrame], list[str]]
    blocking: bool = False


@dataclass(frozen=True)
class ModelRequirements:
    """Marks an asset as belonging to one model, which can be excluded or fail without stopping others.

    Attributes:
        name: The model's name, as `--models` takes it.
        is_control: Whether it runs with any selection of models.
        require: Raises UnavailableError if weights or a library are missing.
        cpu_opt_in_reason: Why, on workers without a GPU, the model runs only when `--models` names it.
        plugin_module: The module that defines a plug-in. Its code counts as a setting of the model.
        definition: The model's settings as plain values. If given, they alone decide whether an excluded
            model's results are current, since the hash of a settings object may change with an upgrade.
        format_2_definition: The entries of `definition` as manifests up to lake format 2 hashed them.
    """

    name: str
    is_control: bool = False
    require: Callable[[], object] | None = None
    cpu_opt_in_reason: str | None = None
    plugin_module: str | None = None
    definition: Mapping[str, object] | None = None
    format_2_definition: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Computation:
    """An asset's function and its arguments. `defs.decorators.table_asset` documents the fields."""

    function: Callable[..., pl.DataFrame | tuple[pl.DataFrame, ...]]
    tables: tuple[Table, ...]
    input_patterns: Mapping[str, str] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    get_external_state: Callable[[], object] | None = None
    model: ModelRequirements | None = None
    checks: tuple[TableCheck, ...] = ()
    summarize: Callable[[pl.DataFrame], Mapping[str, float | None]] | None = None
    cost: Cost = field(default=Cost(0.1))


def get_table_name(key: str) -> str:
    """Return the table that an asset key or a key pattern ends with."""
    return key.rpartition("/")[2]


def match_keys(keys: Iterable[str], pattern: str) -> tuple[str, ...]:
    """Return the `keys` that match `pattern`, in which `*` is one key component and `**` any number."""
    return tuple(filter(re.compile(glob.translate(pattern, recursive=True, seps="/")).match, keys))
