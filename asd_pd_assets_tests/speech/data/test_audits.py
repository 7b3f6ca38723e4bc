import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from asd_pd_assets.speech.data.audits import audit_recordings
from asd_pd_assets.speech.data.conditions import CONDITIONS

LABELS = np.arange(80) % 2


def create_cohort(**overrides):
    rng = np.random.default_rng(0)
    columns = {
        "subject": [f"s{number}" for number in range(80)],
        "label": LABELS,
        "task": "vowel",
        "sex": np.repeat(["female", "male"], 40),
        "corpus": np.tile(["a", "a", "b", "b"], 20),
        **{name: rng.normal(60, 5, 80) for name in ("age", *CONDITIONS)},
    }
    return pl.DataFrame(columns | overrides)


def get_flagged_audits(speakers, recordings=None):
    return audit_recordings(speakers, speakers if recordings is None else recordings, "In x").filter(
        "flagged"
    )


@pytest.mark.parametrize(
    ("overrides", "name"),
    [
        ({"age": 50 + 10 * LABELS + np.arange(80) % 21}, "confounding_age"),
        ({"sex": np.where(LABELS | (np.arange(80) < 20), "male", "female")}, "confounding_sex"),
        ({"corpus": np.where(LABELS, "clinic", "web")}, "confounding_source"),
        ({"bandwidth": np.where(LABELS, 4000.0, 8000.0)}, "confounding_recording"),
    ],
)
def test_each_confounder_flags_only_its_audit(overrides, name):
    assert get_flagged_audits(create_cohort(**overrides))["audit"].to_list() == [name]


def test_age_finding_reports_auc_and_direction():
    age = 80 - 10 * LABELS - np.arange(80) // 2 % 21
    (row,) = get_flagged_audits(create_cohort(age=age)).to_dicts()
    assert row["value"] == pytest.approx(roc_auc_score(LABELS, -age))
    assert row["detail"].startswith("In x, patients are 10 years younger than controls on average")


def test_repeated_recordings_do_not_increase_significance():
    speakers = create_cohort()
    assert get_flagged_audits(speakers).is_empty()
    assert get_flagged_audits(speakers, pl.concat([speakers] * 50)).is_empty()
