"""`asd-pd sql`."""

from typing import Annotated

import typer

from asd_pd_assets.cli.options import DEFAULT_LAKE, FormatOption, LakeOption, OutputFormat
from asd_pd_assets.cli.output import print_stderr, print_table


def handle_sql(
    query: Annotated[str, typer.Argument(help='Such as "SELECT * FROM leaderboard", or "SHOW TABLES".')],
    lake: LakeOption = DEFAULT_LAKE,
    output_format: FormatOption = OutputFormat.TABLE,
) -> None:
    """Query the lake's tables with DuckDB."""
    from asd_pd_assets.lake import catalogue
    from asd_pd_assets.lake.store import Lake

    store = Lake(lake)
    result = store.run_query(query)
    if store.is_writable():
        catalogue.update_warehouse(store)  # Repairs the views of a lake that was moved.
    if store.is_simulated():
        print_stderr("These results come from the simulated study.")
    print_table(result, output_format)
