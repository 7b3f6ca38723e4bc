"""A stored speech model: one safetensors file of arrays and a JSON header, with no import path."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from asd_pd_assets.compute.task import Arrays
from asd_pd_assets.errors import InputError
from asd_pd_assets.speech.models.checkpoints import Checkpoint

MODEL_FILE_SUFFIX = ".safetensors"
_HEADER_KEY = "asd_pd_speech_model"
# Without `directory`, so that the file does not depend on the project's location.
_CHECKPOINT_KEYS = ("setting", "name", "revision")


@dataclass(frozen=True)
class ModelFile:
    name: str
    parameters: Mapping[str, Any]
    features: Mapping[str, Mapping[str, Any]]
    threshold: float
    weights: Arrays

    def to_bytes(self) -> bytes:
        from safetensors.numpy import save

        header = {name: value for name, value in vars(self).items() if name != "weights"}
        weights = {name: np.asarray(value, order="C") for name, value in self.weights.items()}
        return save(weights, {_HEADER_KEY: json.dumps(header, default=_encode_checkpoint)})

    @classmethod
    def read(cls, path: Path, settings: Mapping[str, Any] | None = None) -> Self:
        """Read the file at `path`. `settings`, the study's `speech` section, locates local checkpoints."""
        from safetensors import SafetensorError, safe_open

        decode = partial(_decode_checkpoint, settings=settings or {})
        try:
            with safe_open(path, "numpy") as file:
                header = json.loads((file.metadata() or {})[_HEADER_KEY], object_hook=decode)
                names = file.keys()
                return cls(**header, weights={name: file.get_tensor(name) for name in names})
        except (OSError, SafetensorError, KeyError, ValueError, TypeError) as error:
            raise InputError(f"{path} is missing, damaged or not a stored speech model.") from error


def _encode_checkpoint(value: object) -> dict[str, str]:
    if not isinstance(value, Checkpoint):
        raise TypeError(f"Model parameters must be JSON values, but got a {type(value).__name__}.")
    return {key: getattr(value, key) for key in _CHECKPOINT_KEYS}


def _decode_checkpoint(values: dict[str, Any], settings: Mapping[str, Any]) -> Any:
    if values.keys() != set(_CHECKPOINT_KEYS):
        return values
    checkpoint = Checkpoint(**values)
    # In the files of earlier releases, `name` is the directory's absolute path.
    return checkpoint.find_directory(settings.get(checkpoint.setting, ""), checkpoint.name)
