"""Simulated questionnaire records. A latent trait links the answers to the label."""

from pathlib import Path

import numpy as np
import polars as pl

from asd_pd_assets.study.simulated import SCREENING_FILE

# The minimum age, the maximum age and the record count of each cohort.
_COHORTS = ((2, 11, 200), (12, 16, 160), (17, 64, 200))


def write_records(directory: Path) -> None:
    rng = np.random.default_rng(42)
    age = np.concatenate([rng.integers(low, high + 1, count) for low, high, count in _COHORTS])
    label = rng.random(len(age)) < 0.45
    trait = rng.normal(np.where(label, 1, -1), 0.55)
    # Items differ in discrimination, so that the unweighted sum is not the best model.
    slopes = np.array([0.6, 0.2, 1.2, 1.0, 2.4, 1.6, 0.4, 0.1, 3.0, 0.8])
    answers = rng.logistic(trait[:, None] * slopes + rng.normal(0, 0.4, len(slopes))) > 0
    records = {
        **{f"A{number}": item.astype(int) for number, item in enumerate(answers.T, 1)},
        "age": age,
        "sex": rng.choice(["female", "male"], len(age)),
        "ethnicity": rng.choice(["Group A", "Group B", "Group C"], len(age), p=[0.5, 0.3, 0.2]),
        "label": label.astype(int),
    }
    pl.DataFrame(records).write_csv(directory / SCREENING_FILE)
