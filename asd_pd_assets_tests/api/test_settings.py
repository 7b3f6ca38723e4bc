import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, SplineTransformer

from asd_pd_assets import InputError, Lake, set_setting
from asd_pd_assets.study.file import load_study

KEY = "screening.estimators.splines"


def create_pipeline(knot_count=4):
    return make_pipeline(SplineTransformer(n_knots=knot_count), LogisticRegression())


def list_saved_estimators(lake):
    return sorted(Lake(lake).estimators.glob("*.skops"))


def test_set_setting_converts_numpy_values_and_restores_default(tmp_path):
    setting = set_setting(tmp_path, "screening.grids.logistic", {"C": np.logspace(0, 1, 2)})
    assert setting.value == load_study(tmp_path).screening.grids["logistic"] == {"C": [1, 10]}
    set_setting(tmp_path, "screening.seed", np.int64(7))
    assert load_study(tmp_path).screening.seed == 7
    set_setting(tmp_path, "screening.seed", None)
    assert load_study(tmp_path).screening.seed == 42


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("screening.sed", 1, "Did you mean screening.seed"),
        ("screening.grids.logistic.C", [1, None], "but got None"),
        ("screening.estimators", {"splines": create_pipeline()}, "screening.estimators.NAME"),
        ("screening.estimators.logistic", create_pipeline(), "built in"),
        ("screening.estimators.Two Words", create_pipeline(), "Two Words"),
        (KEY, LinearRegression(), "predict_proba"),
        (KEY, make_pipeline(FunctionTransformer(lambda x: x), LogisticRegression()), "lambda"),
    ],
)
def test_rejected_setting_creates_no_lake(tmp_path, key, value, message):
    with pytest.raises(InputError, match=message):
        set_setting(tmp_path / "lake", key, value)
    assert not list(tmp_path.iterdir())


def test_equal_estimators_have_one_private_file(tmp_path):
    setting = set_setting(tmp_path, KEY, create_pipeline())
    assert set_setting(tmp_path, KEY, create_pipeline()) == setting
    assert list_saved_estimators(tmp_path) == [tmp_path / setting.value]
    assert (tmp_path / setting.value).stat().st_mode & 0o777 == 0o600


def test_estimator_file_is_deleted_when_no_setting_names_it(tmp_path, run_cli):
    first = set_setting(tmp_path, KEY, create_pipeline(4))
    set_setting(tmp_path, "screening.estimators.copy", create_pipeline(4))
    second = set_setting(tmp_path, KEY, create_pipeline(5))
    assert list_saved_estimators(tmp_path) == sorted([tmp_path / first.value, tmp_path / second.value])
    run_cli("set", "screening.estimators.copy", "default", lake=tmp_path)
    with pytest.raises(InputError, match="built in"):
        set_setting(tmp_path, "screening.estimators.logistic", create_pipeline(6))
    assert list_saved_estimators(tmp_path) == [tmp_path / second.value]
    set_setting(tmp_path, KEY, "sklearn.naive_bayes.GaussianNB")
    assert not Lake(tmp_path).estimators.exists()
