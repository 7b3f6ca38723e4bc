"""Simulated predictions of an external model, whose sensitivity is lower for women."""

from pathlib import Path

import numpy as np
import polars as pl

from asd_pd_assets.study.simulated import IMPORT_FILE

_SUBJECT_COUNT = 800


def write_predictions(directory: Path) -> None:
    rng = np.random.default_rng(7)
    sex = rng.choice(["female", "male"], _SUBJECT_COUNT)
    label = rng.random(_SUBJECT_COUNT) < 0.4
    logit = rng.normal(np.where(label, np.where(sex == "female", 0.2, 2.0), -1.5), 1.2)
    score = (1 / (1 + np.exp(-logit))).round(4)
    pl.DataFrame({"sex": sex, "label": label.astype(int), "score": score}).write_csv(directory / IMPORT_FILE)
