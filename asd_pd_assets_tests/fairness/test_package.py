"""The package's exports, imports and documentation."""

import inspect
import subprocess
import sys

import pytest

from asd_pd_assets import fairness
from asd_pd_assets.compute.code_version import compute_code_version
from asd_pd_assets.compute.imports import find_imports
from asd_pd_assets.fairness.figures import forest_plot, power_plot
from asd_pd_assets_tests.manual import ROOT, read_code_blocks

EXPORTS = [getattr(fairness, name) for name in fairness.__all__]


def list_loaded_modules(program):
    command = [sys.executable, "-c", f"import sys\n{program}\nprint(*sys.modules)"]
    return set(subprocess.check_output(command, text=True).split())


def test_importing_terms_loads_no_numerical_library():
    modules = list_loaded_modules("import asd_pd_assets.fairness.terms")
    assert modules.isdisjoint({"numpy", "polars", "scipy"})


def test_code_version_of_terms_excludes_numerical_libraries():
    assert compute_code_version("asd_pd_assets.fairness.terms").libraries == {}
    assert {"numpy", "polars", "scipy"} <= compute_code_version("asd_pd_assets.fairness").libraries.keys()


def test_importing_lake_tables_does_not_load_scipy():
    assert "scipy" not in list_loaded_modules("import asd_pd_assets.evaluation.fairness_tables")


def test_audit_and_power_load_no_heavy_library():
    modules = list_loaded_modules(
        "import polars as pl\n"
        "from asd_pd_assets import fairness\n"
        "rows = pl.DataFrame({'label': [0, 1] * 4, 'score': [0.2, 0.7] * 4, 'group': list('aaaabbbb')})\n"
        "fairness.audit(rows, label='label', score='score', threshold=0.5, group='group')\n"
        "fairness.power(metric='sensitivity', sensitivity=1)"
    )
    assert "scipy.special" in modules
    assert modules.isdisjoint(
        {"dagster", "torch", "scipy.stats", "pandas", "pydantic", "sklearn", "statsmodels", "matplotlib"}
    )


@pytest.mark.parametrize(
    ("subpackage", "allowed"), [("fairness", {"errors", "readers"}), ("readers", {"errors"})]
)
def test_subpackage_imports_only_lower_layers(subpackage, allowed):
    imported = {
        name.split(".")[1]
        for path in (ROOT / "asd_pd_assets" / subpackage).rglob("*.py")
        for name in find_imports(path, "asd_pd_assets")
        if name.startswith("asd_pd_assets.")
    }
    assert imported == {subpackage, *allowed}


def test_lazy_exports_are_listed_and_unknown_names_raise():
    assert [export.__name__ for export in EXPORTS] == fairness.__all__
    assert set(fairness.__all__) <= set(dir(fairness))
    with pytest.raises(AttributeError, match="no attribute 'audits'"):
        _ = fairness.audits


@pytest.mark.parametrize(
    "public", [*(export for export in EXPORTS if export is not fairness.InputError), forest_plot, power_plot]
)
def test_public_docstring_describes_every_parameter(public):
    docstring = inspect.getdoc(public)
    assert [name for name in inspect.signature(public).parameters if f"\n    {name}: " not in docstring] == []


def test_manual_examples_run():
    examples = read_code_blocks("docs/fairness.md", "python")
    assert examples
    exec("\n".join(examples), {})
