"""Print each interface's latency on an up-to-date lake: the median wall time of five processes.

python -m benchmarks.latency LAKE
"""

import os
import statistics
import sys

from benchmarks.measuring import ASD_PD, measure_cli, measure_command

if __name__ == "__main__":
    os.environ["ASD_PD_LAKE"] = lake = sys.argv[1]
    print(f"first run: {measure_cli('run').seconds:.1f} s")
    python = [sys.executable, "-c"]
    commands = {
        "--help": [*ASD_PD, "--help"],
        "run, unchanged": [*ASD_PD, "run"],
        "run --dry-run": [*ASD_PD, "run", "--dry-run"],
        "report, unchanged": [*ASD_PD, "report"],
        "sql, leaderboard": [*ASD_PD, "sql", "FROM leaderboard"],
        "sql, all predictions": [*ASD_PD, "sql", "SELECT model, avg(score) FROM predictions GROUP BY ALL"],
        "Python, unchanged refresh": [*python, f"import asd_pd_assets; asd_pd_assets.refresh({lake!r})"],
        "Python, one table": [
            *python,
            f"from asd_pd_assets.lake.store import Lake; Lake({lake!r}).table('predictions')",
        ],
        "loading the definitions": [
            *python,
            "from asd_pd_assets.definitions import defs; defs().resolve_asset_graph()",
        ],
    }
    for name, command in commands.items():
        print(
            f"{name}: {statistics.median(measure_command(*command).seconds for _ in range(5)):.2f} s",
            flush=True,
        )
