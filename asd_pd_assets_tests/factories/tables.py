"""Rows of a lake table, from the few columns that a test needs."""

import polars as pl


def pad_frame(table, frame, constants=None):
    """Return `table.conform_frame(frame, constants)`, with null in each required column that both lack."""
    constants = constants or {}
    names = [name for name in table.required_names if name not in frame and constants.get(name) is None]
    padded = frame.with_columns(pl.lit(None).alias(name) for name in names) if frame.height else frame
    return table.conform_frame(padded, constants)
