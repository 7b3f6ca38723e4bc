"""A cold `asd-pd run` against a script of stock libraries on the same rows, in time and in AUC.

    python -m benchmarks.screening [RECORDS] [--paper] [--baseline SCRIPT.py] [--seed 42]

RECORDS is a questionnaire file. The default is 700 generated records with noisy labels.
A text file of the script's saved output can replace SCRIPT.py, to compare AUC only.
"""

import argparse
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from asd_pd_assets.lake.store import Lake
from benchmarks.measuring import Measurement, measure_cli, measure_command

MODELS = "logistic,random_forest,adaboost,xgboost,mlp,tabnet,tab_transformer,ft_transformer"
ITEMS = [f"A{number}" for number in range(1, 11)]


def write_generated_records(path: Path, seed: int, row_count: int = 700) -> Path:
    """Write adults whose answers and label are each a noisy function of one latent trait."""
    rng = np.random.default_rng(seed)
    trait = rng.normal(size=row_count)
    answers = rng.logistic(np.outer(trait, rng.uniform(0.3, 2, len(ITEMS))) + rng.normal(0, 0.5, len(ITEMS)))
    records = pl.DataFrame((answers > 0).astype(int), ITEMS).with_columns(
        age=rng.integers(18, 65, row_count), label=(rng.logistic(2.5 * trait - 1) > 0).astype(int)
    )
    records.write_csv(path)
    return path


def measure_cold_run(records: Path, options: argparse.Namespace, lake: Path) -> Measurement:
    measure_cli("add", "screening", records, "--lake", lake)
    settings = {"seed": options.seed, "models": MODELS} | ({"protocol": "paper"} if options.paper else {})
    for key, value in settings.items():
        measure_cli("set", f"screening.{key}", value, "--lake", lake)
    result = measure_cli("run", "--lake", lake)
    print(f"asd-pd on {records.name}: {result.seconds:.1f} s, {result.gigabytes:.2f} GB", flush=True)
    return result


def measure_baseline(lake: Lake, options: argparse.Namespace, directory: Path) -> Measurement:
    """Run the script on the records that the lake retained, and save its output in `directory`."""
    records, path = lake.table("screening_records").drop_nulls("cohort"), directory / "retained.csv"
    records.select("cohort", *ITEMS, "label").write_csv(path)
    arguments = ["--data", path, "--cohorts", ",".join(records["cohort"].unique()), "--seed", options.seed]
    result = measure_command(
        sys.executable, options.baseline, *arguments, *["--nested"] * (not options.paper)
    )
    (directory / "baseline.txt").write_text(result.output)
    return result


def compare_with_baseline(options: argparse.Namespace, directory: Path) -> None:
    records = options.records or write_generated_records(directory / "generated.csv", options.seed)
    seconds, lake = measure_cold_run(records, options, directory / "lake").seconds, Lake(directory / "lake")
    if options.baseline.suffix == ".py":
        baseline_seconds, _, output = measure_baseline(lake, options, directory)
        print(f"baseline script: {baseline_seconds:.1f} s, {baseline_seconds / seconds:.2f} times as long")
    else:
        output = options.baseline.read_text()
    leaderboard = lake.table("leaderboard")
    print("Mean test AUC over cohorts and variants: asd-pd, baseline, difference")
    for model in MODELS.split(","):
        lines = "".join(line for line in output.splitlines() if line.split()[1:2] == [model])
        baseline_auc = np.mean([float(auc) for auc in re.findall(r"AUC ([\d.]+)", lines)])
        auc = leaderboard.filter(model=model)["auc"].to_numpy().mean()
        print(f"  {model:16} {auc:.4f} {baseline_auc:.4f} {auc - baseline_auc:+.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("records", type=Path, nargs="?")
    parser.add_argument("--baseline", type=Path, default=Path(__file__).with_name("stock_screening.py"))
    parser.add_argument("--paper", action="store_true", help="The paper's protocol, not the default one.")
    parser.add_argument("--seed", type=int, default=42)
    parser.add_argument("--keep", type=Path, help="A new directory in which to keep the lake and the output.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = options.keep or Path(temporary_directory)
        directory.mkdir(parents=True, exist_ok=not options.keep)
        compare_with_baseline(options, directory)


if __name__ == "__main__":
    main()
