"""XGBoost's gradient-boosted trees, stored in its native format."""

from collections.abc import Sequence
from typing import Self

from xgboost import Booster, XGBClassifier

from asd_pd_assets.screening.models.base import (
    FitRequest,
    Labels,
    Matrix,
    Parameters,
    Probabilities,
    Scores,
    ScreeningModel,
    to_probabilities,
)
from asd_pd_assets.screening.models.estimators import configure_estimator, fit_nested_ensembles
from asd_pd_assets.screening.models.trees import compute_tree_shap

# XGBClassifier forwards these parameters without declaring them.
_DART_PARAMETERS = ("normalize_type", "one_drop", "rate_drop", "sample_type", "skip_drop")


class XGBoost(ScreeningModel):
    booster: Booster

    def fit(self, x: Matrix, y: Labels) -> Self:
        classifier = configure_estimator(
            XGBClassifier(n_jobs=1), self.parameters, self.random_state, _DART_PARAMETERS
        )
        self.booster = classifier.fit(x, y).get_booster()
        return self

    @classmethod
    def fit_batch(cls, requests: Sequence[FitRequest]) -> list[Self]:
        # DART reweights earlier trees, so a smaller ensemble is not a prefix of a larger one.
        if any(request.parameters.keys() & {"booster", *_DART_PARAMETERS} for request in requests):
            return super().fit_batch(requests)
        return fit_nested_ensembles(cls, requests, cls.truncate)

    def truncate(self, tree_count: int) -> Self:
        """Return the ensemble of the first `tree_count` trees."""
        model = type(self)({**self.parameters, "n_estimators": tree_count})
        model.booster = self.booster[:tree_count]
        return model

    def predict_proba(self, x: Matrix) -> Probabilities:
        return to_probabilities(self.booster.inplace_predict(x))

    def compute_importance(self, x: Matrix) -> Scores:
        return compute_tree_shap(self.booster, x)

    def to_bytes(self) -> bytes:
        return bytes(self.booster.save_raw("ubj"))

    @classmethod
    def from_bytes(cls, content: bytes, parameters: Parameters) -> Self:
        model = cls(parameters)
        model.booster = Booster({"nthread": 1}, model_file=bytearray(content))
        return model
