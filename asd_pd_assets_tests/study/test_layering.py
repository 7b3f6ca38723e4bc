from pathlib import Path

import pytest

import asd_pd_assets
from asd_pd_assets.compute.imports import find_imports

# From low to high.
LAYERS = ("compute", "lake", "readers", "fairness", "study", "sources")


@pytest.mark.parametrize("layer", ["lake", "study", "sources"])
def test_layer_imports_only_lower_layers(layer):
    paths = (Path(asd_pd_assets.__file__).parent / layer).rglob("*.py")
    modules = {name for path in paths for name in find_imports(path, "asd_pd_assets")}
    imported = {name.split(".")[1] for name in modules if name.startswith("asd_pd_assets.")}
    assert "errors" in imported
    assert imported <= {"errors", "files", "python_hints", *LAYERS[: LAYERS.index(layer) + 1]}
