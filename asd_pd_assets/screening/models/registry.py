"""The spec of every built-in model. Importing this module loads no model library."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from asd_pd_assets.screening.models.base import ESTIMATOR_PARAMETER, Parameters, ScreeningModelSpec

_PACKAGE = "asd_pd_assets.screening.models"
_TRAINING_DEFAULTS = {"epochs": 100, "patience": 10, "batch_size": 64}
_TRANSFORMER_DEFAULTS = {
    "width": 32,
    "layers": 3,
    "heads": 8,
    "learning_rate": 1e-3,
    "dropout": 0.1,
    **_TRAINING_DEFAULTS,
}
_TRANSFORMER_GRID = {"learning_rate": [1e-3, 3e-3], "dropout": [0.1, 0.2]}

_SPECS = (
    ScreeningModelSpec(
        name="logistic",
        description="Logistic regression.",
        import_path=f"{_PACKAGE}.logistic:Logistic",
        defaults={"C": 1.0, "class_weight": "none", "max_iter": 1000},
        grid={"C": [0.01, 0.1, 1.0, 10.0, 100.0]},
        paper_grid={"class_weight": ["none", "balanced"]},
        importance="coefficients",
        complexity=2,
        batched_parameters=("C", "class_weight", "fold"),
        fit_seconds=0.008,
        fixed_seconds=0.005,
        row_seconds=3e-7,
        feature_exponent=0.4,
    ),
    ScreeningModelSpec(
        name="random_forest",
        description="A random forest.",
        import_path=f"{_PACKAGE}.random_forest:RandomForest",
        defaults={"n_estimators": 100, "max_depth": "none", "min_samples_leaf": 1},
        grid={"n_estimators": [100, 200, 300], "max_depth": ["none", 4, 8], "min_samples_leaf": [1, 4]},
        importance="tree_shap",
        complexity=4,
        batched_parameters=("n_estimators", "max_depth"),
        fit_seconds=0.06,
        fixed_seconds=0.045,
        row_seconds=1e-4,
        feature_exponent=0.55,
    ),
    ScreeningModelSpec(
        name="adaboost",
        description="AdaBoost on decision stumps.",
        import_path=f"{_PACKAGE}.adaboost:AdaBoost",
        defaults={"n_estimators": 50, "learning_rate": 1.0},
        grid={"n_estimators": [50, 100, 200], "learning_rate": [0.1, 0.5, 1.0]},
        complexity=3,
        batched_parameters=("n_estimators",),
        fit_seconds=0.09,
        fixed_seconds=0.075,
    ),
    ScreeningModelSpec(
        name="xgboost",
        description="Gradient-boosted trees.",
        import_path=f"{_PACKAGE}.xgboost:XGBoost",
        defaults={"n_estimators": 100, "max_depth": 6, "learning_rate": 0.3},
        grid={"n_estimators": [100, 200, 300], "max_depth": [2, 4, 6], "learning_rate": [0.05, 0.1, 0.3]},
        importance="tree_shap",
        complexity=5,
        suffix=".ubj",
        batched_parameters=("n_estimators", "max_depth", "learning_rate"),
        fit_seconds=0.028,
        fixed_seconds=0.02,
        feature_exponent=0.9,
    ),
    ScreeningModelSpec(
        name="mlp",
        description="A multilayer perceptron.",
        import_path=f"{_PACKAGE}.mlp:Mlp",
        defaults={"hidden_layer_sizes": [100], "alpha": 1e-4},
        grid={"hidden_layer_sizes": [[32], [100], [64, 32]], "alpha": [1e-4, 1e-2]},
        importance="shap",
        complexity=6,
        batched_parameters=("alpha",),
        fit_seconds=0.6,
        fixed_seconds=0.2,
        feature_exponent=0.1,
    ),
    ScreeningModelSpec(
        name="tabnet",
        description="TabNet with entmax masks.",
        import_path=f"{_PACKAGE}.tabnet:TabNet",
        defaults={
            "width": 8,
            "steps": 3,
            "learning_rate": 0.02,
            "dropout": 0.1,
            "virtual_batch_size": 32,
            "l2_penalty": 5.0,
            "initial_scale": 0.1,
            "momentum": 0.2,
            "input_momentum": 0.2,
            "min_optimizer_steps": 40,
            **_TRAINING_DEFAULTS,
        },
        paper_defaults={
            "l2_penalty": 0.0,
            "initial_scale": 1.0,
            "momentum": 0.02,
            "input_momentum": 0.01,
            "min_optimizer_steps": 1,
        },
        grid={"width": [8, 16], "steps": [3, 5]},
        importance="masks",
        complexity=7,
        batched_parameters=("learning_rate", "dropout", "l2_penalty", "fold"),
        is_stacked=True,
        fit_seconds=0.8,
        feature_exponent=0.2,
    ),
    ScreeningModelSpec(
        name="tab_transformer",
        description="A transformer over the columns, with an MLP head on all of them.",
        import_path=f"{_PACKAGE}.tab_transformer:TabTransformer",
        defaults=_TRANSFORMER_DEFAULTS,
        grid=_TRANSFORMER_GRID,
        complexity=9,
        batched_parameters=("learning_rate", "dropout"),
        is_stacked=True,
        fit_seconds=2.2,
        row_seconds=1e-4,
    ),
    ScreeningModelSpec(
        name="ft_transformer",
        description="A transformer over the columns, with a head on a CLS token.",
        import_path=f"{_PACKAGE}.ft_transformer:FtTransformer",
        defaults=_TRANSFORMER_DEFAULTS,
        grid=_TRANSFORMER_GRID,
        complexity=8,
        batched_parameters=("learning_rate", "dropout"),
        is_stacked=True,
        fit_seconds=2.2,
        row_seconds=1e-4,
    ),
    ScreeningModelSpec(
        name="tabpfn",
        description="TabPFN v2, a pretrained transformer that reads the training rows as its context.",
        import_path=f"{_PACKAGE}.tabpfn:TabPfn",
        defaults={
            "checkpoint": "hf://Prior-Labs/TabPFN-v2-clf/tabpfn-v2-classifier-finetuned-zk73skhh.ckpt",
            "n_estimators": 8,
        },
        complexity=10,
        note="Untuned, so a lower bound. Built with PriorLabs-TabPFN (Hollmann et al., Nature, 2025).",
        checkpoint_function=f"{_PACKAGE}.checkpoint:describe_checkpoint",
        max_shape=(10_000, 500),
        fit_seconds=40,
        load_seconds=23,
        row_seconds=0.033,
        feature_exponent=0.5,
        scoring_budget=7500,
        scores_on_gpu=True,
    ),
    ScreeningModelSpec(
        name="sum_score",
        description="A cut-off on the sum of the columns, learned on the training rows.",
        import_path=f"{_PACKAGE}.controls:SumScore",
        complexity=1,
        is_control=True,
        suffix=".json",
        batched_parameters=("fold",),
        fit_seconds=0.002,
        row_seconds=3e-7,
    ),
    ScreeningModelSpec(
        name="majority",
        description="The prevalence in the training rows, for every record.",
        import_path=f"{_PACKAGE}.controls:Majority",
        complexity=0,
        is_control=True,
        suffix=".json",
        batched_parameters=("fold",),
        fit_seconds=0.001,
        row_seconds=3e-7,
    ),
)
MODEL_SPECS: dict[str, ScreeningModelSpec] = {spec.name: spec for spec in _SPECS}


def create_plugin_spec(
    name: str, estimator: str | Path, parameters: Parameters, grid: Mapping[str, Sequence[Any]]
) -> ScreeningModelSpec:
    """Return the spec of a user's `estimator`: an import path, or the path of a stored estimator."""
    # Tables record a file's name only, so that they do not change when the lake moves.
    label = estimator.name if isinstance(estimator, Path) else estimator
    return ScreeningModelSpec(
        name=name,
        description=f"{label}, named in the study file.",
        import_path=f"{_PACKAGE}.plugin:Plugin",
        defaults={**parameters, ESTIMATOR_PARAMETER: label},
        grid=grid,
        complexity=11,  # Its complexity is unknown, so a tie goes to a built-in model.
        suffix=".skops",
        fit_seconds=0.3,
        estimator=estimator,
    )
