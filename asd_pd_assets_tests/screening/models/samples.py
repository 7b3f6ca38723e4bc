"""Small datasets and fitted models for the tests of the screening models."""

import numpy as np

from asd_pd_assets.screening.models.base import FitRequest
from asd_pd_assets.screening.models.registry import MODEL_SPECS

SEED = 42


def make_binary_data(row_count=120, column_count=6, seed=0):
    """Return binary items, and labels that are a noisy threshold on their sum."""
    rng = np.random.default_rng(seed)
    x = (rng.random((row_count, column_count)) < 0.5).astype(np.float32)
    return x, (x.sum(axis=1) + rng.normal(0, 0.4, row_count) > column_count / 2).astype(np.int64)


def make_fractional_rows(row_count=25, column_count=6):
    return np.random.default_rng(1).random((row_count, column_count), np.float32)


def make_fit_request(name, data=None, **parameters):
    return FitRequest({**MODEL_SPECS[name].defaults, **parameters}, *(data or make_binary_data()), SEED)


def fit_model(name, data=None, **parameters):
    return MODEL_SPECS[name].load_model_class().fit_batch([make_fit_request(name, data, **parameters)])[0]


def predict_scores(model, x=None):
    """Return the probability of class 1 for `x`, by default `make_fractional_rows()`."""
    return model.predict_proba(make_fractional_rows() if x is None else x)[:, 1]
