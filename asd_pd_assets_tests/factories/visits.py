"""Tables with several rows per subject."""

import numpy as np
import polars as pl


def create_visits(subject_count=60, visit_count=4, seed=0):
    """Return `visit_count` rows per subject, with subject-specific noise features and a constant label."""
    random = np.random.default_rng(seed)
    person, visit = np.indices((subject_count, visit_count)).reshape(2, -1)
    features = random.normal(size=(subject_count, 8))[person] + random.normal(0, 0.05, (len(person), 8))
    return pl.DataFrame(features.round(3), [f"f{index}" for index in range(8)]).with_columns(
        label=random.integers(2, size=subject_count)[person],
        sex=random.choice(["f", "m"], subject_count)[person],
        score=random.random(len(person)),
        person=person,
        visit=visit + 1,
    )


def write_table(directory, table, name="table.csv"):
    table.write_csv(directory / name)
    return directory / name
