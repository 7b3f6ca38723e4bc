"""The tasks that fit screening models. A fit reads no row of the folds that it leaves out."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from asd_pd_assets.compute.task import Arrays, convert_bytes_to_array
from asd_pd_assets.screening.models.base import FitRequest, Parameters, VersionedModelSpec
from asd_pd_assets.screening.training.encoding import Dataset, Encoder, FrameEncoder
from asd_pd_assets.screening.training.pipeline import TrainedModel

# A candidate, and the folds that its fit leaves out.
Fit = tuple[Parameters, tuple[int, ...]]


def cross_validate(
    versioned_spec: VersionedModelSpec, dataset: Dataset, folds: NDArray[np.int64], fits: Sequence[Fit]
) -> Arrays:
    """Return the scores of the rows that each of `fits` leaves out, keyed by index, and `is_probability`."""
    models = _fit_models(versioned_spec, dataset, folds, fits)
    scores = {
        str(index): trained.predict_scores(dataset.raw[np.isin(folds, excluded_folds)])
        for index, (trained, (_, excluded_folds)) in enumerate(zip(models, fits, strict=True))
    }
    return {**scores, "is_probability": np.array([trained.model.has_probabilities for trained in models])}


def train_models(
    versioned_spec: VersionedModelSpec, dataset: Dataset, folds: NDArray[np.int64], fits: Sequence[Fit]
) -> Arrays:
    """Return the serialized model of each of `fits`, keyed by index."""
    models = _fit_models(versioned_spec, dataset, folds, fits)
    return {
        str(index): convert_bytes_to_array(model.to_bytes(versioned_spec.spec))
        for index, model in enumerate(models)
    }


def _fit_models(
    versioned_spec: VersionedModelSpec,
    dataset: Dataset,
    folds: NDArray[np.int64],
    fits: Sequence[Fit],
) -> list[TrainedModel]:
    """Fit a model for each of `fits`, on the rows outside its folds."""
    spec = versioned_spec.spec
    model_class = spec.load_model_class()
    requires_frame = model_class.requires_frame(spec.resolve_parameters(spec.defaults))
    encoders: dict[tuple[int, ...], Encoder | FrameEncoder] = {}
    training_sets = {}
    for excluded_folds in {excluded_folds for _, excluded_folds in fits}:
        is_training = ~np.isin(folds, excluded_folds)
        raw, labels = dataset.raw[is_training], dataset.labels[is_training]
        encoders[excluded_folds] = encoder = (
            FrameEncoder(dataset.features, dataset.categories)
            if requires_frame
            else Encoder.fit(raw, list(dataset.features.values()))
        )
        training_sets[excluded_folds] = encoder.transform(raw), labels
    models = model_class.fit_batch(
        [
            FitRequest(
                spec.resolve_parameters(parameters), *training_sets[excluded_folds], versioned_spec.seed
            )
            for parameters, excluded_folds in fits
        ]
    )
    return [
        TrainedModel(dataset.features, parameters, encoders[excluded_folds], model)
        for (parameters, excluded_folds), model in zip(fits, models, strict=True)
    ]
