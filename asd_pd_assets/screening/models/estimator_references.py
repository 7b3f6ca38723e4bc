"""What a value of `screening.estimators` refers to. Nothing here imports the user's code or a library."""

import json
import sys
import zipfile
from collections.abc import Iterator
from importlib import util
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

from asd_pd_assets.errors import InputError, UnavailableError

SCHEMA_NAME = "schema.json"  # The member of a skops archive that describes its objects.
IMPORTABLE_RULE = (
    "worker processes import an estimator's classes and functions, so define them at the top level of a "
    ".py file that is installed or on sys.path"
)


def get_package_name(import_path: str) -> str:
    """Return the top-level module of `import_path`."""
    return import_path.replace(":", ".").partition(".")[0]


def find_package(name: str) -> ModuleSpec | None:
    """Return the spec of the top-level module `name`, or None if another process could not import it."""
    if name == "__main__" or not name.isidentifier():
        return None
    try:
        return util.find_spec(name)
    except ValueError:  # The module was created at run time and has no spec.
        return None


def check_import_path(import_path: str) -> None:
    """Raise InputError if `import_path` names an object of a notebook or of the running script."""
    if get_package_name(import_path) == "__main__":
        raise InputError(f"{import_path} is defined in a notebook or script, but {IMPORTABLE_RULE}.")


def list_packages(estimator: str | Path) -> list[str]:
    """Return the importable top-level modules, outside the standard library, that `estimator` names."""
    return [name for name in _list_named_packages(estimator) if find_package(name)]


def require_estimator(estimator: str | Path) -> None:
    """Raise UnavailableError if the file of `estimator`, or a package that it names, is missing."""
    if isinstance(estimator, Path) and not estimator.is_file():
        raise UnavailableError(f"The stored estimator {estimator} does not exist. Set the estimator again.")
    for name in _list_named_packages(estimator):
        if name == "__main__":
            raise UnavailableError(f"{estimator} refers to a notebook or script, but {IMPORTABLE_RULE}.")
        if not find_package(name):
            raise UnavailableError(f"{name} is not installed, or not on PYTHONPATH.")


def iter_schema_nodes(value: Any) -> Iterator[dict[str, Any]]:
    """Yield the description of every object in `value`, a skops schema, children first."""
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from iter_schema_nodes(child)
    if isinstance(value, dict) and isinstance(value.get("__loader__"), str):
        yield value


def _list_named_packages(estimator: str | Path) -> list[str]:
    if isinstance(estimator, str):
        return [get_package_name(estimator)]
    try:
        with zipfile.ZipFile(estimator) as archive:
            schema = json.loads(archive.read(SCHEMA_NAME))
    except Exception:  # The task that loads a damaged file reports the error, for that model alone.
        return []
    names = {get_package_name(str(node.get("__module__"))) for node in iter_schema_nodes(schema)}
    return sorted(names - sys.stdlib_module_names)
