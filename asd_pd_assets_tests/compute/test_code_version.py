import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import asd_pd_assets
from asd_pd_assets.compute.code_version import PACKAGE, compute_code_version
from asd_pd_assets.compute.imports import find_imports
from asd_pd_assets_tests.compute.file_edits import replace_preserving_size_and_mtime

PACKAGE_DIRECTORY = Path(asd_pd_assets.__file__).parent
MODULES = {
    "training": "asd_pd_assets.screening.training.fitting",
    "model": "asd_pd_assets.screening.models.random_forest",
    "metrics": "asd_pd_assets.evaluation.performance",
    "report": "asd_pd_assets.report.page",
}
PRINT_VERSIONS = """
import json, pathlib, sys
from asd_pd_assets.compute.code_version import compute_code_version
from asd_pd_assets.compute.memo import use_memo_file
# All tests share the memo, because reading the installed distributions' metadata is slow.
with use_memo_file(pathlib.Path('../code_version_memo.json'), prune=False):
    print(json.dumps([compute_code_version(module).code for module in sys.argv[1:]]))
"""


@pytest.fixture
def package_copy(tmp_path):
    return shutil.copytree(PACKAGE_DIRECTORY, tmp_path / PACKAGE, ignore=shutil.ignore_patterns("*.pyc"))


def find_changed_modules(package_copy, edited_file, modules):
    """Append to `edited_file` in `package_copy`, and return the keys of `modules` whose version changes."""

    def compute_versions():
        command = [sys.executable, "-c", PRINT_VERSIONS, *modules.values()]
        return json.loads(subprocess.check_output(command, cwd=package_copy.parent))

    before, path = compute_versions(), package_copy / edited_file
    path.write_text(path.read_text() + "# Edited.\n")
    return {key for key, old, new in zip(modules, before, compute_versions(), strict=True) if old != new}


@pytest.mark.parametrize(
    ("edited_file", "expected"),
    [
        ("report/blocks.py", {"report"}),
        ("evaluation/calibration.py", {"metrics"}),
        ("screening/training/encoding.py", {"training"}),
        ("screening/models/base.py", {"training", "model"}),
        ("__init__.py", set()),
    ],
)
def test_edit_changes_only_the_versions_of_modules_that_import_the_file(package_copy, edited_file, expected):
    assert find_changed_modules(package_copy, edited_file, MODULES) == expected


def test_template_edit_changes_only_the_report_version(package_copy):
    template = min((package_copy / "report" / "templates").iterdir())
    assert find_changed_modules(package_copy, template, MODULES) == {"report"}


def test_only_the_cli_imports_the_top_level_package():
    """Its lazy exports make an importer's version depend on the whole package, so any edit would retrain."""
    importers = {
        path.relative_to(PACKAGE_DIRECTORY)
        for path in PACKAGE_DIRECTORY.rglob("*.py")
        if PACKAGE in find_imports(path, PACKAGE)
    }
    assert {path for path in importers if path.parts[0] != "cli"} == set()


@pytest.mark.parametrize(
    ("package", "exported_name", "edited_file", "submodule"),
    [
        (PACKAGE, "Lake", "lake/store.py", "errors"),
        (f"{PACKAGE}.fairness", "power", "fairness/planning.py", "config"),
    ],
)
def test_plugin_version_follows_lazy_exports(package_copy, package, exported_name, edited_file, submodule):
    sources = {
        "imports_package": f"import {package}",
        "imports_export": f"from {package} import {exported_name}",
        "binds_package": f"import {package}.{submodule}",
        "imports_submodule": f"from {PACKAGE}.errors import InputError",
    }
    for name, source in sources.items():
        (package_copy.parent / f"{name}.py").write_text(source)
    actual = find_changed_modules(package_copy, edited_file, {name: name for name in sources})
    assert actual == {"imports_package", "imports_export", "binds_package"}


@pytest.mark.parametrize(
    "statement",
    ["import sibling", "import os, sibling", "from sibling import VALUE", "if 1: import sibling as s"],
)
def test_plugin_version_follows_transitive_imports_within_one_process(statement, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "plugin.py").write_text(f"{statement}\n")
    (tmp_path / "sibling.py").write_text("from transitive import VALUE\n")
    (tmp_path / "transitive.py").write_text("VALUE = 1\n")
    (tmp_path / "unrelated.py").write_text("VALUE = 1\n")
    before = compute_code_version("plugin")
    (tmp_path / "unrelated.py").write_text("VALUE = 2\n")
    assert compute_code_version("plugin") == before
    replace_preserving_size_and_mtime(tmp_path / "transitive.py", b"1", b"2")
    assert compute_code_version("plugin") != before


def test_libraries_include_imports_inside_functions():
    assert {"scikit-learn", "shap"} <= compute_code_version(MODULES["model"]).libraries.keys()
    assert {"scipy", "statsmodels"} <= compute_code_version(MODULES["metrics"]).libraries.keys()


def test_libraries_are_named_by_distribution(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "two_imports.py").write_text("import numpy, yaml\n")
    assert {name.lower() for name in compute_code_version("two_imports").libraries} == {"numpy", "pyyaml"}
    assert "pywavelets" in map(str.lower, compute_code_version("asd_pd_assets.speech.models.bdhpd").libraries)
