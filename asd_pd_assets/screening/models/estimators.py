"""Configuration and fitting of scikit-learn-style estimators from a study's parameters."""

import hashlib
import warnings
from collections.abc import Callable, Collection, Sequence
from typing import Any

from asd_pd_assets.errors import InputError
from asd_pd_assets.screening.models.base import FitRequest, Labels, Matrix, Parameters, ScreeningModel


def check_parameter_names(model_name: str, parameters: Parameters, valid_names: Collection[str]) -> None:
    for name in parameters:
        if name not in valid_names:
            raise InputError(
                f"{model_name} takes the parameters {', '.join(sorted(valid_names))}, but not {name!r}"
            )


def check_positive(name: str, value: Any) -> None:
    if not isinstance(value, int | float) or not value > 0:
        raise InputError(f"{name} must be a number above 0, but got {value!r}")


def get_random_states(estimator: Any) -> dict[str, Any]:
    """Return the `random_state` parameters of `estimator`, nested ones included."""
    parameters = estimator.get_params()
    return {name: value for name, value in parameters.items() if name.rpartition("__")[2] == "random_state"}


def configure_estimator(
    estimator: Any, parameters: Parameters, random_state: int, extra_names: Collection[str] = ()
) -> Any:
    """Set `parameters` on `estimator`, and `random_state` wherever `parameters` give no seed.

    The text "none" stands for None. `extra_names` are valid although `get_params` omits them.
    """
    check_parameter_names(type(estimator).__name__, parameters, [*estimator.get_params(), *extra_names])
    values = {name: None if value == "none" else value for name, value in parameters.items()}
    estimator = estimator.set_params(**values)
    seeds = {name: random_state for name in get_random_states(estimator) if values.get(name) is None}
    return estimator.set_params(**seeds)


def fit_estimator(estimator: Any, x: Matrix, y: Labels, parameters: Parameters, random_state: int) -> Any:
    """Configure `estimator` as `configure_estimator` does, fit it and return it."""
    from sklearn.exceptions import ConvergenceWarning

    estimator = configure_estimator(estimator, parameters, random_state)
    # The iteration limit is one of a candidate's parameters, and cross-validation measures its effect.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        estimator.fit(x, y)
    return estimator


def fit_nested_ensembles[Ensemble: ScreeningModel](
    model_class: type[Ensemble], requests: Sequence[FitRequest], truncate: Callable[[Ensemble, int], Ensemble]
) -> list[Ensemble]:
    """Fit only the largest of the `requests` that differ in `n_estimators` alone, and `truncate` it."""
    sizes = [request.parameters["n_estimators"] for request in requests]
    for size in sizes:
        if not isinstance(size, int) or size < 1:
            raise InputError(f"n_estimators must be an integer of at least 1, but got {size!r}")
    keys = list(map(_get_ensemble_key, requests))
    largest: dict[tuple[str, int, bytes], Ensemble] = {}
    for index in sorted(range(len(requests)), key=lambda index: -sizes[index]):
        if keys[index] not in largest:
            request = requests[index]
            largest[keys[index]] = model_class(request.parameters, request.random_state).fit(
                request.x, request.y
            )
    return [truncate(largest[key], size) for key, size in zip(keys, sizes, strict=True)]


def _get_ensemble_key(request: FitRequest) -> tuple[str, int, bytes]:
    """Return a key that is equal for requests that differ only in `n_estimators`."""
    data_digest = hashlib.sha256(request.x.tobytes() + request.y.tobytes()).digest()
    return repr(sorted({**request.parameters, "n_estimators": 0}.items())), request.random_state, data_digest
