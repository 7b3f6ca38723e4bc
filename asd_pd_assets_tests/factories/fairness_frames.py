"""Predictions with known confusion matrices."""

import polars as pl


def create_confusion_rows(**groups):
    """Return rows with each group's (true positives, false negatives, true negatives, false positives)."""
    cells = ((1, 1), (1, 0), (0, 0), (0, 1))
    rows = [
        (name, *cell)
        for name, counts in groups.items()
        for cell, count in zip(cells, counts, strict=True)
        for _ in range(count)
    ]
    return pl.DataFrame(rows, ["group", "label", "predicted"], orient="row").with_row_index("person")


def get_single_row(frame, **constraints):
    [row] = frame.filter(**constraints).to_dicts()
    return row
