"""The key and the manifest of a stored partition."""

import json
from dataclasses import asdict, dataclass, field
from typing import NamedTuple, Self

# The JSON key of each field of PartitionManifest. Changing a key changes the lake format.
_JSON_KEYS = {
    "fingerprint": "fingerprint",
    "content_hash": "digest",
    "row_count": "rows",
    "file_sizes": "files",
    "task_keys": "tasks",
    "reason": "reason",
    "model_status": "hold",
    "needs_retry": "retry",
    "duration_seconds": "seconds",
}
_FIELD_NAMES = {key: name for name, key in _JSON_KEYS.items()}


class AssetPartitionKey(NamedTuple):
    """One partition of one asset. `partition` is "" for an unpartitioned asset."""

    asset: str
    partition: str

    @property
    def table(self) -> str:
        return self.asset.rpartition("/")[2]


class ModelStatus(NamedTuple):
    """The cause of a model's missing results. `status` is `unavailable`, `skipped` or `failed`."""

    status: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class PartitionManifest:
    """Marks a Parquet file as written by a run. A file that does not match its manifest is recomputed.

    Attributes:
        fingerprint: The hash of each input and setting, of the libraries and of the code.
        content_hash: The hash of the Parquet file.
        row_count: The number of rows in the Parquet file.
        file_sizes: The size of each further file of the partition, by its path relative to the lake.
        task_keys: The cache keys of the tasks that the partition was computed from.
        reason: The cause of an empty partition.
        model_status: Set when the partition is a placeholder for a model without results.
        needs_retry: Whether the computation or a blocking check failed, so that it is always stale.
        duration_seconds: The processor time that the computation took.
    """

    fingerprint: dict[str, str]
    content_hash: str = ""
    row_count: int = 0
    file_sizes: dict[str, int] = field(default_factory=dict)
    task_keys: list[str] = field(default_factory=list)
    reason: str | None = None
    model_status: ModelStatus | None = None
    needs_retry: bool = False
    duration_seconds: float = 0.0

    def to_bytes(self) -> bytes:
        return json.dumps({_JSON_KEYS[name]: value for name, value in asdict(self).items()}).encode()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Parse `content`. Raises KeyError, TypeError or ValueError if it is not a manifest."""
        values = {_FIELD_NAMES[key]: value for key, value in dict(json.loads(content)).items()}
        status = values.pop("model_status")
        return cls(**values, model_status=status and ModelStatus(*status))
