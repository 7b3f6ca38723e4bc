"""The table reference, generated from the schemas: `python -m asd_pd_assets.lake.reference`."""

from asd_pd_assets.lake.registry import get_all_tables
from asd_pd_assets.lake.schema import RESULT_KEYS, SIMULATED, Column, Table

_TYPE_NAMES = {"String": "text", "Int64": "integer", "Float64": "number", "Boolean": "true or false"}
_SHARED_COLUMNS = (*RESULT_KEYS, SIMULATED)


def render_table_reference() -> str:
    parts = [
        "# Tables",
        "Generated from the schemas by `make docs`. These columns are shared, null where they do not apply:",
        _render_columns(_SHARED_COLUMNS),
    ]
    for name, table in get_all_tables().items():
        shared_names = ", ".join(f"`{column.name}`" for column in table.columns if column in _SHARED_COLUMNS)
        specific_columns = tuple(column for column in table.columns if column not in _SHARED_COLUMNS)
        parts += [
            f"## {name}",
            f"{table.description} Shared columns: {shared_names}. Key: {_describe_key(table)}.",
            _render_columns(specific_columns),
        ]
    return "\n\n".join(parts)


def _describe_key(table: Table) -> str:
    return ", ".join(f"`{name}`" for name in table.key_names)


def _render_columns(columns: tuple[Column, ...]) -> str:
    rows = [
        f"| `{column.name}` | {_TYPE_NAMES[str(column.dtype)]} | {column.description.replace('|', '/')} |"
        for column in columns
    ]
    return "\n".join(["| Column | Type | Meaning |", "|---|---|---|", *rows])


if __name__ == "__main__":
    print(render_table_reference())
