"""`table_asset`: `dagster.multi_asset` for functions that compute one partition of the lake's tables."""

import inspect
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import dagster as dg
import polars as pl
from pydantic_core import to_json

from asd_pd_assets.compute.code_version import compute_code_version
from asd_pd_assets.compute.cost import Cost
from asd_pd_assets.compute.hashing import hash_value
from asd_pd_assets.defs.keys import KeySelection, to_asset_key, to_identifier
from asd_pd_assets.incremental.computation import Computation, ModelRequirements, TableCheck
from asd_pd_assets.incremental.graph import ROOT_KEY
from asd_pd_assets.lake.schema import Table

# Data versions are in beta and partitioned checks in preview. Users cannot act on either warning.
for _category in (dg.BetaWarning, dg.PreviewWarning):
    warnings.filterwarnings("ignore", category=_category)

# Definition metadata must be serializable, so each definition's function and settings are stored here.
_computations: WeakKeyDictionary[dg.AssetsDefinition, Computation] = WeakKeyDictionary()

AssetFunction = Callable[..., pl.DataFrame | tuple[pl.DataFrame, ...]]


def table_asset(
    *tables: Table,
    key_prefix: str = "",
    group_name: str,
    partitions_def: dg.PartitionsDefinition | None = None,
    ins: Mapping[str, str | KeySelection] = {},
    deps: Sequence[str] = (),
    source_keys: Sequence[str] = (),
    settings: Mapping[str, Any] = {},
    get_external_state: Callable[[], object] | None = None,
    model: ModelRequirements | None = None,
    checks: Sequence[TableCheck] = (),
    summarize: Callable[[pl.DataFrame], Mapping[str, float | None]] | None = None,
    estimated_seconds: float | Cost = 0.1,
) -> Callable[[AssetFunction], dg.AssetsDefinition]:
    """Define one Dagster asset per table, with the key `<key_prefix>/<table>`.

    The decorated function is called once per stale partition, as `function(context, **ins, **settings)`,
    and returns one frame per table. It must not be a closure, so that its fingerprint is complete.

    Args:
        tables: The tables that the function returns. Their schemas give the assets' descriptions.
        key_prefix: The benchmark, then any further components, as in `screening/logistic`.
        group_name: The asset group.
        partitions_def: The partitions. A single dimension is that of the benchmark's record.
        ins: For each frame argument, an asset key or `select_keys(...)`. The frame concatenates the
            upstream partitions that agree with this one on the shared dimensions. An argument that is
            annotated as `pl.LazyFrame` receives a scan of them, for tables too large to load whole.
        deps: The keys of upstream assets that the function does not receive.
        source_keys: The keys of the source files that it reads, for the UI's graph.
        settings: The value of each other argument. A path is fingerprinted by its content.
        get_external_state: Returns what else the result depends on, such as the files that a manifest lists.
        model: The model that the asset belongs to. An exception then marks that model as failed.
        checks: The asset checks of the first table.
        summarize: Returns, from the first table, numbers that the UI plots over time.
        estimated_seconds: The CPU time of one partition, for planning before any was measured.
            A `Cost` grows with the records of the partition's cohort.

    Raises:
        TypeError: If the function is a closure, or its parameters differ from `ins` and `settings`.
    """
    keys = [to_asset_key(f"{key_prefix}/{table.name}".lstrip("/")) for table in tables]
    name = keys[0].to_user_string()
    selections = {
        argument: KeySelection(value, (value,)) if isinstance(value, str) else value
        for argument, value in ins.items()
    }
    input_keys = dict.fromkeys(key for selection in selections.values() for key in selection.keys)
    # "Materialize all" fails in the browser unless one unpartitioned asset is the only root.
    dependencies = deps if deps or input_keys or name == ROOT_KEY else [ROOT_KEY]

    def decorate_function(function: AssetFunction) -> dg.AssetsDefinition:
        _validate_function(name, function, [*ins, *settings])
        computation = Computation(
            function=function,
            tables=tables,
            input_patterns={argument: selection.pattern for argument, selection in selections.items()},
            settings=settings,
            get_external_state=get_external_state,
            model=model,
            checks=tuple(checks),
            summarize=summarize,
            cost=estimated_seconds if isinstance(estimated_seconds, Cost) else Cost(estimated_seconds),
        )

        @dg.multi_asset(
            name=to_identifier(name),
            description=inspect.getdoc(function),
            outs={
                table.name: dg.AssetOut(
                    key=key,
                    description=table.description,
                    metadata=_build_definition_metadata(table),
                    kinds={"parquet"},
                )
                for key, table in zip(keys, tables, strict=True)
            },
            ins={to_identifier(key): dg.AssetIn(key=to_asset_key(key)) for key in input_keys},
            deps=list(map(to_asset_key, [*dependencies, *source_keys])),
            group_name=group_name,
            partitions_def=partitions_def,
            backfill_policy=dg.BackfillPolicy.single_run() if partitions_def else None,
            code_version=_hash_code_and_settings(computation),
            check_specs=[
                dg.AssetCheckSpec(
                    check.name,
                    asset=keys[0],
                    description=check.description,
                    blocking=check.blocking,
                    partitions_def=partitions_def,
                )
                for check in checks
            ],
            required_resource_keys={"lake"},
        )
        def definition(context: dg.AssetExecutionContext, **inputs: Any) -> Iterator[Any]:
            # The step body is reached through the resource. An import would put it in every code version.
            yield from context.resources.lake.materialize_asset(context, name, inputs)

        _computations[definition] = computation
        return definition

    return decorate_function


def get_computation(definition: dg.AssetsDefinition) -> Computation:
    """Return the function and settings of a definition that `table_asset` made."""
    return _computations[definition]


def _validate_function(name: str, function: AssetFunction, arguments: Sequence[str]) -> None:
    if variables := function.__code__.co_freevars:
        raise TypeError(f"Asset {name!r} must receive all values as settings, but closes over {variables}.")
    if len(set(arguments)) < len(arguments):
        raise TypeError(f"Asset {name!r} needs distinct names in ins and settings, but got {arguments}.")
    try:
        inspect.signature(function).bind(None, **dict.fromkeys(arguments))
    except TypeError as error:
        raise TypeError(f"Asset {name!r} must take a context, its ins and its settings: {error}.") from None


def _build_definition_metadata(table: Table) -> dict[str, Any]:
    columns = [
        dg.TableColumn(column.name, str(column.dtype).lower(), column.description) for column in table.columns
    ]
    return {"dagster/column_schema": dg.TableSchema(columns), "dagster/table_name": table.name}


def _hash_code_and_settings(computation: Computation) -> str:
    """Return the code version, which Dagster's own "Unsynced" compares under `dagster dev`."""
    plugin_module = computation.model and computation.model.plugin_module
    plugin_version = plugin_module and compute_code_version(plugin_module)
    # As JSON, a path is its name. `hash_value` would read a whole corpus whenever the definitions load.
    settings = to_json(computation.settings, fallback=lambda value: getattr(value, "__qualname__", None))
    return hash_value([_hash_module(computation.function.__module__), plugin_version, settings])


@cache
def _hash_module(module: str) -> str:
    return hash_value(compute_code_version(module))
