"""Resolution of TabPFN's checkpoint file, without loading torch or TabPFN."""

import hashlib
import os
import time
from pathlib import Path

from asd_pd_assets.errors import UnavailableError
from asd_pd_assets.screening.models.base import Parameters

_HUB_PREFIX = "hf://"
_TIMEOUT_SECONDS = 15
# Each of TabPFN's assets resolves the checkpoint, and would otherwise wait for its own timeout.
_RETRY_DELAY_SECONDS = 60

_failure_times: dict[str, float] = {}  # Of the last download, by location.


def resolve_checkpoint(parameters: Parameters) -> Path:
    """Return the file that the `checkpoint` parameter names: hf://OWNER/REPOSITORY/FILE or a path."""
    checkpoint = str(parameters["checkpoint"])
    if checkpoint.startswith(_HUB_PREFIX):
        return _download_from_hub(checkpoint.removeprefix(_HUB_PREFIX))
    path = Path(checkpoint).expanduser()
    # For a missing file, TabPFN would download other weights.
    if not path.is_file():
        raise UnavailableError(f"the checkpoint {checkpoint} is not a file")
    return path


def hash_checkpoint(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def describe_checkpoint(parameters: Parameters) -> str:
    path = resolve_checkpoint(parameters)
    return f"{path.name} (sha256 {hash_checkpoint(path).hex()[:16]})"


def _download_from_hub(location: str) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub as hub

    owner, _, remainder = location.partition("/")
    name, _, filename = remainder.partition("/")
    repository = f"{owner}/{name}"
    unavailable = UnavailableError(
        f"the weights could not be downloaded from {repository} on Hugging Face; "
        "screening.parameters.tabpfn.checkpoint can name a local copy"
    )
    try:
        cached = hub.try_to_load_from_cache(repository, filename)
        if isinstance(cached, str):
            return Path(cached)
        if (
            location not in _failure_times
            or time.monotonic() - _failure_times[location] > _RETRY_DELAY_SECONDS
        ):
            # Without a network, a download retries for many seconds. This request fails after one attempt.
            hub.get_hf_file_metadata(hub.hf_hub_url(repository, filename), timeout=_TIMEOUT_SECONDS)
            return Path(hub.hf_hub_download(repository, filename))
    except Exception as error:  # The hub's errors and its HTTP client's have no common base class.
        _failure_times[location] = time.monotonic()
        raise unavailable from error
    raise unavailable
