"""The settings of the simulated study, which a lake runs until it has a source."""

from typing import Any

# The sources' paths inside the lake's `simulated` directory.
SCREENING_FILE = "screening.csv"
IMPORT_FILE = "outside_model.csv"
SPEECH_MANIFESTS = {corpus: f"speech/{corpus}.csv" for corpus in ("north", "south", "clinic")}
PRIVATE_CORPUS = "clinic"

_FEW_EPOCHS = {"epochs": 8}
SIMULATED_SETTINGS: dict[str, Any] = {
    "screening": {
        "sources": [{"name": "simulated", "path": f"simulated/{SCREENING_FILE}"}],
        "parameters": {
            "random_forest": {"n_estimators": 30},
            "tabnet": _FEW_EPOCHS,
            "tab_transformer": _FEW_EPOCHS,
            "ft_transformer": _FEW_EPOCHS,
            "tabpfn": {"n_estimators": 1},
        },
        "grids": {
            "logistic": {"C": [0.1, 1.0]},
            "random_forest": {"n_estimators": [30, 60]},
            "adaboost": {"n_estimators": [25, 50]},
            "xgboost": {"n_estimators": [50, 100]},
            "mlp": {"alpha": [1e-4, 1e-2]},
            "tabnet": {"width": [8, 16]},
            "tab_transformer": {"dropout": [0.1, 0.2]},
            "ft_transformer": {"dropout": [0.1, 0.2]},
        },
    },
    "speech": {
        "sources": [
            {"name": corpus, "path": f"simulated/{path}", "private": corpus == PRIVATE_CORPUS}
            for corpus, path in SPEECH_MANIFESTS.items()
        ],
        "encoder": "facebook/wav2vec2-base-960h",
        "finetune_encoder": "facebook/wav2vec2-base-960h",
        "image_model": "timm/inception_v3.tv_in1k",
        "encoder_layer": 2,
        "seeds": [42],
        "epochs": 2,
        "crop_seconds": 1.0,
        "image_size": 96,
        "keep_weights": "first_fold",
    },
    "imports": [
        {
            "name": "outside_model",
            "path": f"simulated/{IMPORT_FILE}",
            "score": "score",
            "threshold": 0.5,
            "groups": ["sex"],
        }
    ],
}


def apply_simulated_settings(values: dict[str, Any]) -> dict[str, Any]:
    """Return the simulated study's settings, overridden by `values`: a parsed study.toml without sources."""
    return _merge_settings(SIMULATED_SETTINGS, _drop_sources(values))


def _merge_settings(base: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in overrides.items():
        are_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merge_settings(base[key], value) if are_tables else value
    return merged


def _drop_sources(values: dict[str, Any]) -> dict[str, Any]:
    """Drop the source lists, since an empty one would override the simulated sources."""
    return {
        key: _drop_sources(value) if isinstance(value, dict) else value
        for key, value in values.items()
        if key not in ("sources", "imports")
    }
