import numpy as np
import polars as pl
import pytest
from sklearn.impute import SimpleImputer

from asd_pd_assets.screening.training.encoding import Encoder, to_raw_matrix

FEATURES = {"item": "binary", "dose": "continuous", "site": "categorical"}
TRAINING = pl.DataFrame({"item": [0.0, 1, 1, 1], "dose": [1.0, 2, 9, None], "site": ["a", "b", "a", "a"]})


def test_encoder_is_fitted_on_training_rows_only():
    encoder = Encoder.fit(to_raw_matrix(TRAINING, FEATURES), list(FEATURES.values()))
    new_records = pl.DataFrame({"item": [0.4, None], "dose": [1000.0, None], "site": ["b", "unseen"]})
    doses = SimpleImputer(strategy="median").fit(TRAINING[["dose"]].to_numpy()).transform([[1000], [np.nan]])
    scaled = (doses.ravel() - 4) / np.std([1, 2, 9])
    expected = [[0.4, scaled[0], 0, 0, 1], [0.75, scaled[1], 1, 0, 0]]
    assert encoder.transform(to_raw_matrix(new_records, FEATURES)) == pytest.approx(np.array(expected))
    assert encoder.sum_by_feature(np.ones(5)).tolist() == [1, 2, 2]


def test_feature_without_training_values_is_encoded_as_zero():
    encoder = Encoder.fit(np.full((3, 1), np.nan), ["continuous"])
    assert encoder.transform(np.array([[5.0], [np.nan]])).tolist() == [[0], [0]]
