import dagster as dg
import polars as pl
import pytest

from asd_pd_assets.defs.instance import open_instance
from asd_pd_assets.defs.refresh import refresh
from asd_pd_assets.lake.store import Lake
from asd_pd_assets_tests.factories.lakes import shrink_study
from asd_pd_assets_tests.factories.records import create_answers
from asd_pd_assets_tests.factories.visits import create_visits, write_table

pytestmark = pytest.mark.slow


def find_files_with(lake, text):
    return [path for path in lake.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


def list_fits(lake):
    return set(lake.glob("cache/*/*.npz"))


@pytest.mark.parametrize("is_edited_by_hand", [False, True])
def test_remove_source_purges_identifiers_and_cached_fits(is_edited_by_hand, run_cli, tmp_path):
    lake = tmp_path / "lake"
    for name, ages in {"children": (2, 11), "withdrawn": (20, 60)}.items():
        table = create_answers(100, ages[0], ages=ages).with_columns(
            subject=pl.format(f"{name}{{}}", pl.int_range(100))
        )
        run_cli("add", "screening", write_table(tmp_path, table, f"{ages[0]}.csv"))
        if name == "children":
            shrink_study(lake)
            study_text = (lake / "study.toml").read_text()
            refresh(lake, assets=["screening/majority/robustness", "screening/sum_score/robustness"])
            retained_fits = list_fits(lake)
    refresh(lake)
    assert find_files_with(lake / "dagster", "withdrawn")
    assert list_fits(lake) > retained_fits

    if is_edited_by_hand:
        (lake / "study.toml").write_text(study_text)
        refresh(lake, assets=["study"])
    else:
        run_cli("remove", "20.csv")

    assert not find_files_with(lake, "withdrawn")
    assert list_fits(lake) == retained_fits
    models = Lake(lake).table("models")
    assert set(models["cohort"]) == {"child"}
    assert {f"models/{path.name}" for path in (lake / "models").iterdir()} == set(models["file"])
    assert set(Lake(lake).table("history")["cohort"]) == {"child", "adult"}
    with open_instance(Lake(lake)) as instance:
        partitions = instance.get_materialized_partitions(dg.AssetKey(["screening", "leaderboard"]))
    assert "child" in partitions
    assert "adult" not in partitions


def test_remove_source_purges_each_import_and_retains_the_amendment(run_cli, tmp_path):
    lake = tmp_path / "lake"
    for name in ("alpha", "gamma"):
        table = create_visits(60, 1).with_columns(person=pl.format(f"{name}secret{{}}", "person"))
        run_cli("add", "predictions", write_table(tmp_path, table, f"{name}.csv"), "--subject", "person")
    shrink_study(lake)
    refresh(lake)
    run_cli("remove", "alpha")
    assert set(Lake(lake).table("predictions")["model"]) == {"gamma"}
    run_cli("remove", "gamma")
    assert not find_files_with(lake, "secret")
    run_cli("add", "predictions", tmp_path / "alpha.csv")
    run_cli("set", "fairness.margins.sensitivity", 0.5)
    refresh(lake, assets=["fairness_plan"])
    assert Lake(lake).table("fairness_plan")["amended"].item()
