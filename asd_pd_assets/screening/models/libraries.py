"""Isolation of the side effects of third-party libraries."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

import numpy as np


def import_shap() -> ModuleType:
    # shap configures colour maps on import through matplotlib calls that are pending deprecation.
    with warnings.catch_warnings(action="ignore", category=PendingDeprecationWarning):
        import shap

    module: ModuleType = shap
    return module


@contextmanager
def seed_global_generator(seed: int) -> Iterator[None]:
    """Seed NumPy's global generator with `seed`, and restore its state on exit."""
    state = np.random.get_state()
    np.random.seed(seed)
    try:
        yield
    finally:
        np.random.set_state(state)
