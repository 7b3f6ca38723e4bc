import numpy as np
import polars as pl
import pytest
from sklearn.metrics import precision_recall_fscore_support

from asd_pd_assets.compute.hashing import hash_value
from asd_pd_assets.errors import InputError, UnavailableError
from asd_pd_assets.speech.training.protocol import ModelConfig, build_model, compute_scores, select_threshold
from asd_pd_assets.speech.training.runs import SPLITS, list_training_runs


def test_threshold_is_lowest_with_best_f1():
    rng = np.random.default_rng(0)
    for _ in range(30):
        labels = rng.permutation(np.arange(12) % 2)
        scores = np.round(rng.random(12) * 0.7 + 0.3 * labels * rng.random(), 2)
        predicted = scores[:, None] >= np.arange(101) / 100
        true_labels = np.broadcast_to(labels[:, None], predicted.shape)
        precision, recall, _, _ = precision_recall_fscore_support(
            true_labels, predicted, average=None, zero_division=0
        )
        f1 = [2 * p * r / (p + r) if p + r else 0 for p, r in zip(precision, recall, strict=True)]
        assert select_threshold(labels, scores) == f1.index(max(f1)) / 100


@pytest.mark.parametrize(
    ("labels", "scores", "threshold"),
    [
        ([0, 1], [0.35, 0.9], 0.36),
        ([0, 1], [0.9, 0.1], 0.0),
        ([0, 1], [0.995, 1], 1.0),
        ([1, 1], [0.1, 0.2], 0.5),
    ],
)
def test_threshold_matches_known_values(labels, scores, threshold):
    assert select_threshold(np.array(labels), np.array(scores)) == threshold


@pytest.mark.parametrize(
    ("scores", "message"), [([0.5], "one score per"), ([2, 0], "got 2"), ([0, np.nan], "got nan")]
)
def test_compute_scores_rejects_invalid_scores(scores, message):
    class InvalidModel:
        def score(self, weights, recordings):
            return scores

    with pytest.raises(InputError, match=message):
        compute_scores(InvalidModel(), {}, [{}, {}])


def test_build_model_reports_unimportable_class():
    with pytest.raises(UnavailableError, match=r"no_such_lab\.Model"):
        build_model("no_such_lab.Model", {})


def test_task_arguments_exclude_test_labels():
    rows = pl.DataFrame(
        {"item": list("abcdef"), "label": [0, 1] * 3, "split": sorted(SPLITS * 2), "setting": "all_pd"}
    )
    flipped = rows.with_columns(label=pl.when(split="test").then(1 - pl.col("label")).otherwise("label"))
    inputs, config = {item: {"id": item} for item in rows["item"]}, ModelConfig("model", "a.B", {}, {})
    first, second = (
        list_training_runs(frame, [1])[0].create_task(config, inputs, seed=1, include_model=True)
        for frame in (rows, flipped)
    )
    assert hash_value(first.arguments) == hash_value(second.arguments)
