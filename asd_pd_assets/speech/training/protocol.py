"""One training run: fit the model, select a threshold on the validation set, and score the test set."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

import numpy as np
from numpy.typing import NDArray

from asd_pd_assets.compute.task import ARTIFACT, Arrays, convert_bytes_to_array
from asd_pd_assets.errors import InputError, UnavailableError
from asd_pd_assets.speech.features.names import FEATURE_GROUPS
from asd_pd_assets.speech.models.base import Examples, Recording, Scores, SpeechModel
from asd_pd_assets.speech.training.model_file import ModelFile

_WEIGHTS_PREFIX = "weights."


@dataclass(frozen=True)
class ModelConfig:
    """Everything that determines a trained model, except its training data and seed."""

    name: str
    import_path: str
    parameters: Mapping[str, Any]  # Keyword arguments of the class.
    features: Mapping[str, Mapping[str, Any]]  # The extractor's keyword arguments, by feature set.
    has_attention: bool = False
    code_version: object = None  # Of the class. It enters the task key, so an edit retrains the model.


def train_and_score(
    config: ModelConfig,
    train: Examples,
    validation: Examples,
    test: Sequence[Recording],
    seed: int,
    include_model: bool,
) -> Arrays:
    """Return `threshold`, `choices` (JSON) and `scores` (for `validation`, followed by `test`).

    With `include_model`, `ARTIFACT` holds the model file. With `config.has_attention`, the result
    holds `attention`, or, if computing that raised, the weights that `recompute_attention` needs.
    """
    if len(set(train.labels)) < 2:
        raise InputError("Training needs both patients and controls, but the training set has one class.")
    model = build_model(config.import_path, config.parameters)
    fitted = model.fit(train, validation, seed)
    scores = compute_scores(model, fitted.weights, [*validation.recordings, *test])
    threshold = select_threshold(validation.labels, scores[: len(validation.labels)])
    result = {
        "scores": scores,
        "threshold": np.array(threshold),
        "choices": np.array(json.dumps(dict(fitted.choices))),
    }
    if include_model:
        model_file = ModelFile(config.name, config.parameters, config.features, threshold, fitted.weights)
        result[ARTIFACT] = convert_bytes_to_array(model_file.to_bytes())
    if config.has_attention:
        # Computed here because most runs discard their weights.
        try:
            result["attention"] = _compute_attention(model, fitted.weights, test)
        except Exception:  # The scores must survive. `recompute_attention` reports a persistent error.
            result |= {_WEIGHTS_PREFIX + name: array for name, array in fitted.weights.items()}
    return result


def recompute_attention(config: ModelConfig, training_result: Arrays, test: Sequence[Recording]) -> Arrays:
    """Return `attention` from the weights in a `train_and_score` result that lacks it."""
    weights = {
        key.removeprefix(_WEIGHTS_PREFIX): training_result[key]
        for key in training_result
        if key.startswith(_WEIGHTS_PREFIX)
    }
    model = build_model(config.import_path, config.parameters)
    return {"attention": _compute_attention(model, weights, test)}


def _compute_attention(model: Any, weights: Arrays, recordings: Sequence[Recording]) -> NDArray[np.float32]:
    attention = np.asarray(model.compute_attention(weights, recordings), np.float32)
    return attention.reshape(len(recordings), len(FEATURE_GROUPS))


def build_model(import_path: str, parameters: Mapping[str, Any]) -> SpeechModel:
    try:
        model_class = resolve_name(import_path)
    except (ImportError, AttributeError) as error:
        raise UnavailableError(f"The model class {import_path} cannot be imported: {error}.") from error
    return model_class(**parameters)


def compute_scores(model: SpeechModel, weights: Arrays, recordings: Sequence[Recording]) -> Scores:
    """Return `model.score(weights, recordings)`, validated as one probability per recording."""
    scores = np.asarray(model.score(weights, recordings), float)
    method = f"{type(model).__name__}.score"
    if scores.shape != (len(recordings),):
        raise InputError(
            f"{method} must return one score per recording, shape ({len(recordings)},), "
            f"but got shape {scores.shape}."
        )
    if (invalid := scores[~((scores >= 0) & (scores <= 1))]).size:
        raise InputError(f"{method} must return probabilities in [0, 1], but got {invalid[0]}.")
    return scores


def select_threshold(labels: NDArray[np.int64], scores: Scores) -> float:
    """Return the lowest of 0.00, 0.01 ... 1.00 that maximizes F1 for label 1; 0.5 with one class."""
    if len(set(labels)) < 2:
        return 0.5
    thresholds = np.arange(101) / 100
    predicted = scores >= thresholds[:, None]
    true_positives = predicted[:, labels == 1].sum(axis=1)
    # Tied F1 values can differ in the last bit. This formula rounds as the benchmark's does, whereas
    # scikit-learn's `f1_score` would break some ties differently.
    with np.errstate(invalid="ignore"):
        precision, recall = true_positives / predicted.sum(axis=1), true_positives / labels.sum()
        return float(thresholds[np.nan_to_num(2 * precision * recall / (precision + recall)).argmax()])
