"""Pretrained checkpoints, named by a hub ID (`owner/name`, `owner/name@revision`) or an absolute path."""

import hashlib
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from asd_pd_assets.errors import UnavailableError

HUB_TIMEOUT_SECONDS = 5
WEIGHT_FILE_NAMES = ("model.safetensors", "pytorch_model.bin")  # In order of preference.
CONFIG_FILE_NAMES = ("config.json", "preprocessor_config.json")
_REQUIRED_FILES = f"config.json and {' or '.join(WEIGHT_FILE_NAMES)}"
_SHA256_HEX_LENGTH = 64  # A hub commit has 40 digits.


@dataclass(init=False, unsafe_hash=True)
class CheckpointDirectory:
    """A local checkpoint directory that hashes the same wherever the project is copied.

    `path` is deliberately not a dataclass field, so `hash_value` omits it from task keys and fingerprints.
    The content enters those through `Checkpoint.revision` and `get_checkpoint_versions`.
    """

    name: str

    def __init__(self, path: Path) -> None:
        self.name, self.path = path.name, path

    def __str__(self) -> str:
        return str(self.path)


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint pinned to one revision."""

    setting: str  # The key of the study's `speech` section that selects it.
    name: str  # The hub repository, or the directory's base name.
    revision: str  # The hub commit, or the SHA-256 of the directory's files.
    directory: CheckpointDirectory | None = None

    def __str__(self) -> str:
        return f"{self.name}@{self.revision[:12]}"

    @property
    def is_local(self) -> bool:
        return len(self.revision) == _SHA256_HEX_LENGTH

    def find_directory(self, *candidates: str) -> Checkpoint:
        """Return a copy whose `directory` is the first absolute path in `candidates` with this revision."""
        for path in map(Path, candidates if self.is_local else ()):
            if path.is_absolute() and _is_complete(path) and _hash_directory(path) == self.revision:
                return replace(self, directory=CheckpointDirectory(path))
        return self

    def resolve_directory(self) -> Path:
        """Return the directory that holds exactly this revision, downloading a hub checkpoint if needed."""
        if not self.is_local:
            return _fetch_snapshot(self.setting, self.name, self.revision)
        path = self.directory.path if self.directory else None
        if path and _is_complete(path) and _hash_directory(path) == self.revision:
            return path
        raise self.create_error(
            f"the model needs revision {self.revision[:12]}, but the files have changed "
            f"or speech.{self.setting} no longer points to them"
        )

    def create_error(self, cause: str) -> UnavailableError:
        return _create_error(self.setting, str(self.directory or self.name), cause)


def list_checkpoint_files(setting: str, directory: Path) -> list[Path]:
    """Return the configuration and weight files in `directory`, or raise UnavailableError."""
    _require_complete(setting, directory)
    return _list_files(directory)


def get_hub_revision(setting: str, name: str, *, query_hub: bool = True) -> str | None:
    """Return the commit of the hub checkpoint `name`, without downloading it.

    A downloaded checkpoint is not checked for updates. For any other, the result is None unless `query_hub`.
    """
    repository, _, revision = name.partition("@")
    if snapshot := _find_cached_snapshot(repository, revision or None):
        return snapshot.name
    return _query_hub(setting, repository, revision or None)[0] if query_hub else None


def resolve_checkpoint(setting: str, name: str) -> Checkpoint:
    """Pin `name`, the value of `speech.<setting>`, to its current revision, downloading it if needed."""
    if (path := Path(name)).is_absolute():
        _require_complete(setting, path)
        return Checkpoint(setting, path.name, _hash_directory(path), CheckpointDirectory(path))
    repository, _, revision = name.partition("@")
    return Checkpoint(setting, repository, _fetch_snapshot(setting, repository, revision or None).name)


def _create_error(setting: str, name: str, cause: str) -> UnavailableError:
    return UnavailableError(
        f"Checkpoint {name} cannot be used: {cause}. "
        f"Set a hub checkpoint or a directory with `asd-pd set speech.{setting} NAME`."
    )


def _is_complete(directory: Path) -> bool:
    has_weights = any((directory / name).is_file() for name in WEIGHT_FILE_NAMES)
    return has_weights and (directory / "config.json").is_file()


def _require_complete(setting: str, directory: Path) -> None:
    if not _is_complete(directory):
        raise _create_error(setting, str(directory), f"it is not a directory with {_REQUIRED_FILES}")


def _list_files(directory: Path) -> list[Path]:
    paths = (directory / name for name in (*CONFIG_FILE_NAMES, *WEIGHT_FILE_NAMES))
    return [path for path in paths if path.is_file()]


def _hash_directory(directory: Path) -> str:
    return _hash_files(*((p, p.stat().st_size, p.stat().st_ctime_ns) for p in _list_files(directory)))


@cache
def _hash_files(*file_stats: tuple[Path, int, int]) -> str:
    """Hash the files of `(path, size, ctime)` tuples. Size and ctime only invalidate the cache."""
    digest = hashlib.sha256()
    for path, _, _ in file_stats:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _fetch_snapshot(setting: str, repository: str, revision: str | None) -> Path:
    return _find_cached_snapshot(repository, revision) or _download_snapshot(setting, repository, revision)


def _find_cached_snapshot(repository: str, revision: str | None) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    try:
        config_path = try_to_load_from_cache(repository, "config.json", revision=revision)
    except ValueError:  # An invalid repository ID, which `_query_hub` reports.
        return None
    if isinstance(config_path, str) and _is_complete(Path(config_path).parent):
        return Path(config_path).parent
    return None


def _query_hub(setting: str, repository: str, revision: str | None) -> tuple[str, list[str]]:
    """Return the commit and the files to download. Weights come last, so they mark a complete download."""
    from huggingface_hub import model_info

    try:
        info = model_info(repository, revision=revision, timeout=HUB_TIMEOUT_SECONDS)
    except Exception as error:  # The hub client's network errors share no base class across its versions.
        cause = "it is not downloaded, and the Hugging Face hub is unreachable or does not host it"
        raise _create_error(setting, repository, cause) from error
    remote_files = {file.rfilename for file in info.siblings or ()}
    weight_files = [name for name in WEIGHT_FILE_NAMES if name in remote_files]
    if not weight_files or "config.json" not in remote_files:
        raise _create_error(setting, repository, f"the repository must contain {_REQUIRED_FILES}")
    return str(info.sha), [*(name for name in CONFIG_FILE_NAMES if name in remote_files), weight_files[0]]


def _download_snapshot(setting: str, repository: str, revision: str | None) -> Path:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils import disable_progress_bars

    _, file_names = _query_hub(setting, repository, revision)
    disable_progress_bars()
    try:
        paths = [hf_hub_download(repository, name, revision=revision) for name in file_names]
    except Exception as error:
        raise _create_error(setting, repository, f"its download failed ({type(error).__name__})") from error
    return Path(paths[-1]).parent
