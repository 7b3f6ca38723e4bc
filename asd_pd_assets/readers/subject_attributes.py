"""Aggregating group attributes to one value per subject."""

from collections.abc import Mapping

import polars as pl

# Aggregates one subject's rows to their common non-null `value`, or to null if values conflict.
AGREED_VALUE = pl.when(pl.min("value") == pl.max("value")).then(pl.min("value"))


def build_subject_groups(subject: pl.Series, attributes: Mapping[str, pl.Series]) -> pl.DataFrame:
    """Return one row per subject and attribute. `value` is null where a subject's rows conflict."""
    has_repeats = subject.n_unique() < len(subject)
    frames = [pl.DataFrame(schema=dict.fromkeys(("subject", "attribute", "value"), pl.String))]
    for attribute, values in attributes.items():
        rows = pl.DataFrame({"subject": subject, "value": values.cast(pl.String)})
        if has_repeats:
            rows = rows.group_by("subject", maintain_order=True).agg(AGREED_VALUE)
        frames.append(rows.select("subject", pl.lit(attribute).alias("attribute"), "value"))
    return pl.concat(frames)
