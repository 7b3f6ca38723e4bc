"""The examples of docs/architecture.md, applied to a copy of the package."""

import os
import re
import shutil
import subprocess
import sys

import polars as pl
import pytest

from asd_pd_assets.lake.store import Lake
from asd_pd_assets_tests.factories.lakes import create_small_lake, run_cli_process
from asd_pd_assets_tests.manual import ROOT, read_code_blocks

pytestmark = pytest.mark.slow

PAGE = "docs/architecture.md"


def apply_diff(directory, diff):
    header, _, body = diff.partition("\n")
    path = directory / header.removeprefix("--- ")
    for hunk in body.split("@@\n"):
        lines, text = hunk.splitlines(keepends=True), path.read_text()
        before, after = ("".join(line[1:] for line in lines if line[0] in marks) for marks in (" ", " +"))
        assert text.count(before) == 1, before
        path.write_text(text.replace(before, after))


@pytest.fixture(scope="module")
def process_options(tmp_path_factory):
    """The `subprocess` options that select the edited copy."""
    directory = tmp_path_factory.mktemp("package")
    for name in ("asd_pd_assets", "asd_pd_assets_tests"):
        shutil.copytree(ROOT / name, directory / name)
    shutil.copy(ROOT / "pyproject.toml", directory)
    for source in read_code_blocks(PAGE, "python"):
        (directory / source.splitlines()[0].removeprefix("# ")).write_text(source)
    for diff in read_code_blocks(PAGE, "diff"):
        apply_diff(directory, diff)
    return {"cwd": directory, "env": {**os.environ, "PYTHONPATH": str(directory)}}


def test_added_asset_section_and_model_reach_the_report(process_options, tmp_path):
    lake = create_small_lake(tmp_path / "lake", models=["lda"])
    run_cli_process("run", "--lake", lake, **process_options)
    scores = pl.read_parquet(lake / "tables/mean_scores/screening").filter(model="lda")
    predictions = Lake(lake).table("predictions").filter(model="lda", split="test")
    assert scores.height == 4
    for cohort, variant, score in scores.select("cohort", "variant", "score").rows():
        assert score == pytest.approx(predictions.filter(cohort=cohort, variant=variant)["score"].mean())
    assert Lake(lake).table("leaderboard").filter(model="lda")["auc"].min() > 0.7
    (section,) = re.findall(
        r'<section id="scores">.*?</section>', (lake / "report/report.html").read_text(), re.S
    )
    assert section.count("lda") == 4


def test_added_model_passes_the_contract_test(process_options):
    contract_test = "asd_pd_assets_tests/screening/models/test_contract.py"
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "-rp", "-k", "lda", contract_test]
    completed_process = subprocess.run(command, capture_output=True, text=True, **process_options)
    assert completed_process.returncode == 0, completed_process.stdout
    assert "::test_every_grid_value_can_be_fitted[lda]" in completed_process.stdout
