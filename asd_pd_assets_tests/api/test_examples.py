"""The examples in docs/python.md and docs/study.ipynb."""

import json
import os
import re
import subprocess
import sys

import pytest

import asd_pd_assets
from asd_pd_assets import Lake
from asd_pd_assets_tests.manual import ROOT, read_code_blocks

NOTEBOOK_PATH = ROOT / "docs/study.ipynb"
REFERENCE_ASSERTIONS = """
assert not result.failures
assert {"splines", "logistic"} <= set(leaderboard["model"])
assert best_auc.filter(model="splines")["auc"].item() > 0.95
assert (scores["predicted"].to_numpy() == 1 - tumours["target"].head(20)).mean() > 0.7
assert report_path.is_file()
assert hint == "In Python: `--label` is label=..."
"""
NOTEBOOK_ASSERTIONS = """
assert not result.failures
best_auc = leaderboard.groupby("model")["auc"].max()
assert best_auc["splines"] > max(0.8, best_auc["logistic"] + 0.1)
assert leaderboard["model"].iloc[0] == "splines"
assert set(verdicts["attribute"]) == {"sex"} and set(verdicts["metric"]) == {"sensitivity", "specificity"}
assert set(verdicts["verdict"]) <= {"equivalent", "inconclusive"}
assert scores["predicted"].tolist() == [0, 1] and scores["missing_features"].tolist() == [0, 1]
assert "splines" in report_path.read_text()

asd_pd.set_setting(lake, "screening.estimators.splines", splines)
assert not asd_pd.refresh(lake).computed
"""
NOTEBOOK_CLASS = """
class NotebookModel(LogisticRegression):
    pass

asd_pd.set_setting(lake, "screening.estimators.notebook", make_pipeline(SimpleImputer(), NotebookModel()))
"""


def test_reference_lists_every_export():
    text = (ROOT / "docs/python.md").read_text()
    assert not [name for name in asd_pd_assets.__all__ if f"`{name}" not in text]


def test_notebook_stores_no_output_and_runs_no_shell_command():
    cells = [cell for cell in json.loads(NOTEBOOK_PATH.read_text())["cells"] if cell["cell_type"] == "code"]
    assert cells and not any(cell["outputs"] or cell["execution_count"] for cell in cells)
    source = "\n".join("".join(cell["source"]) for cell in cells)
    assert not re.search(r"^\s*[!%]|subprocess|os\.system", source, re.MULTILINE)


@pytest.mark.slow
def test_reference_examples_run_as_script(tmp_path):
    script = "".join(read_code_blocks("docs/python.md", "python")) + REFERENCE_ASSERTIONS
    (tmp_path / "example.py").write_text(script)
    process = subprocess.run([sys.executable, "example.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (process.returncode, process.stdout) == (0, ""), process.stderr
    assert process.stderr == f"Created a new lake at {Lake(tmp_path / 'cancer_lake').root}.\n"
    assert list((tmp_path / "paper").rglob("*.csv"))


@pytest.mark.slow
def test_notebook_runs_in_jupyter_kernel(tmp_path):
    import nbformat
    from nbclient import NotebookClient

    notebook = nbformat.read(NOTEBOOK_PATH, as_version=4)
    class_cell = nbformat.v4.new_code_cell(NOTEBOOK_CLASS, metadata={"tags": ["raises-exception"]})
    notebook.cells += [class_cell, nbformat.v4.new_code_cell(NOTEBOOK_ASSERTIONS)]
    client = NotebookClient(notebook, timeout=900, resources={"metadata": {"path": str(tmp_path)}})
    client.execute(env=os.environ | {"IPYTHONDIR": str(tmp_path / "ipython")})

    (error,) = class_cell.outputs
    assert error.ename == "InputError"
    assert all(part in error.evalue for part in ("NotebookModel", "top level of a .py file"))
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    streams = "".join(output.text for output in outputs if output.output_type == "stream")
    assert streams == f"Created a new lake at {Lake(tmp_path / 'study_lake').root}.\n"
