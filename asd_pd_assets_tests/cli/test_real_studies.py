"""End-to-end tests of the command line, on simulated and on open data."""

import json
import shutil

import polars as pl
import pytest

from asd_pd_assets import score_files
from asd_pd_assets.lake.registry import get_all_tables
from asd_pd_assets.lake.store import Lake
from asd_pd_assets.study.file import load_study, set_value
from asd_pd_assets_tests.factories.lakes import create_records, run_cli_process
from asd_pd_assets_tests.manual import read_code_blocks, run_shell
from asd_pd_assets_tests.shared_data import require_shared_path

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def simulated_run(tmp_path_factory):
    from asd_pd_assets_tests.factories.checkpoints import save_tiny_checkpoints

    directory = tmp_path_factory.mktemp("simulated")
    for name, checkpoint in save_tiny_checkpoints(directory / "checkpoints").items():
        set_value(directory / "lake", f"speech.{name}", str(checkpoint))
    set_value(directory / "lake", "screening.folds", 3)
    set_value(directory / "lake", "evaluation.bootstrap_samples", 200)
    set_value(directory / "lake", "speech.settings", ["all_pd", "all_stage"])
    set_value(directory / "lake", "screening.parameters.tabpfn.checkpoint", str(directory / "absent.ckpt"))
    return Lake(directory / "lake"), run_cli_process("run", "--lake", directory / "lake")


def test_simulated_study_fills_every_benchmark_and_is_labelled(simulated_run):
    lake, completed_process = simulated_run
    assert "Warning" not in completed_process.stderr
    assert all(
        "(simulated)" in line
        for line in completed_process.stdout.splitlines()
        if line.startswith("Leaderboard")
    )
    for name in ("leaderboard", "fairness_verdicts"):
        assert set(lake.table(name)["benchmark"]) == {"screening", "speech", "imported"}
    assert all(lake.table(name)["simulated"].all() for name in get_all_tables())
    assert "nothing was recomputed" in run_cli_process("run", "--lake", lake.root).stderr


def test_predict_reproduces_scores_of_every_screening_model(simulated_run):
    lake, _ = simulated_run
    (source,) = load_study(lake.root).screening.sources
    # A final model has been fitted on its whole cohort, so its stored scores are those for the other cohorts.
    test_rows = lake.table("transfer_predictions").filter(pl.col("tested_on") != "adult", trained_on="adult")
    assert test_rows["model"].n_unique() == 10
    for (model,), stored in test_rows.partition_by("model", as_dict=True).items():
        scored = score_files(lake, source.path, model=model, cohort="adult").with_columns(
            item=pl.format("{}:{}", pl.lit(source.name), "row")
        )
        joined = stored.join(scored, on=["item", "variant"])
        assert joined.height == stored["item"].n_unique()
        assert joined["score_right"].to_numpy() == pytest.approx(joined["score"].to_numpy(), abs=1e-5)
        assert joined["threshold_right"].to_list() == joined["threshold"].to_list()


def test_predict_reproduces_scores_of_every_speech_model(simulated_run, run_cli, tmp_path):
    lake, _ = simulated_run
    test_rows = lake.table("predictions").filter(
        benchmark="speech", split="test", task="ddk", setting="all_pd", fold=1
    )
    files = (
        lake.table("recordings")
        .join(lake.table("speakers"), on="subject")
        .join(test_rows, on="item", how="semi")
    )
    files.select(pl.lit(f"{lake.root}/").add(pl.col("path")).alias("path"), "age", "sex").write_csv(
        tmp_path / "new.csv"
    )
    assert test_rows["model"].n_unique() >= 7
    for (model,), stored in test_rows.partition_by("model", as_dict=True).items():
        options = ("--model", model, "--task", "ddk", "--fold", 1, "--format", "json")
        scored = pl.DataFrame(json.loads(run_cli("predict", tmp_path / "new.csv", *options, lake=lake.root)))
        joined = stored.join(scored.with_columns(item=files["item"]), on="item")
        assert joined["score_right"].to_numpy() == pytest.approx(joined["score"].to_numpy(), abs=1e-4)
        assert joined["threshold_right"].to_list() == stored["threshold"].to_list()


def test_add_screening_deletes_simulated_results(simulated_run, tmp_path):
    lake = Lake(shutil.copytree(simulated_run[0].root, tmp_path / "lake"))
    create_records().write_csv(tmp_path / "clinic.csv")
    run_cli_process("add", "screening", tmp_path / "clinic.csv", "--lake", lake.root)
    assert all(lake.table(name).is_empty() for name in get_all_tables())
    assert not [*lake.root.glob("models/*"), *lake.root.glob("report/*"), *lake.root.glob("**/*.npz")]
    assert not load_study(lake.root).screening.grids


def test_readme_commands_write_report_from_uci_files(tmp_path):
    """With one family. test_reproduction.py trains them all."""
    files = " ".join(f"'{path}'" for path in sorted(require_shared_path("data/aq10/uci").glob("*.arff")))
    script = read_code_blocks("README.md", "sh")[0].replace(
        "asd-pd fetch uci-autism", f"asd-pd set screening.models logistic; asd-pd add screening {files}"
    )
    stdout, lake = run_shell(script, tmp_path), Lake(tmp_path / "data_lake")
    assert set(lake.table("leaderboard")["cohort", "people"].rows()) == {
        ("child", 288),
        ("adolescent", 104),
        ("adult", 701),
    }
    assert lake.table("screening_rejects").height == 7
    assert lake.table("recommendation")["control_as_good"].all()
    assert "7 or more" in stdout
    assert (lake.root / "report/report.html").exists()
