"""TabPFN v2. It has no trained weights: a stored model is the training rows and the checkpoint's digest."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from asd_pd_assets.compute.gpus import get_device
from asd_pd_assets.errors import UnavailableError
from asd_pd_assets.screening.models.arrays import ArrayModel
from asd_pd_assets.screening.models.base import Labels, Matrix, Probabilities, to_probabilities
from asd_pd_assets.screening.models.checkpoint import hash_checkpoint, resolve_checkpoint
from asd_pd_assets.screening.models.estimators import configure_estimator

_PREDICTION_BATCH_SIZE = 1024


class TabPfn(ArrayModel):
    def fit(self, x: Matrix, y: Labels) -> Self:
        digest = np.frombuffer(hash_checkpoint(resolve_checkpoint(self.parameters)), np.uint8)
        self.arrays = {"x": x, "y": y, "seed": np.array(self.random_state), "digest": digest}
        vars(self).pop("_fitted_classifier", None)  # That of an earlier fit.
        self._create_classifier()  # An invalid parameter fails here, not at the first prediction.
        return self

    @property
    def holds_training_rows(self) -> bool:
        return True

    def _create_classifier(self) -> Any:
        import torch
        from tabpfn import TabPFNClassifier

        path = resolve_checkpoint(self.parameters)
        if hash_checkpoint(path) != self.arrays["digest"].tobytes():
            raise UnavailableError(f"{path} is not the checkpoint that this model was fitted with")
        classifier = TabPFNClassifier(
            model_path=path,
            device=get_device(),
            inference_precision=torch.float32,
            # It would refuse over 1,000 rows on a CPU. The spec has the limits of the pretraining.
            ignore_pretraining_limits=True,
            fit_mode="fit_with_cache",
            # If an item were inferred to be categorical, a noisy 0.9 would be an unseen category.
            inference_config={"MIN_UNIQUE_FOR_NUMERICAL_FEATURES": 1},
        )
        parameters = {name: value for name, value in self.parameters.items() if name != "checkpoint"}
        return configure_estimator(classifier, parameters, int(self.arrays["seed"]))

    @cached_property
    def _fitted_classifier(self) -> Any:
        """The classifier with its context. Encoding that is slow, so it is deferred and cached."""
        return self._create_classifier().fit(self.arrays["x"], self.arrays["y"])

    def predict_proba(self, x: Matrix) -> Probabilities:
        batches = np.array_split(x, len(x) // _PREDICTION_BATCH_SIZE + 1)
        scores = [self._fitted_classifier.predict_proba(batch)[:, 1] for batch in batches]
        return to_probabilities(np.concatenate(scores))
