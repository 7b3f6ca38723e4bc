import os
import shutil

import pytest

from asd_pd_assets.api.predictions import add_predictions
from asd_pd_assets.lake.layout import LakeLayout
from asd_pd_assets.sources.inbox import register_inbox_files, unregister_deleted_files
from asd_pd_assets.study.file import create_lake, load_study

VALID_CSV = "label,score,sex\n1,0.9,f\n0,0.2,f\n1,0.4,m\n0,0.1,m\n"


def write_inbox_file(lake, name, text):
    (lake.inbox / name).write_text(text)
    os.utime(lake.inbox / name, (0, 0))


def test_inbox_adds_a_valid_file_once_and_reports_an_invalid_one(tmp_path):
    create_lake(tmp_path)
    lake = LakeLayout(tmp_path)
    write_inbox_file(lake, "vendor.csv", VALID_CSV)
    write_inbox_file(lake, "~$vendor.xlsx", "a spreadsheet's lock file")
    write_inbox_file(lake, "odd.csv", "a,b\n1,2\n3,4\n")
    summaries, errors = register_inbox_files(lake)
    assert summaries == ["vendor: 4 predictions of 4 people."]
    assert [source.name for source in load_study(tmp_path).imports] == ["vendor"]
    assert errors == [(lake.inbox / "odd.csv.refused.txt").read_text()]
    assert "'label' column" in errors[0]
    assert register_inbox_files(lake) == ([], errors)


def test_inbox_rejects_a_file_with_the_name_of_an_import(tmp_path):
    create_lake(tmp_path)
    lake = LakeLayout(tmp_path)
    write_inbox_file(lake, "vendor.csv", VALID_CSV)
    write_inbox_file(lake, "vendor.tsv", VALID_CSV.replace(",", "\t"))
    summaries, (error,) = register_inbox_files(lake)
    assert [summary.partition(":")[0] for summary in summaries] == ["vendor"]
    assert "already has an import" in error


def test_inbox_rejects_constant_predictions_until_confirmed(tmp_path):
    create_lake(tmp_path)
    lake = LakeLayout(tmp_path)
    write_inbox_file(lake, "vendor.csv", "label,prediction\n1,1\n0,1\n")
    summaries, (error,) = register_inbox_files(lake)
    assert not summaries and "every row is predicted positive" in error and "add predictions" in error
    add_predictions(tmp_path, lake.inbox / "vendor.csv", confirm=True)
    assert register_inbox_files(lake) == ([], [])
    assert [path.name for path in lake.inbox.iterdir()] == ["vendor.csv"]


def format_csv(header, format_row):
    return "\n".join([header, *map(format_row, range(40))])


@pytest.mark.parametrize(
    ("text", "cause", "advice"),
    [
        ("a,b\n1,2\n3,4\n", "the columns are 'a', 'b'.", "one `label` column"),
        ("label,target,score\n1,1,0.9\n0,0,0.1\n", "could be any of", "one `label` column"),
        ("label,score\n1,7\n0,2\n", "only probabilities have a default threshold", "a `threshold` column"),
        ("label,score\ncat,0.9\ndog,0.1\n", "yes/no or true/false", "Write 1 for the positive class"),
        ("label,score\n1,0.2\n0,0.1\n", "makes every row negative", "Correct the predictions"),
        (
            format_csv("label,score", lambda row: f"{row % 2},{0.9 - row % 2 * 0.8}"),
            "the other class's probabilities. Fairness",
            "Write 1 for the positive class",
        ),
        (
            format_csv(
                "label,prediction,subject,patient_id", lambda row: f"{row % 2},{row % 2},{row % 4},{row % 6}"
            ),
            "subject could be any of",
            "a `subject` column",
        ),
        (
            format_csv(
                "label,prediction,subject", lambda row: f"{row % 2},{row % 2},P{row % 10:02}_{row // 10}"
            ),
            "may belong to one person",
            "a `subject` column",
        ),
    ],
)
def test_rejection_advises_a_change_to_the_file_and_names_no_option(tmp_path, text, cause, advice):
    create_lake(tmp_path)
    lake = LakeLayout(tmp_path)
    write_inbox_file(lake, "vendor.csv", text)
    _, (error,) = register_inbox_files(lake)
    assert cause in error and advice in error
    assert " --" not in error and "Python" not in error


def test_only_a_file_deleted_from_the_inbox_leaves_the_study(tmp_path):
    create_lake(tmp_path / "lake")
    lake = LakeLayout(tmp_path / "lake")
    for name in ("deleted.csv", "retained.csv"):
        write_inbox_file(lake, name, VALID_CSV)
    write_inbox_file(lake, "odd.csv", "a,b\n1,2\n3,4\n")
    for name in ("outside.csv", "target.csv"):
        (tmp_path / name).write_text(VALID_CSV)
        os.utime(tmp_path / name, (0, 0))
    (lake.inbox / "link.csv").symlink_to(tmp_path / "target.csv")
    add_predictions(lake.root, tmp_path / "outside.csv")
    register_inbox_files(lake)
    for path in (lake.inbox / "deleted.csv", lake.inbox / "odd.csv", *tmp_path.glob("*.csv")):
        path.unlink()
    assert unregister_deleted_files(lake) == ["deleted"]
    assert sorted(path.name for path in lake.inbox.iterdir()) == ["link.csv", "retained.csv"]
    shutil.rmtree(lake.inbox)
    assert unregister_deleted_files(lake) == []
    assert [source.name for source in load_study(lake.root).imports] == ["outside", "link", "retained"]
