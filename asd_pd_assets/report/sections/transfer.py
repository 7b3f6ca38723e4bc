"""The Transfer section: the performance that models lose on another cohort or corpus."""

from collections.abc import Iterator

from asd_pd_assets.report.blocks import Block, Table, get_interval_columns
from asd_pd_assets.report.formatting import format_model_name
from asd_pd_assets.report.results import Results
from asd_pd_assets.study.benchmarks import BENCHMARKS

_MAX_EXPANDED_ROWS = 12


def build_transfer(results: Results) -> Iterator[Block]:
    for benchmark in BENCHMARKS.values():
        rows: dict[tuple[str, ...], dict[str, object]] = {}
        for transfer in results.get_transfers(benchmark).iter_rows(named=True):
            if transfer["metric"] not in ("f1", "auc"):
                continue
            key_columns = {
                "Model": format_model_name(transfer),
                "Task": transfer["task"],
                "Trained on": transfer["trained_on"],
                "Tested on": transfer["tested_on"],
            }
            header = transfer["metric"].upper()
            row = rows.setdefault(tuple(key_columns.values()), dict(key_columns))
            row |= get_interval_columns(header, transfer, "value", "ci")
            row |= get_interval_columns(f"{header} lost", transfer, "loss")
        yield Table(
            name=f"transfer {benchmark.name}",
            title=benchmark.title,
            note="A loss is against the same kind of model trained on the people that it is tested on. "
            "F1 lost with AUC kept points to another cut-off, not to another signal.",
            rows=list(rows.values()),
            is_collapsed=len(rows) > _MAX_EXPANDED_ROWS,
        )
