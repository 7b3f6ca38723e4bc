"""The registry of tables, collected from the modules of `lake.tables`."""

import pkgutil
from functools import cache
from importlib import import_module

from asd_pd_assets.lake import tables
from asd_pd_assets.lake.schema import Table


@cache
def get_all_tables() -> dict[str, Table]:
    modules = [
        import_module(f"{tables.__name__}.{info.name}") for info in pkgutil.iter_modules(tables.__path__)
    ]
    definitions = [value for module in modules for value in vars(module).values() if isinstance(value, Table)]
    return {table.name: table for table in sorted(definitions, key=lambda table: table.name)}
