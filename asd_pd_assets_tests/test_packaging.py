import ast
import sys
import tomllib
from importlib import metadata
from itertools import chain
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "asd_pd_assets"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]


def list_imported_packages(path):
    nodes = list(ast.walk(ast.parse(path.read_bytes())))
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    return [name.partition(".")[0] for name in names]


def test_wheel_holds_every_file_of_the_package():
    included = {Path(file.path) for file in WheelBuilder(str(ROOT)).recurse_included_files()}
    expected = {path for path in PACKAGE.rglob("*") if path.is_file() and "__pycache__" not in path.parts}
    assert PACKAGE / "report/templates/style.css" in expected
    assert included == expected


def test_every_imported_library_is_a_dependency():
    declared = {Requirement(text).name for text in (*PROJECT["dependencies"], *EXTRAS["cluster"])}
    imported = set(chain.from_iterable(map(list_imported_packages, PACKAGE.rglob("*.py"))))
    distributions = metadata.packages_distributions()
    libraries = imported - sys.stdlib_module_names - {PACKAGE.name}
    assert not [
        name for name in libraries if declared.isdisjoint(map(canonicalize_name, distributions[name]))
    ]


def test_every_lower_bound_is_the_tested_version():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    for requirement in map(Requirement, chain(PROJECT["dependencies"], *EXTRAS.values())):
        assert f">={pins[requirement.name]}" in map(str, requirement.specifier), requirement
