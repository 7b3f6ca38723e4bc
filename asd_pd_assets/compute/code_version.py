"""A module's code version: a digest of its transitive imports, and the versions of their libraries.

Imports are found by parsing the source, so no library is loaded and no version number is kept by hand.
`from a.b import c` does not depend on `a/__init__.py`, so a package's lazy exports affect only the modules
that import the package itself.
"""

import importlib
import py_compile
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import metadata, util
from pathlib import Path

from asd_pd_assets.compute.hashing import hash_bytes, hash_path, hash_value
from asd_pd_assets.compute.imports import find_imports, get_distribution_versions
from asd_pd_assets.errors import RunError

PACKAGE = "asd_pd_assets"
_PACKAGE_DIRECTORY = Path(__file__).parents[1]

# The digest of each source file when this process last read it.
_package_file_digests: dict[Path, str] = {}
_user_file_digests: dict[Path, str] = {}


@dataclass(frozen=True)
class CodeVersion:
    code: str
    libraries: dict[str, str]


def compute_code_version(module: str) -> CodeVersion:
    """Return the version of `module`, which is part of this package, a library, or a user's own code."""
    scan = _scan_package_module if is_package_module(module) else _scan_user_module
    code, import_names = scan(module)
    return CodeVersion(code, _get_library_versions(import_names))


def is_package_module(module: str) -> bool:
    return module.partition(".")[0] == PACKAGE


def compute_package_versions() -> tuple[dict[str, str], dict[str, str]]:
    """Return the digest of each subpackage, and the version of every library that the package imports."""
    digests, import_names = {}, set()
    for directory in sorted(path.parent for path in _PACKAGE_DIRECTORY.glob("*/__init__.py")):
        scans = [_scan_package_file(path) for path in sorted(directory.rglob("*.py"))]
        digests[directory.name] = hash_value([file_digest for file_digest, _ in scans])
        import_names |= {name.partition(".")[0] for _, imported in scans for name in imported}
    return digests, _get_library_versions(import_names)


def hash_installation() -> str:
    """Return a digest of every source file of the package, and of the version of every installed library."""
    digests = [(str(path), _scan_package_file(path)[0]) for path in sorted(_PACKAGE_DIRECTORY.rglob("*.py"))]
    return hash_bytes(repr([digests, get_distribution_versions()]).encode())


def require_unchanged_package() -> None:
    """Raise RunError if a source file has changed, since new workers would then run different code."""
    for path, expected in list(_package_file_digests.items()):
        if hash_path(path) != expected:
            raise RunError(f"{path} changed after this process loaded asd-pd. Restart Python.")


@cache
def _scan_package_module(module: str) -> tuple[str, frozenset[str]]:
    """Return the digest of the package files that `module` transitively imports, and their other imports."""
    digests, import_names, pending = {}, set(), [module]
    while pending:
        name = pending.pop()
        if not is_package_module(name):
            import_names.add(name.partition(".")[0])
            continue
        for path in _find_package_files(name):
            if path not in digests:
                digests[path], imported = _scan_package_file(path)
                pending += imported
    return hash_value([file_digest for _, file_digest in sorted(digests.items())]), frozenset(import_names)


@cache
def _find_package_files(module: str) -> list[Path]:
    """Return the source files of `module`. The suffix `.*` adds a package's direct submodules."""
    stem = _PACKAGE_DIRECTORY.joinpath(*module.removesuffix(".*").split(".")[1:])
    children = sorted(stem.glob("*.py")) if module.endswith(".*") else []
    return [path for path in (stem / "__init__.py", Path(f"{stem}.py"), *children) if path.is_file()]


@cache
def _scan_package_file(path: Path) -> tuple[str, list[str]]:
    _package_file_digests[path] = hash_path(path)
    return hash_value([path, *_list_templates(path.parent)]), find_imports(path, PACKAGE)


@cache
def _list_templates(directory: Path) -> list[Path]:
    return sorted(directory.glob("templates/*"))


def _scan_user_module(module: str) -> tuple[str, frozenset[str]]:
    """Like `_scan_package_module`, but never cached: a user may edit code between two runs of one process."""
    importlib.invalidate_caches()
    files: dict[str, list[Path]] = {}
    package_code, import_names, pending = set(), set[str](), [module]
    while pending:
        name = pending.pop()
        top_name = name.partition(".")[0]
        if is_package_module(name):
            code, imported = _scan_package_module(name)
            package_code.add(code)
            import_names |= imported
        elif top_name not in files and top_name not in sys.stdlib_module_names:
            files[top_name] = _find_user_files(top_name)
            pending += [imported for path in files[top_name] for imported in find_imports(path, PACKAGE)]
    _discard_outdated_modules({name: paths for name, paths in files.items() if paths})
    return hash_value([module, sorted(files.items()), package_code]), frozenset({*import_names, *files})


def _find_user_files(top_name: str) -> list[Path]:
    """Return the source files of a top-level module or package; none for a released library."""
    # Finding a submodule would import its package, so only the top level is looked up.
    spec = None if top_name == "__main__" else util.find_spec(top_name)
    if spec is None:
        return []
    origin = [spec.origin] if spec.origin and spec.has_location else []
    locations = list(map(Path, spec.submodule_search_locations or origin))
    distributions = get_distribution_versions().get(top_name, {})
    is_in_site_packages = all({"site-packages", "dist-packages"} & set(path.parts) for path in locations)
    # An install from a directory or a repository has direct_url.json, and can change at the same version.
    is_direct_install = any(
        metadata.distribution(name).read_text("direct_url.json") for name in distributions
    )
    if distributions and is_in_site_packages and not is_direct_install:
        return []
    return [file for path in locations for file in (sorted(path.rglob("*.py")) if path.is_dir() else [path])]


def _discard_outdated_modules(files: dict[str, list[Path]]) -> None:
    """Make the next import of these top-level names, in any process, execute their current source."""
    digests = {path: hash_path(path) for paths in files.values() for path in paths}
    if any(_user_file_digests.get(path, current) != current for path, current in digests.items()):
        for name in [name for name in list(sys.modules) if name.partition(".")[0] in files]:
            sys.modules.pop(name, None)
    _user_file_digests.update(digests)
    for path in digests:
        # Python validates bytecode by source size and mtime in whole seconds, which can miss an edit.
        with suppress(OSError):
            if Path(util.cache_from_source(path)).stat().st_mtime_ns <= path.stat().st_ctime_ns:
                py_compile.compile(str(path), quiet=2)


def _get_library_versions(import_names: Iterable[str]) -> dict[str, str]:
    versions = get_distribution_versions()
    names = set(import_names) - sys.stdlib_module_names - {PACKAGE}
    return dict(sorted(item for name in names for item in versions.get(name, {}).items()))
