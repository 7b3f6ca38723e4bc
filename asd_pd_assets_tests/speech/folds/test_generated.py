from collections import Counter
from itertools import product

import numpy as np
import polars as pl
import pytest

from asd_pd_assets.speech.folds.assignment import assign_folds
from asd_pd_assets.speech.folds.leakage import describe_leaks
from asd_pd_assets_tests.factories.corpora import (
    get_corpora_directory,
    read_speech_sources,
    select_recordings,
)

SETTINGS = ("all_pd", "all_pd_subset", "early_pd", "early_pd_private", "all_stage")
FOLDS = range(1, 6)


def create_speakers(corpus, early, later, controls, *, staged=True, private=False):
    count, patients = early + later + controls, early + later
    stages = [1.0 if staged and index < patients else None for index in range(count)]
    return pl.DataFrame(
        {
            "subject": [f"{corpus}/{index}" for index in range(count)],
            "label": [int(index < patients) for index in range(count)],
            "early": [index < early for index in range(count)],
            "sex": [("female", "male", "male", None, "female")[index % 5] for index in range(count)],
        }
    ).with_columns(
        corpus=pl.lit(corpus),
        private=private,
        stage=pl.Series(stages, dtype=float),
        years=pl.Series(stages, dtype=float),
    )


def generate_folds(*groups, seed=0, settings=SETTINGS):
    speakers = pl.concat(groups)
    recordings = speakers.select("subject", item="subject", digest="subject")
    folds = assign_folds("vowel", speakers, recordings, settings=settings, seed=seed)
    return folds.speakers.join(speakers, "subject"), " ".join(folds.notes)


def select_subjects(rows, **keys):
    return set(rows.filter(**keys)["subject"])


def assert_valid_folds(rows):
    assert not rows["fold", "setting", "subject"].is_duplicated().any()
    assert not rows.filter(split="test")["setting", "subject"].is_duplicated().any()
    assert rows["leak"].null_count() == len(rows)
    settings = rows["setting"].unique()
    for fold, split in product(FOLDS, ("train", "validation", "test")):
        assert (
            len(
                {
                    frozenset(select_subjects(rows, fold=fold, split=split, setting=setting, label=0))
                    for setting in settings
                }
            )
            == 1
        )


@pytest.mark.parametrize("task", ["ddk", "vowel", "sentence"])
def test_folds_match_paper_design_at_paper_sizes(tmp_path_factory, task):
    root = get_corpora_directory(tmp_path_factory)
    speakers, files = read_speech_sources(root / "gita", root / "voz")
    folds = assign_folds(task, speakers, select_recordings(files, task), settings=SETTINGS, seed=0)
    rows = folds.speakers.join(speakers, "subject")
    assert_valid_folds(rows)
    assert set(rows["origin"]) == {"self_made"}
    held_out = rows.filter(pl.col("split") != "train")
    assert (
        held_out.group_by("fold", "setting", "split", "label").len()["len"].to_list() == [6] * 5 * 4 * 2 * 2
    )
    assert held_out.filter(pl.col("setting") != "all_stage", label=1)["early"].all()
    assert select_subjects(rows, split="test", setting="early_pd", label=1) == select_subjects(
        speakers, early=True
    )
    for fold in FOLDS:
        test = rows.filter(fold=fold, setting="all_pd", split="test")
        patients, controls = (Counter(test.filter(label=label)["corpus", "sex"].rows()) for label in (1, 0))
        assert patients == controls
        assert all(4 <= count <= 8 for name in ("corpus", "sex") for count in Counter(test[name]).values())
        all_stage_early = rows.filter(fold=fold, setting="all_stage", split="test", early=True)
        assert sorted(all_stage_early["corpus"]) == ["NeuroVoz", "PC-GITA"]
        train = {
            setting: select_subjects(rows, fold=fold, setting=setting, split="train", label=1)
            for setting in SETTINGS
        }
        assert train["all_pd"] == train["all_stage"]
        assert train["early_pd"] == train["all_pd"] & select_subjects(speakers, early=True)
        assert len(train["all_pd_subset"]) == len(train["early_pd"]) == 18
        assert train["early_pd"] != train["all_pd_subset"] < train["all_pd"]


def test_29_early_patients_are_all_tested_with_full_validation_sets():
    rows, _ = generate_folds(create_speakers("a", 14, 36, 50), create_speakers("b", 15, 38, 55))
    sizes = rows.filter(setting="early_pd", label=1).group_by("split", "fold").len()
    assert sorted(sizes.filter(split="test")["len"]) == [5, 6, 6, 6, 6]
    assert set(sizes.filter(split="validation")["len"]) == {6}


@pytest.mark.parametrize("seed", range(12))
def test_folds_are_valid_for_random_speaker_counts(seed):
    sizes = np.random.default_rng(seed).integers([3, 0, 3], [30, 12, 30], (2, 3))
    rows, _ = generate_folds(
        create_speakers("a", *sizes[0]),
        create_speakers("b", *sizes[1]),
        create_speakers("p", 9, 1, 2, private=True),
        seed=seed,
    )
    assert_valid_folds(rows)
    assert {"all_pd", "all_pd_subset", "early_pd", "all_stage"} <= set(rows["setting"])


def test_private_setting_matches_all_pd_training_size():
    rows, _ = generate_folds(create_speakers("a", 10, 12, 20), create_speakers("p", 30, 5, 5, private=True))
    assert rows.filter("private")["setting", "split", "early"].unique().rows() == [
        ("early_pd_private", "train", True)
    ]
    for fold in FOLDS:
        train = {
            setting: select_subjects(rows, fold=fold, setting=setting, split="train") for setting in SETTINGS
        }
        assert len(train["early_pd_private"]) == len(train["all_pd"])
        assert train["early_pd"] < train["early_pd_private"]
    assert (
        "fewer patients than all_pd"
        in generate_folds(create_speakers("a", 10, 12, 20), create_speakers("p", 2, 0, 0, private=True))[1]
    )


def test_unstaged_speakers_are_tested_once_in_all_stage():
    speakers = create_speakers("u", 0, 40, 41, staged=False)
    rows, notes = generate_folds(speakers)
    assert_valid_folds(rows)
    assert set(rows["setting"]) == {"all_stage"}
    assert select_subjects(rows, split="test") == set(speakers["subject"])
    assert set(rows.filter(split="test").group_by("fold", "label").len()["len"]) == {8, 9}
    assert "u gives no patient's stage" in notes


def test_unstaged_corpus_does_not_change_other_settings():
    staged, unstaged = create_speakers("a", 10, 12, 20), create_speakers("u", 0, 8, 9, staged=False)
    rows, notes = generate_folds(staged, unstaged)
    assert rows.filter(corpus="a").equals(generate_folds(staged)[0])
    assert set(rows.filter(corpus="u")["setting"]) == {"all_stage"}
    assert sorted(rows.filter(corpus="u", split="test")["subject"]) == sorted(unstaged["subject"])
    assert "corpus by corpus" in notes


def test_too_few_speakers_produce_note():
    rows, notes = generate_folds(create_speakers("a", 4, 6, 9))
    assert set(rows["setting"]) == {"all_stage"}
    assert "5 early patients and 5 controls, but there are 4 and 9" in notes
    for speakers in (create_speakers("a", 2, 1, 9), create_speakers("p", 9, 0, 9, private=True)):
        rows, notes = generate_folds(speakers)
        assert rows.is_empty()
        assert "No setting runs" in notes


def test_folds_depend_on_seed_but_not_row_order_or_settings():
    speakers = create_speakers("a", 10, 12, 20)
    rows = generate_folds(speakers)[0].sort("fold", "setting", "subject")
    assert generate_folds(speakers.reverse())[0].sort("fold", "setting", "subject").equals(rows)
    assert (
        generate_folds(speakers, settings=["early_pd"])[0]
        .sort("fold", "subject")
        .equals(rows.filter(setting="early_pd"))
    )
    assert not generate_folds(speakers, seed=1)[0].sort("fold", "setting", "subject").equals(rows)


def test_identical_audio_is_leak_only_across_speakers():
    speakers = create_speakers("a", 5, 0, 5)
    recordings = speakers.select("subject", item="subject", digest="subject")

    def get_leaks_with_copy(subject):
        copy = pl.DataFrame({"subject": subject, "item": "copy", "digest": "a/0"})
        return describe_leaks(
            assign_folds("ddk", speakers, pl.concat([recordings, copy]), settings=SETTINGS, seed=0).speakers
        )

    assert get_leaks_with_copy("a/0") == []
    assert any(
        "a/0 and copy are identical audio, in test and train" in line for line in get_leaks_with_copy("a/1")
    )
