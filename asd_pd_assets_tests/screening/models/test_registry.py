"""The registry as a whole. test_contract.py covers each model."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from asd_pd_assets.screening.models.registry import MODEL_SPECS

MANUAL_PAGE = Path(__file__).parents[3] / "docs" / "screening-models.md"


def parse_grid(cell):
    """Parse a table cell such as "`C` 0.1, 1; `class_weight` none, balanced"."""
    axes = re.findall(r"`(\w+)` ([^;]+)", cell)
    quoted = {name: re.sub(r"\b[a-z]{2,}\b", r'"\g<0>"', values) for name, values in axes}
    return {name: tomllib.loads(f"axis = [{values}]")["axis"] for name, values in quoted.items()}


def test_documented_grids_equal_the_registered_grids():
    first_table = MANUAL_PAGE.read_text().partition("\n## ")[0]
    rows = re.findall(r"^\| `(\w+)` \| [^|]+ \| ([^|]+) \|", first_table, re.MULTILINE)
    assert rows
    for name, cell in rows:
        assert MODEL_SPECS[name].grid == parse_grid(cell), name


@pytest.mark.parametrize(
    ("module", "forbidden"),
    [
        ("training.model_selection", {"torch", "sklearn", "xgboost", "shap", "scipy", "huggingface_hub"}),
        *(
            (module, {"asd_pd_assets.screening.training.fitting", "sklearn", "pandas"})
            for module in ("training.holdout", "analysis.importance", "analysis.robustness")
        ),
    ],
)
def test_import_loads_no_model_library_or_fitting_code(module, forbidden):
    program = f"import sys, asd_pd_assets.screening.{module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not forbidden & set(loaded)
