"""Changing one setting of the study."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from asd_pd_assets.api.managed_files import save_managed_files
from asd_pd_assets.compute.hashing import hash_bytes
from asd_pd_assets.errors import InputError
from asd_pd_assets.lake.store import LakeLike, to_lake
from asd_pd_assets.python_hints import add_python_hints
from asd_pd_assets.screening.models.estimator_references import check_import_path
from asd_pd_assets.screening.training.model_selection import select_model_specs
from asd_pd_assets.speech.models import registry as speech_registry
from asd_pd_assets.study.file import set_value
from asd_pd_assets.study.sections.screening_protocol import ScreeningSettings
from asd_pd_assets.study.study import Study

_ESTIMATORS_KEY = "screening.estimators"


@dataclass(frozen=True)
class Setting:
    """A setting as study.toml stores it.

    Attributes:
        key: The dotted key.
        value: The value; None for the default. An estimator's value is its file, relative to the lake.
    """

    key: str
    value: Any


@add_python_hints()
def set_setting(lake: LakeLike, key: str, value: Any) -> Setting:
    """Change one setting in study.toml, as `asd-pd set` does. The next run recomputes what depends on it.

    Args:
        lake: The lake or its directory, which is created if necessary.
        key: A dotted key, such as `screening.protocol`.
        value: A string, number, boolean, path, list or dict; NumPy values are converted. None restores the
            default. `screening.estimators.NAME` also takes a configured scikit-learn classifier or Pipeline,
            which is saved in the lake.

    Returns:
        The setting as it is stored.

    Raises:
        InputError: If `key` is unknown or `value` is invalid. Nothing is changed, and no lake is created.
    """
    lake, files = to_lake(lake), {}
    parent_key, _, name = key.rpartition(".")
    if parent_key == _ESTIMATORS_KEY and not isinstance(value, str | os.PathLike | None):
        from asd_pd_assets.screening.models.plugin import serialize_estimator

        _validate_estimator_name(name)
        content = serialize_estimator(value)
        path = lake.estimators / f"{hash_bytes(content)}.skops"
        files[path], value = content, path.relative_to(lake.root).as_posix()
    elif parent_key == _ESTIMATORS_KEY and isinstance(value, str):
        check_import_path(value)
    value = None if value is None else _to_toml_value(value, key)
    with save_managed_files(lake, files):
        set_value(lake.root, key, value, check=_validate_models)
    return Setting(key, value)


def _validate_models(study: Study) -> None:
    """Raise InputError for an unknown model name or an invalid grid."""
    select_model_specs(study.screening)
    speech_registry.select_model_specs(study.speech)


def _validate_estimator_name(name: str) -> None:
    """Reject `name` before the estimator is saved, since saving it creates the lake."""
    try:
        select_model_specs(ScreeningSettings(estimators={name: "sklearn.dummy.DummyClassifier"}))
    except ValidationError as error:
        raise InputError(f"{_ESTIMATORS_KEY}: {error.errors()[0]['msg']}, but got {name!r}.") from None


def _to_toml_value(value: Any, key: str) -> Any:
    if hasattr(value, "tolist"):  # A NumPy scalar or array, or a pandas Series.
        value = value.tolist()
    match value:
        case str() | int() | float():
            return value
        case os.PathLike():
            return os.fspath(value)
        case Mapping():
            return {str(name): _to_toml_value(item, f"{key}.{name}") for name, item in value.items()}
        case list() | tuple() | range():
            return [_to_toml_value(item, key) for item in value]
    hint = f" An estimator is set as {_ESTIMATORS_KEY}.NAME." if hasattr(value, "fit") else ""
    raise InputError(
        f"{key}: study.toml stores strings, numbers, booleans, lists and dicts, but got {value!r}.{hint}"
    )
