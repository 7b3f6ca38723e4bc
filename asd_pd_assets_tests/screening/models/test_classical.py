"""The scikit-learn and XGBoost models against their libraries, and the controls."""

import warnings

import numpy as np
import pytest
from scipy.special import expit
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.neural_network import MLPClassifier
from sklearn.tree import DecisionTreeClassifier

from asd_pd_assets.errors import InputError
from asd_pd_assets.screening.models.libraries import import_shap
from asd_pd_assets.screening.models.registry import MODEL_SPECS
from asd_pd_assets_tests.screening.models.samples import (
    SEED,
    fit_model,
    make_binary_data,
    make_fit_request,
    predict_scores,
)


def create_xgboost(**parameters):
    from xgboost import XGBClassifier

    return XGBClassifier(n_jobs=1, **parameters)


def compute_reference_scores(estimator, data=None):
    with warnings.catch_warnings(action="ignore"):
        return predict_scores(estimator.set_params(random_state=SEED).fit(*(data or make_binary_data())))


@pytest.mark.parametrize(
    ("name", "create_reference", "parameters"),
    [
        ("random_forest", RandomForestClassifier, {}),
        ("random_forest", RandomForestClassifier, {"min_samples_leaf": 4}),
        ("random_forest", RandomForestClassifier, {"max_depth": 3, "max_leaf_nodes": 6}),
        ("random_forest", RandomForestClassifier, {"class_weight": "balanced", "criterion": "entropy"}),
        ("adaboost", AdaBoostClassifier, {"learning_rate": 0.5}),
        ("xgboost", create_xgboost, {}),
        ("xgboost", create_xgboost, {"max_depth": 2, "subsample": 0.7}),
        ("xgboost", create_xgboost, {"rate_drop": 0.3}),
    ],
)
def test_truncated_ensembles_match_the_library(name, create_reference, parameters):
    sizes = [4, 15, 9]
    requests = [make_fit_request(name, n_estimators=size, **parameters) for size in sizes]
    for size, model in zip(sizes, MODEL_SPECS[name].load_model_class().fit_batch(requests), strict=True):
        expected = compute_reference_scores(create_reference(n_estimators=size, **parameters))
        np.testing.assert_allclose(predict_scores(model), expected, atol=1e-12)


def test_pruned_forests_score_the_last_node_of_each_decision_path():
    (x, y), depths = make_binary_data(), [1, 3, 50]
    requests = [make_fit_request("random_forest", n_estimators=8, max_depth=depth) for depth in depths]
    trees = RandomForestClassifier(8, random_state=SEED).fit(x, y).estimators_
    model_class = MODEL_SPECS["random_forest"].load_model_class()
    for depth, model in zip(depths, model_class.fit_batch(requests), strict=True):
        expected = [
            [tree.tree_.value[path[: depth + 1][-1], 0, 1] for path in tree.decision_path(x).tolil().rows]
            for tree in trees
        ]
        loaded = model_class.from_bytes(model.to_bytes(), model.parameters)
        np.testing.assert_allclose(predict_scores(loaded, x), np.mean(expected, axis=0))
        assert model.to_bytes() == fit_model("random_forest", n_estimators=8, max_depth=depth).to_bytes()


def test_pruned_forest_matches_the_library_within_sampling_error():
    (x, y), parameters = make_binary_data(), {"n_estimators": 150, "max_depth": 2}
    trees = RandomForestClassifier(random_state=SEED + 1, **parameters).fit(x, y).estimators_
    tree_scores = np.array([predict_scores(tree, x) for tree in trees])
    differences = predict_scores(fit_model("random_forest", **parameters), x) - tree_scores.mean(axis=0)
    assert (np.abs(differences) < 4 * tree_scores.std(axis=0) * np.sqrt(2 / len(trees))).all()


def test_adaboost_stops_at_a_perfect_stump():
    x, _ = make_binary_data()
    data = x, x[:, 0].astype(np.int64)
    expected = compute_reference_scores(AdaBoostClassifier(), data)
    np.testing.assert_allclose(predict_scores(fit_model("adaboost", data)), expected)


def test_adaboost_accepts_base_estimator_parameters():
    expected = compute_reference_scores(AdaBoostClassifier(DecisionTreeClassifier(max_depth=2)))
    np.testing.assert_allclose(predict_scores(fit_model("adaboost", estimator__max_depth=2)), expected)


@pytest.mark.parametrize("learning_rate", [0.1, 1.0])
def test_adaboost_matches_the_library_on_separable_rows(learning_rate):
    x, _ = make_binary_data(400)
    data = x, (x.sum(axis=1) > 3).astype(np.int64)
    parameters = {"n_estimators": 100, "learning_rate": learning_rate}
    expected = compute_reference_scores(AdaBoostClassifier(**parameters), data)
    np.testing.assert_allclose(predict_scores(fit_model("adaboost", data, **parameters)), expected)


def test_adaboost_scores_one_half_when_no_stump_exceeds_chance():
    model = fit_model("adaboost", (np.ones((32, 6), np.float32), np.arange(32) % 2))
    assert set(predict_scores(model)) == {0.5}


@pytest.mark.parametrize("activation", ["relu", "tanh", "logistic", "identity"])
def test_mlp_matches_the_library(activation):
    parameters = {"hidden_layer_sizes": [8, 4], "activation": activation, "max_iter": 20}
    expected = compute_reference_scores(MLPClassifier(**parameters))
    np.testing.assert_allclose(predict_scores(fit_model("mlp", **parameters)), expected, atol=1e-6)


@pytest.mark.filterwarnings("error", "ignore:Importing from .tabpfn:DeprecationWarning")
@pytest.mark.parametrize("inverse_penalty", [0.01, 100])
def test_logistic_minimises_the_loss_with_penalty_one_over_c(inverse_penalty):
    x, y = make_binary_data()
    model = fit_model("logistic", C=inverse_penalty)
    weight = model.arrays["weight"]
    gradient = (x.T @ (predict_scores(model, x) - y) + weight / inverse_penalty) / len(y)
    np.testing.assert_allclose(gradient, 0, atol=1e-3)
    np.testing.assert_array_equal(model.compute_importance(x), np.abs(weight))


@pytest.mark.parametrize(
    ("name", "create_reference"), [("random_forest", RandomForestClassifier), ("xgboost", create_xgboost)]
)
def test_tree_importance_matches_shap_on_the_library_model(name, create_reference):
    x, y = make_binary_data()
    reference = create_reference(n_estimators=10, random_state=SEED).fit(x, y)
    values = import_shap().TreeExplainer(reference).shap_values(x)
    expected = np.abs(values).reshape(*x.shape, -1).mean(axis=(0, 2))
    np.testing.assert_allclose(fit_model(name, n_estimators=10).compute_importance(x), expected, rtol=1e-5)


def test_tree_count_must_be_positive():
    with pytest.raises(InputError, match="at least 1, but got 0"):
        fit_model("random_forest", n_estimators=0)


@pytest.mark.parametrize("cut_off", [4, 7])
def test_sum_score_recovers_the_cut_off_and_increases_with_the_sum(cut_off):
    x, _ = make_binary_data(3000, 10)
    model = fit_model("sum_score", (x, (x.sum(axis=1) >= cut_off).astype(np.int64)))
    scores = predict_scores(model, np.tri(11, 10, -1, np.float32))
    assert (scores >= 0.5).tolist() == [total >= cut_off for total in range(11)]
    assert (np.diff(scores) > 0).all()


def test_sum_score_learns_from_few_rows():
    x, y = make_binary_data(300, 3, seed=1)
    assert roc_auc_score(y, predict_scores(fit_model("sum_score", make_binary_data(60, 3)), x)) > 0.8


def test_sum_score_is_calibrated_on_noisy_labels():
    x, _ = make_binary_data(20_000, 10)
    expected = expit(0.8 * (x.sum(axis=1) - 5.5))
    y = (np.random.default_rng(5).random(len(x)) < expected).astype(np.int64)
    np.testing.assert_allclose(predict_scores(fit_model("sum_score", (x, y)), x), expected, atol=0.02)


def test_majority_scores_every_row_with_the_prevalence():
    assert set(predict_scores(fit_model("majority"))) == {make_binary_data()[1].mean()}
