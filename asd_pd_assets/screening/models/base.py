"""The interface between the benchmark and a screening model."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Parameters = Mapping[str, Any]
Matrix = NDArray[np.float32]
Labels = NDArray[np.int64]
Scores = NDArray[np.float64]  # The probability of class 1, per row.
Probabilities = NDArray[np.float64]  # One row per record, with a column for class 0 and one for class 1.

# The parameter that names a user's estimator: its import path, or the file that stores it.
ESTIMATOR_PARAMETER = "import_path"


@dataclass(frozen=True)
class FitRequest:
    """The arguments of one model's constructor and of its `fit`."""

    parameters: Parameters
    x: Matrix
    y: Labels
    random_state: int


class ScreeningModel(ABC):
    """A binary classifier with scikit-learn's `fit` and `predict_proba`.

    `x` is dense and finite: binary features unchanged, and the others encoded. A fit depends only on
    its rows, `parameters` and `random_state`, and a row's prediction does not depend on the other rows.
    """

    def __init__(self, parameters: Parameters, random_state: int = 0) -> None:
        self.parameters, self.random_state = parameters, random_state

    @abstractmethod
    def fit(self, x: Matrix, y: Labels) -> Self:
        """Fit the model to rows `x` and 0/1 labels `y`. Raise InputError for an unknown parameter."""

    @abstractmethod
    def predict_proba(self, x: Matrix) -> Probabilities:
        """Return the probabilities of class 0 and class 1, with shape (len(x), 2)."""

    @abstractmethod
    def to_bytes(self) -> bytes:
        """Serialize the fitted model in a format that loads without executing code."""

    @classmethod
    @abstractmethod
    def from_bytes(cls, content: bytes, parameters: Parameters) -> Self:
        """Load the fitted model that `to_bytes` serialized as `content`."""

    @classmethod
    def fit_batch(cls, requests: Sequence[FitRequest]) -> list[Self]:
        """Fit one model per request. An override may share work between them, with equal results."""
        return [
            cls(request.parameters, request.random_state).fit(request.x, request.y) for request in requests
        ]

    @classmethod
    def requires_frame(cls, parameters: Parameters) -> bool:
        """Return whether `x` must be a pandas frame of the raw, named columns instead of a matrix."""
        return False

    @property
    def has_probabilities(self) -> bool:
        """False if the scores only rank the rows. Tuning then compares candidates after Platt scaling."""
        return True

    @property
    def holds_training_rows(self) -> bool:
        """True if records can be read back from the result of `to_bytes`."""
        return False

    @property
    def required_packages(self) -> set[str]:
        """The packages that the caller of `load_model` must trust."""
        return set()

    def compute_importance(self, x: Matrix) -> Scores:
        """Return one weight per column, if the spec's method is `coefficients`, `tree_shap` or `masks`."""
        raise NotImplementedError

    def sample_dropout_scores(self, x: Matrix, passes: int, seed: int) -> Scores | None:
        """Return scores with dropout enabled, with shape (passes, len(x)); None without dropout."""
        return None


def to_probabilities(scores: ArrayLike) -> Probabilities:
    """Return the result of `predict_proba` for `scores`, the probabilities of class 1."""
    positive = np.asarray(scores, np.float64)
    return np.column_stack([1 - positive, positive])


@dataclass(frozen=True, kw_only=True)
class ScreeningModelSpec:
    """A registry entry. It names its model class by import path, so that reading it loads no library."""

    name: str
    description: str
    import_path: str  # Such as "package.module:Class".
    defaults: Parameters = field(default_factory=dict)
    grid: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # If empty, there is no tuned variant.
    # The entries of `defaults` and `grid` that differ under the paper's protocol.
    paper_defaults: Parameters = field(default_factory=dict)
    paper_grid: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    importance: Literal["coefficients", "tree_shap", "masks", "shap", "permutation"] = "permutation"
    complexity: int  # Among tied models, the one with the lowest value is recommended.
    is_control: bool = False
    suffix: str = ".safetensors"  # The file type of what `to_bytes` returns.
    note: str | None = None
    checkpoint_function: str | None = None  # The "package.module:function" that `require_checkpoint` calls.
    max_shape: tuple[int, int] | None = None  # Past these training rows or encoded columns, it is skipped.
    # Fits that differ only in these parameters share one task. With "fold", all folds share it too.
    batched_parameters: tuple[str, ...] = ()
    # Whether a task's fits train together as one torch stack, on a GPU if there is one.
    is_stacked: bool = False
    scores_on_gpu: bool = False  # Whether the tasks that score rows get a GPU, if there is one.
    # Approximate CPU times for 1,000 records with ten binary features. They order tasks and estimate a run.
    fit_seconds: float = 0.1  # Of one fit in cross-validation, averaged over the grid.
    fixed_seconds: float = 0.0  # The part of `fit_seconds` that does not grow with the records.
    load_seconds: float = 0.0  # Before a loaded model's first score.
    row_seconds: float = 1e-5  # Of scoring one row.
    feature_exponent: float = 0.8  # The power of the number of features by which these times grow.
    # The rows that a variant scores, over all folds, for each importance method and for robustness.
    scoring_budget: int = 500_000
    # For a user's estimator: its import path or file, and the digests of the code that it refers to.
    estimator: str | Path | None = None
    estimator_code: tuple[str, ...] = ()

    def load_model_class(self) -> type[ScreeningModel]:
        model_class: type[ScreeningModel] = resolve_name(self.import_path)
        return model_class

    def resolve_parameters(self, parameters: Parameters) -> Parameters:
        """Return `parameters` for the model class. The spec, never a stored model, names the estimator."""
        return parameters if self.estimator is None else {**parameters, ESTIMATOR_PARAMETER: self.estimator}

    def require_checkpoint(self, parameters: Parameters) -> str | None:
        """Return the name of the pretrained checkpoint, if any, without loading it.

        The name changes with the weights. Raises UnavailableError if the checkpoint is unavailable.
        """
        return str(resolve_name(self.checkpoint_function)(parameters)) if self.checkpoint_function else None

    def get_batch_key(
        self, parameters: Parameters, excluded_folds: tuple[int, ...], has_gpu: bool = False
    ) -> Hashable:
        """Return a key that is equal for the fits of one `fit_batch` call. A GPU stacks every fold."""
        items = sorted({**parameters, "fold": () if has_gpu and self.is_stacked else excluded_folds}.items())
        return repr([(name, value) for name, value in items if name not in self.batched_parameters])


@dataclass(frozen=True)
class VersionedModelSpec:
    """A model as a task receives it. `spec` has no grid, so that a longer grid reuses cached fits."""

    spec: ScreeningModelSpec
    seed: int
    version: object  # Of the model's code, libraries and checkpoint. It only enters the cache key.
