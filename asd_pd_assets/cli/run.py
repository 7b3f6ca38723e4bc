"""`asd-pd run`."""

from typing import TYPE_CHECKING, Annotated

import typer

from asd_pd_assets.cli.options import DEFAULT_LAKE, FormatOption, LakeOption, OutputFormat
from asd_pd_assets.cli.output import print_stderr, print_table
from asd_pd_assets.errors import RunError

if TYPE_CHECKING:
    import polars as pl


def handle_run(
    models: Annotated[
        str | None, typer.Option(metavar="A,B", help="Train only these models. Others keep their results.")
    ] = None,
    cluster: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run the fits on a Dask cluster.")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Local worker processes. Default: one per core.")
    ] = None,
    device: Annotated[
        str,
        typer.Option(help="The GPUs for neural networks: auto, cpu, cuda, or indices as in cuda:0,2."),
    ] = "auto",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List what would run, and why.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Recompute up-to-date partitions too.")] = False,
    lake: LakeOption = DEFAULT_LAKE,
    output_format: FormatOption = OutputFormat.TABLE,
) -> None:
    """Bring the lake up to date, then print the findings and a short leaderboard."""
    model_names = None if models is None else tuple(name.strip() for name in models.split(","))
    if dry_run:
        from asd_pd_assets.api.planning import plan_run

        plan = plan_run(
            lake, models=model_names, cluster=cluster, workers=workers, device=device, force=force
        )
        _print_plan(plan, output_format)
        return

    from asd_pd_assets.cli.progress import RunProgress
    from asd_pd_assets.cli.summary import print_summary
    from asd_pd_assets.defs.refresh import refresh
    from asd_pd_assets.lake.store import Lake

    with RunProgress() as progress:
        result = refresh(
            lake,
            models=model_names,
            cluster=cluster,
            workers=workers,
            device=device,
            force=force,
            on_stage=progress.start_stage,
            on_progress=progress.update_task_counts,
            on_log=progress.log_line,
        )
    partition_count = sum(map(len, result.computed.values()))
    print_stderr(
        f"Recomputed {partition_count} partitions."
        if partition_count
        else "Everything is up to date; nothing was recomputed."
    )
    print_summary(
        Lake(lake), output_format, include_changes="history" in result.computed, model_names=model_names
    )
    if result.failures:
        raise RunError("\n".join(result.failures))


def _print_plan(plan: pl.DataFrame, output_format: OutputFormat) -> None:
    if plan.height or output_format is not OutputFormat.TABLE:
        print_table(plan, output_format)
    print_stderr(
        f"{plan.height} assets would run, in about {plan['seconds'].sum():.0f} s."
        if plan.height
        else "Everything is up to date."
    )
