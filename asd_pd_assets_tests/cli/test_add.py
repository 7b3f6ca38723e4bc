import pytest

from asd_pd_assets.errors import InputError
from asd_pd_assets.study.file import load_study
from asd_pd_assets_tests.factories.records import create_answers
from asd_pd_assets_tests.factories.visits import write_table


def test_add_screening_prints_column_mapping_and_replacement(run_cli, tmp_path):
    path = write_table(tmp_path, create_answers(50).rename({"age": "Alter"}))
    options = ("--column", "age=alter", "--age-unit", "years", "--no-subject")
    stdout = run_cli("add", "screening", path, *options)
    assert "age = Alter" in stdout and "replaces" not in stdout
    assert "This replaces the study's earlier table.csv." in run_cli("add", "screening", path, *options)
    (source,) = load_study(tmp_path / "lake").screening.sources
    assert (source.columns, source.age_unit) == ({"age": "alter", "subject": ""}, "years")


def test_add_predictions_passes_groups_and_references(run_cli, tmp_path):
    path = write_table(tmp_path, create_answers(50))
    options = ("--label", "label", "--prediction", "A1", "--group", "sex", "--reference", "sex=m")
    assert "Group sex: 2 values" in run_cli("add", "predictions", path, *options)
    assert load_study(tmp_path / "lake").fairness.references == {"sex": "male"}


def test_subject_conflicts_with_no_subject(run_cli):
    with pytest.raises(InputError, match="--no-subject excludes --subject"):
        run_cli("add", "screening", "table.csv", "--subject", "id", "--no-subject")
