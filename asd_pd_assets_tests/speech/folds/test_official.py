from types import SimpleNamespace

import polars as pl
import pytest

from asd_pd_assets.errors import InputError
from asd_pd_assets.speech.folds.assignment import assign_folds
from asd_pd_assets.speech.folds.leakage import describe_leaks
from asd_pd_assets_tests.factories.corpora import (
    TASK_DIRECTORIES,
    get_corpora_directory,
    read_speech_sources,
    select_recordings,
    write_official_splits,
)

SETTINGS = ("all_pd", "all_pd_subset", "early_pd", "all_stage")
TRAIN_LIST, TEST_LIST = "fold_1/train_and_val/train.tsv", "fold_1/test_early6PD6HC.tsv"


@pytest.fixture(scope="module")
def corpora(tmp_path_factory):
    root = get_corpora_directory(tmp_path_factory)
    speakers, files = read_speech_sources(root / "gita", root / "voz")
    recordings = select_recordings(files, "vowel")
    members = assign_folds("vowel", speakers, recordings, settings=SETTINGS, seed=7).recordings
    return SimpleNamespace(speakers=speakers, recordings=recordings, members=members)


@pytest.fixture
def task_directory(tmp_path, corpora):
    return (
        write_official_splits(tmp_path, "vowel", corpora.members, corpora.speakers)
        / TASK_DIRECTORIES["vowel"]
    )


def import_splits(corpora, root, task="vowel", recordings=None):
    recordings = corpora.recordings if recordings is None else recordings
    return assign_folds(task, corpora.speakers, recordings, settings=SETTINGS, seed=0, splits=root)


def read_lines(path):
    return path.read_text().splitlines()


def write_lines(path, rows):
    path.write_text("\n".join(rows) + "\n")


@pytest.mark.parametrize("subdirectory", ["train_and_val", "sub_splits"])
def test_official_lists_are_imported_unchanged(tmp_path, corpora, subdirectory):
    folds = import_splits(
        corpora, write_official_splits(tmp_path, "vowel", corpora.members, corpora.speakers, subdirectory)
    )
    assert folds.recordings.equals(corpora.members.with_columns(origin=pl.lit("official")))
    assert folds.notes == describe_leaks(folds.speakers) == []


def test_official_lists_restrict_recordings(corpora, task_directory):
    header, dropped, *rest = read_lines(task_directory / TRAIN_LIST)
    write_lines(task_directory / TRAIN_LIST, [header, *rest])
    folds = import_splits(corpora, task_directory.parent)
    missing = corpora.members.join(folds.recordings, ["fold", "setting", "item"], how="anti")
    assert missing["fold", "setting"].rows() == [(1, "all_pd"), (1, "all_stage")]
    assert missing["item"][0].partition("/")[2] in dropped


@pytest.mark.parametrize(
    "name", [TEST_LIST, "fold_1/test_all6PD6HC.tsv", "fold_1/train_and_val/val_all6PD6HC.tsv"]
)
def test_overlapping_lists_are_reported_as_leak(corpora, task_directory, name):
    speaker, _, diagnosis = read_lines(task_directory / name)[1].split("\t")
    write_lines(
        task_directory / TRAIN_LIST,
        [*read_lines(task_directory / TRAIN_LIST), f"{speaker}\t/server/not_here.wav\t{diagnosis}"],
    )
    leaks = describe_leaks(import_splits(corpora, task_directory.parent).speakers)
    assert len(leaks) == 1
    assert f"{speaker} is in" in leaks[0]


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        (TRAIN_LIST, lambda rows: rows[:1], "no rows"),
        (TRAIN_LIST, lambda rows: [*rows, rows[1]], "listed once"),
        (TRAIN_LIST, lambda rows: [*rows, "0001\tx.wav\tSick"], "Parkinson or Healthy, but it is 'Sick'"),
        (TRAIN_LIST, lambda rows: [*rows, "0001\tx.wav\tHealthy", "0001\ty.wav\tParkinson"], "0001 has both"),
        (
            TEST_LIST,
            lambda rows: [*rows, "0001\tx.wav\tHealthy"],
            r"must also be in .*\.csv, but NeuroVoz/0001 is not",
        ),
    ],
)
def test_invalid_list_raises_input_error(corpora, task_directory, name, edit, message):
    write_lines(task_directory / name, edit(read_lines(task_directory / name)))
    with pytest.raises(InputError, match=message):
        import_splits(corpora, task_directory.parent)


def test_missing_list_raises_input_error(corpora, task_directory):
    (task_directory / TRAIN_LIST).unlink()
    with pytest.raises(InputError, match=r"train\.tsv: official splits need this list"):
        import_splits(corpora, task_directory.parent)


def test_speaker_tested_in_two_folds_raises_input_error(corpora, task_directory):
    first, second = (task_directory / f"fold_{fold}/test_all6PD6HC.tsv" for fold in (1, 2))
    write_lines(second, [*read_lines(second), read_lines(first)[1]])
    with pytest.raises(InputError, match="in folds 1 and 2"):
        import_splits(corpora, task_directory.parent)


def test_lists_that_conflict_with_sources_raise_input_error(corpora, task_directory):
    for change, message in (({"label": 1 - pl.col("label")}, "diagnosis"), ({"private": True}, "private")):
        changed = SimpleNamespace(
            speakers=corpora.speakers.with_columns(**change), recordings=corpora.recordings
        )
        with pytest.raises(InputError, match=message):
            import_splits(changed, task_directory.parent)


def test_minor_inconsistencies_produce_notes(corpora, task_directory):
    speakers = task_directory.parent / "folds_csv/fold_2/test_early6PD6HC.csv"
    write_lines(speakers, [*read_lines(speakers), "1,Healthy"])
    early = task_directory / "fold_3/train_and_val/train_earlybalance.tsv"
    write_lines(early, [row for row in read_lines(early) if not row.startswith("AVPEPUDEAC")])
    folds = import_splits(corpora, task_directory.parent, recordings=corpora.recordings.tail(-3))
    assert folds.notes[:2] == [
        "Fold 2's official test_early6PD6HC list has no recording for 1 of its speakers.",
        "The official lists train early_pd on other controls than all_pd, in fold 3.",
    ]


def test_incomplete_coverage_produces_notes(corpora, task_directory):
    assert (
        import_splits(corpora, task_directory.parent, recordings=corpora.recordings.tail(-3))
        .notes[0]
        .startswith("3 of 542")
    )
    patients = import_splits(
        corpora,
        task_directory.parent,
        recordings=corpora.recordings.filter(pl.col("item").str.contains("/PD_")),
    )
    assert patients.speakers.is_empty()
    assert "early_pd does not run" in " ".join(patients.notes)
    assert set(import_splits(corpora, task_directory.parent, task="ddk").speakers["origin"]) == {"self_made"}
