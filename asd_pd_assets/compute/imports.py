"""The modules that a source file imports, and the installed distributions that provide them."""

import ast
import os
import sys
from collections.abc import Iterator
from importlib import metadata
from itertools import accumulate
from pathlib import Path

from asd_pd_assets.compute.hashing import hash_bytes, hash_path, hash_value
from asd_pd_assets.compute.memo import memoize

# Part of every memo key, so that editing this module invalidates its memoized results.
_MODULE_DIGEST = hash_bytes(Path(__file__).read_bytes())


def find_imports(path: Path, package: str) -> list[str]:
    """Return the absolute imports anywhere in `path`, and its strings that name a module of `package`.

    `from a import b` gives both `a` and `a.b`, since `b` may be a submodule. So does `import a.b`, since it
    binds `a`. Imports inside functions and under `TYPE_CHECKING` are included, which covers lazy exports.
    An import from outside `package` is reduced to its top-level name.
    """
    key = hash_value([_MODULE_DIGEST, hash_path(path), package])
    names = (
        name if name.startswith(f"{package}.") else name.partition(".")[0]
        for name in _iter_imports(path, package)
    )
    return memoize(key, lambda: sorted(set(names)))


def _iter_imports(path: Path, package: str) -> Iterator[str]:
    try:
        tree = ast.parse(path.read_bytes())
    except SyntaxError, ValueError:
        return  # The task that imports the module reports the error.
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=aliases):
                for alias in aliases:
                    parents = [] if alias.asname else accumulate(alias.name.split("."), "{}.{}".format)
                    yield from (alias.name, *parents)
            case ast.ImportFrom(module=str(module), names=aliases, level=0):
                yield from (module, *(f"{module}.{alias.name}" for alias in aliases))
            case ast.Constant(value=str(text)) if text.startswith(f"{package}."):
                # Registries name a module, or a package whose module is chosen at run time, as a string.
                yield f"{text.partition(':')[0]}.*"


def get_distribution_versions() -> dict[str, dict[str, str]]:
    """Return, for each top-level import name, the versions of the distributions that provide it."""
    # Reading all metadata takes over 0.5 s. Every install changes a metadata directory's name.
    metadata_directories = [
        name
        for directory in filter(os.path.isdir, sys.path)
        for name in os.listdir(directory)  # noqa: PTH208
        if name.endswith((".dist-info", ".egg-info"))
    ]
    key = hash_value([_MODULE_DIGEST, sys.prefix, " ".join(sorted(metadata_directories))])
    return memoize(key, _read_distribution_versions)


def _read_distribution_versions() -> dict[str, dict[str, str]]:
    return {
        import_name: {name: metadata.version(name) for name in sorted(filter(None, names))}
        for import_name, names in sorted(metadata.packages_distributions().items())
    }
