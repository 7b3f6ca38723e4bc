import unicodedata
from urllib.parse import quote

import dagster as dg
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asd_pd_assets import Lake, refresh, score_files
from asd_pd_assets.study.cohorts import discover_cohorts
from asd_pd_assets.study.names import make_unique_name, to_cohort_name
from asd_pd_assets.study.sections.screening import Cohort, ScreeningData
from asd_pd_assets_tests.factories.lakes import shrink_study
from asd_pd_assets_tests.factories.records import create_answers, write_study_sources
from asd_pd_assets_tests.factories.sources import add_and_read


@pytest.mark.parametrize(
    ("value", "name"),
    [
        ("東京", "東京"),
        ("Санкт-Петербург", "санкт_петербург"),
        ("नई दिल्ली", "नई_दिल्ली"),
        (unicodedata.normalize("NFD", "서울"), "서울"),
        ("Łódź", "łódź"),
        ("Zürich/Süd", "zurich_sud"),
        ("../大阪|1, [x]", "大阪_1_x"),
        ("?!", "cohort"),
    ],
)
def test_cohort_name_keeps_its_script(value, name):
    assert to_cohort_name(value) == name


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.text(max_size=100))
def test_any_value_gives_a_valid_setting_partition_key_and_file_name(value):
    name = make_unique_name(to_cohort_name(value), [to_cohort_name(value)])
    assert ScreeningData(cohort_column="site", cohorts={name: {"value": value}}).cohort_names == (name,)
    partitions = {
        "cohort": dg.StaticPartitionsDefinition([name]),
        "fold": dg.StaticPartitionsDefinition(["20"]),
    }
    (key,) = dg.MultiPartitionsDefinition(partitions).get_partition_keys()
    assert key.keys_by_dimension["cohort"] == name and len(f"part-{quote(key, safe='')}.parquet") <= 255


def test_cohorts_of_the_last_run_keep_their_ascii_names(tmp_path):
    sites = pl.DataFrame({"site": ["京都", "東京", "大阪", "Cohort"]})
    study = write_study_sources(tmp_path, {"a": sites}, cohort_column="site")
    stored = {"cohort": Cohort(value="東京"), "cohort_2": Cohort(value="大阪")}
    assert list(discover_cohorts(study, {})) == ["京都", "東京", "大阪", "cohort"]
    assert list(discover_cohorts(study, stored)) == ["京都", "cohort", "cohort_2", "cohort_3"]


@pytest.mark.slow
def test_cohort_names_reach_sql_report_and_predict(tmp_path):
    table = create_answers(200).with_columns(site=pl.Series(["東京", "Αθήνα"] * 100))
    add_and_read(tmp_path, table, cohort="site")
    lake = Lake(tmp_path / "lake")
    shrink_study(lake.root, ["logistic"])
    refresh(lake)
    assert set(lake.run_query("SELECT DISTINCT cohort FROM metrics")["cohort"]) == {"東京", "αθήνα"}
    assert "東京" in (lake.root / "report" / "report.html").read_text()
    assert score_files(lake, table.head(2), model="logistic")["cohort"].to_list() == ["東京", "αθήνα"]
