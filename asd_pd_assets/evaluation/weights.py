"""Row weights that give every subject the same total weight, whatever their number of rows."""

import numpy as np
import polars as pl

from asd_pd_assets.evaluation.metrics import Array


def is_speech(rows: pl.DataFrame) -> bool:
    """Return whether `rows` are speech rows, whose metrics the benchmark defines over recordings."""
    return "task" in rows.columns and rows["task"].count() > 0


def compute_person_weights(person: Array) -> Array:
    """Return weights with a mean of 1 and the same sum for each `person`, a non-negative integer."""
    row_counts = np.bincount(person)
    return np.asarray(len(person) / (np.count_nonzero(row_counts) * row_counts[person]))


def compute_row_weights(rows: pl.DataFrame) -> Array:
    """Return the weights of one model's `rows`: equal per recording for speech, else equal per subject."""
    if is_speech(rows):
        return np.ones(rows.height)
    return compute_person_weights(rows["subject"].rank("dense").to_numpy().astype(np.intp))
