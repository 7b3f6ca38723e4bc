"""A directory that the product shares with the user, with a manifest of the files that it wrote there."""

import json
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path

from asd_pd_assets.compute.hashing import hash_bytes, hash_path
from asd_pd_assets.errors import InputError
from asd_pd_assets.files import delete_directory_if_empty, replace_file


class ManagedDirectory:
    """Replaces and deletes only files whose content the manifest records. An edited file is the user's.

    Args:
        root: The directory. Other paths are relative to it.
        purpose: Names the manifest, so that several kinds of output can share `root`.
    """

    def __init__(self, root: Path, purpose: str) -> None:
        self.root = root
        self.manifest_path = root / f".asd-pd-{purpose}.json"

    def read_manifest(self) -> dict[Path, list[str]]:
        """Return each recorded path with its hashes: two while a replacement is in progress, else one."""
        try:
            entries = json.loads(self.manifest_path.read_bytes()).items()
        except FileNotFoundError, ValueError, AttributeError:
            return {}
        manifest = {Path(name): hashes for name, hashes in entries}
        return {
            path: hashes for path, hashes in manifest.items() if not path.anchor and ".." not in path.parts
        }

    def find_owned_files(self) -> set[Path]:
        """Return the recorded files that exist and are unedited."""
        manifest = self.read_manifest()
        return {path for path, hashes in manifest.items() if hash_path(self.root / path) in hashes}

    def record_files(self, paths: Iterable[Path]) -> None:
        """Replace the manifest with the current content of `paths`."""
        self._write_manifest({path: [hash_path(self.root / path)] for path in paths})

    def write_files(
        self,
        files: Mapping[Path, bytes],
        *,
        overwrite: bool = False,
        is_superseded: Callable[[Path], bool] = lambda path: True,
        advice: str = "Move it elsewhere.",
    ) -> None:
        """Write `files`, and delete the previous ones that they supersede.

        Args:
            files: The content of each path.
            overwrite: Whether to replace a user's file at one of these paths, instead of raising InputError.
            is_superseded: Whether to delete an owned file that is not among `files`.
            advice: The last sentence of the error message.
        """
        manifest, owned = self.read_manifest(), self.find_owned_files()
        hashes = {path: [hash_bytes(content)] for path, content in files.items()}
        for path in () if overwrite else sorted(files.keys() - owned):
            if (self.root / path).exists() and hash_path(self.root / path) not in hashes[path]:
                raise InputError(
                    f"{self.root / path} was edited or was not written by asd-pd, so it is not replaced. "
                    f"{advice}"
                )
        # Recorded before the writes, so that the files of an interrupted call are still owned.
        self._write_manifest(manifest | {path: manifest.get(path, []) + hashes[path] for path in files})
        for path, content in files.items():
            replace_file(self.root / path, content)
        superseded = set(filter(is_superseded, owned - files.keys()))
        self._delete_paths(superseded)
        self._write_manifest({path: manifest[path] for path in owned - superseded} | hashes)

    def delete_files(self) -> None:
        """Delete the owned files, then the manifest."""
        self._delete_paths(self.find_owned_files())
        self.delete_manifest()

    def delete_manifest(self) -> None:
        """Leave the remaining files to the user."""
        self.manifest_path.unlink(missing_ok=True)
        delete_directory_if_empty(self.root)

    def _delete_paths(self, paths: Collection[Path]) -> None:
        for path in paths:
            (self.root / path).unlink()
        for directory in sorted({parent for path in paths for parent in path.parents[:-1]}, reverse=True):
            delete_directory_if_empty(self.root / directory)

    def _write_manifest(self, manifest: Mapping[Path, list[str]]) -> None:
        entries = {path.as_posix(): hashes for path, hashes in sorted(manifest.items())}
        replace_file(self.manifest_path, json.dumps(entries, indent=0).encode())
