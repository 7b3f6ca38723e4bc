"""Generation of speaker-independent folds that follow the benchmark's design, for any speaker count."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from itertools import chain
from string.templatelib import Template

import polars as pl

from asd_pd_assets.disclosure import Count, Message
from asd_pd_assets.speech.folds.plan import (
    FOLDS,
    MEMBER_SCHEMA,
    SPLITS,
    FoldPlan,
    Speaker,
    as_speakers,
    sample_stratified,
    shuffle_speakers,
)

Group = list[Speaker]
Split = tuple[Group, Group, Group]  # In the order of SPLITS.
FOLD_COUNT = len(FOLDS)


def generate_plan(speakers: pl.DataFrame, recordings: pl.DataFrame, seed: int) -> FoldPlan:
    """Return folds for the public `speakers` who have `recordings` of one task."""
    staged, unstaged, notes = _partition_by_staging(shuffle_speakers(as_speakers(speakers), seed))
    if not staged and (
        shortfall := _describe_shortfall(unstaged, "patients", lambda speaker: speaker.label == 1)
    ):
        return FoldPlan(
            pl.DataFrame(schema=MEMBER_SCHEMA), [Message(t"No setting runs: {shortfall}.")], "self_made"
        )
    folds = _build_staged_folds(staged, seed) if staged else [{} for _ in FOLDS]
    groups = _split_round_robin(unstaged)
    rows = []
    for index, settings in enumerate(folds):
        test, validation, *train = _rotate_groups(groups, index)
        unstaged_split = (list(chain(*train)), validation, test)
        for setting, split in (*settings.items(), ("all_stage", unstaged_split)):
            for split_name, group in zip(SPLITS, split, strict=True):
                rows += [(FOLDS[index], setting, split_name, speaker.subject) for speaker in group]
    members = pl.DataFrame(rows, list(MEMBER_SCHEMA.items())[:-1], orient="row")
    return FoldPlan(members.join(recordings.select("subject", "item"), "subject"), notes, "self_made")


def _partition_by_staging(speakers: Group) -> tuple[Group, Group, list[Message]]:
    """Return the speakers eligible for the early-stage settings, the others, and notes with the reasons."""
    patients = [speaker for speaker in speakers if speaker.label]
    staged_corpora = {patient.corpus for patient in patients if patient.staged}
    unstaged_corpora = {patient.corpus for patient in patients} - staged_corpora
    staged = [speaker for speaker in speakers if speaker.corpus not in unstaged_corpora]
    notes = [
        Message(
            t"{corpus} gives no patient's stage and years since diagnosis, so it runs the all_stage "
            t"setting only, with every speaker tested once."
        )
        for corpus in sorted(unstaged_corpora)
    ]
    if shortfall := _describe_shortfall(staged, "early patients", lambda speaker: speaker.early):
        if any(speaker.label for speaker in staged):
            notes.append(Message(t"Only all_stage runs, with every speaker tested once: {shortfall}."))
        return [], speakers, notes
    if unstaged_corpora:
        notes.append(
            Message(t"all_stage holds corpora that the other settings lack, so compare it corpus by corpus.")
        )
    return staged, [speaker for speaker in speakers if speaker.corpus in unstaged_corpora], notes


def _describe_shortfall(
    speakers: Group, patient_noun: str, is_eligible: Callable[[Speaker], bool]
) -> Template | None:
    """Return the reason if there are too few controls or eligible patients for FOLD_COUNT folds."""
    patient_count = sum(map(is_eligible, speakers))
    control_count = sum(not speaker.label for speaker in speakers)
    if min(patient_count, control_count) >= FOLD_COUNT:
        return None
    return (
        t"five folds need {FOLD_COUNT} {patient_noun} and {FOLD_COUNT} controls, "
        t"but there are {Count(patient_count)} and {Count(control_count)}"
    )


def _build_staged_folds(speakers: Group, seed: int) -> list[dict[str, Split]]:
    early = [speaker for speaker in speakers if speaker.early]
    later_stage = [speaker for speaker in speakers if speaker.label and not speaker.early]
    controls = [speaker for speaker in speakers if not speaker.label]
    test_size = round(len(early) / FOLD_COUNT)  # 6 for the paper's 29 or 30 early patients.

    test_groups = _split_round_robin(sample_stratified(early, FOLD_COUNT * test_size))
    # For validation, a short group is padded from the following groups. Test sets are never padded.
    padded_groups = [
        list(chain(*_rotate_groups(test_groups, index)))[:test_size] for index in range(FOLD_COUNT)
    ]
    control_groups = _match_speakers(padded_groups, controls)
    all_stage_groups = _build_all_stage_groups(test_groups, later_stage)

    folds = []
    for index in range(FOLD_COUNT):
        next_index = (index + 1) % FOLD_COUNT
        validation = padded_groups[next_index] + control_groups[next_index]
        test = test_groups[index] + control_groups[index]
        all_stage_splits = (
            all_stage_groups[next_index] + control_groups[next_index],
            all_stage_groups[index] + control_groups[index],
        )
        # all_pd and all_stage share one training list, which excludes the held-out patients of both.
        held_out = set(chain(validation, test, *all_stage_splits))
        train = [speaker for speaker in speakers if speaker not in held_out]
        train_controls = [speaker for speaker in train if not speaker.label]
        train_early = [speaker for speaker in train if speaker.early]
        subset = sample_stratified(
            shuffle_speakers((speaker for speaker in train if speaker.label), seed, index), len(train_early)
        )
        folds.append(
            {
                "all_pd": (train, validation, test),
                "all_pd_subset": (subset + train_controls, validation, test),
                "early_pd": (train_early + train_controls, validation, test),
                "all_stage": (train, *all_stage_splits),
            }
        )
    return folds


def _build_all_stage_groups(test_groups: list[Group], later_stage: Group) -> list[Group]:
    """Retain a third of each of `test_groups`, and replace the rest with matched `later_stage` patients."""
    retained_groups = [sample_stratified(group, round(len(group) / 3)) for group in test_groups]
    replaced_groups = [
        [speaker for speaker in group if speaker not in retained]
        for group, retained in zip(test_groups, map(set, retained_groups), strict=True)
    ]
    return [
        retained + replacements + replaced[len(replacements) :]
        for retained, replaced, replacements in zip(
            retained_groups, replaced_groups, _match_speakers(replaced_groups, later_stage), strict=True
        )
    ]


def _split_round_robin(speakers: Group) -> list[Group]:
    """Split `speakers` into FOLD_COUNT groups that differ by at most one in each label, corpus and sex."""
    corpus_indices = {
        corpus: index for index, corpus in enumerate(sorted({speaker.corpus for speaker in speakers}))
    }

    def get_sort_key(speaker: Speaker) -> tuple[int, str, int]:
        # Alternate corpora reverse the order of the sexes, which also balances sex across corpora.
        sex_rank = {"female": 0, "male": 2}.get(speaker.sex, 1)
        return speaker.label, speaker.corpus, -sex_rank if corpus_indices[speaker.corpus] % 2 else sex_rank

    ordered = sorted(speakers, key=get_sort_key)
    return [ordered[index::FOLD_COUNT] for index in range(FOLD_COUNT)]


_MATCHING_KEYS: tuple[Callable[[Speaker], Hashable], ...] = (
    lambda speaker: (speaker.corpus, speaker.sex),
    lambda speaker: speaker.corpus,
    lambda speaker: speaker.sex,
    lambda speaker: None,
)


def _match_speakers(groups: list[Group], pool: Group) -> list[Group]:
    """Match each speaker in `groups` to one from `pool`, trying each of _MATCHING_KEYS in order."""
    # Interleave the groups, so that a small pool is distributed evenly.
    slots = sorted((rank, index) for index, group in enumerate(groups) for rank in range(len(group)))
    pending = slots[: len(pool)]
    matches: list[Group] = [[] for _ in groups]
    for get_key in _MATCHING_KEYS:
        pool_by_key = defaultdict(list)
        for speaker in pool:
            pool_by_key[get_key(speaker)].append(speaker)
        unmatched = []
        for rank, index in pending:
            if candidates := pool_by_key[get_key(groups[index][rank])]:
                matches[index].append(candidates.pop())
            else:
                unmatched.append((rank, index))
        pending, pool = unmatched, list(chain(*pool_by_key.values()))
    return matches


def _rotate_groups(groups: Sequence[Group], start: int) -> list[Group]:
    return [*groups[start:], *groups[:start]]
