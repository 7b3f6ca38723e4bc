"""Factories for the `predictions`, `models` and `subject_groups` tables."""

import numpy as np
import polars as pl

from asd_pd_assets.lake.tables.core import MODELS, PREDICTIONS, SUBJECT_GROUPS
from asd_pd_assets_tests.factories.tables import pad_frame

SPEECH_COLUMNS = {"benchmark": "speech", "cohort": None, "task": "vowel", "setting": "all_pd"}


def create_predictions(label, score, *, subject=None, threshold=0.5, **columns):
    """Return one model's test rows. `columns` sets other columns, as constants or arrays."""
    label = np.asarray(label).astype(int)
    subject = np.arange(len(label)) if subject is None else subject
    defaults = {"benchmark": "screening", "cohort": "adult", "model": "m", "split": "test"}
    defaults |= {"item": np.arange(len(label)), "threshold": threshold}
    if score is not None:
        defaults |= {
            "score": np.asarray(score, float),
            "predicted": (np.asarray(score) >= threshold).astype(int),
        }
    return pad_frame(PREDICTIONS, pl.DataFrame({"label": label, "subject": subject} | defaults | columns), {})


def create_models_table(rows, controls=()):
    keys = rows.select("benchmark", "cohort", "task", "setting", "protocol", "model", "variant").unique()
    return MODELS.conform_frame(
        keys.with_columns(control=pl.col("model").is_in(list(controls))), {"status": "ok"}
    )


def create_subject_groups(subjects, **attributes):
    wide = pl.DataFrame({"subject": subjects} | attributes).cast(pl.String)
    return pad_frame(SUBJECT_GROUPS, wide.unpivot(index="subject", variable_name="attribute"), {})


def simulate_calibrated_scores(rng, label, separation=1.5, noise=None):
    """Return binormal scores, which are calibrated probabilities at a prevalence of 0.5."""
    noise = rng.normal(size=len(label)) if noise is None else noise
    return 1 / (1 + np.exp(-separation * (separation * (label - 0.5) + noise)))


def create_speech_predictions(rng, *, recordings=3, seeds=2, per_fold=12, separation=1.0, **columns):
    """Return five class-balanced folds. Most score variance is per speaker, and shared by all seeds."""
    speaker_count = 5 * per_fold
    seed, speaker, recording = np.indices((seeds, speaker_count, recordings)).reshape(3, -1)
    noise = 0.8 * rng.normal(size=speaker_count)[speaker] + 0.6 * rng.normal(size=len(speaker))
    return create_predictions(
        speaker % 2,
        simulate_calibrated_scores(rng, speaker % 2, separation, noise),
        subject=speaker,
        **{"item": speaker * 100 + recording, "fold": speaker // per_fold + 1, "seed": seed + 42}
        | SPEECH_COLUMNS
        | columns,
    )
