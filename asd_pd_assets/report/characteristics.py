"""The publishable cells of Table 1 and of the table of missing values."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from asd_pd_assets.disclosure import MIN_CELL_COUNT, is_small_count
from asd_pd_assets.report.cell_suppression import find_suppressed_cells
from asd_pd_assets.report.names import format_feature_names, format_site_name
from asd_pd_assets.report.privacy import format_count

SUPPRESSED = "hidden"
OTHER_SITES = "other sites"
# With fewer values, a quartile is close to the minimum or the maximum, which is one subject's value.
MIN_QUARTILE_COUNT = 10
_MAX_LEVELS = 12


class Stratification(NamedTuple):
    """A partition of the subjects into columns. `indices` holds each subject's index in `names`."""

    names: list[str]
    indices: pl.Series

    @property
    def sizes(self) -> list[int]:
        return [int(size) for size in np.bincount(self.indices, minlength=len(self.names))]


class Level(NamedTuple):
    """A row of counts: its label, and which subjects belong to it."""

    label: str
    is_member: pl.Series
    is_displayed: bool = True


def select_index_records(records: pl.DataFrame) -> pl.DataFrame:
    """Return one record per subject: the first positive one, or else the first."""
    return records.sort("label", descending=True, maintain_order=True).unique(
        "subject", keep="first", maintain_order=True
    )


def has_minimum_classes(labels: pl.Series) -> bool:
    return all((labels == label).sum() >= MIN_CELL_COUNT for label in (0, 1))


def stratify_by_site(subjects: pl.DataFrame) -> Stratification:
    """Return a column per site, and one of the other sites. Each has `MIN_CELL_COUNT` of both classes.

    A site of one class is pooled too: subtracting it from that class's column would give new counts.
    """
    sites = sorted(subjects.partition_by("site"), key=lambda rows: (-rows.height, rows["site"][0] or ""))
    names = [rows["site"][0] for rows in sites if rows["site"][0] and has_minimum_classes(rows["label"])]
    while names:
        other_labels = subjects.filter(~pl.col("site").is_in(names).fill_null(False))["label"]
        if other_labels.is_empty() or has_minimum_classes(other_labels):
            break
        names.pop()
    # Padding orders numbered sites by number.
    names.sort(key=lambda name: name.zfill(9) if name.isdigit() else name)
    site_indices = {name: index for index, name in enumerate(names)}
    indices = pl.Series([site_indices.get(site, len(names)) for site in subjects["site"]])
    return Stratification([*map(format_site_name, names)] + [OTHER_SITES] * (len(names) in indices), indices)


@dataclass(frozen=True)
class Variable:
    """One value per subject. `kind` is that of a feature."""

    name: str
    kind: str
    values: pl.Series

    def summarize_strata(self, strata: Stratification) -> tuple[dict[str, list[str]], list[str]]:
        """Return Table 1's cells by row label, and the cells of missing values. Each has one per stratum."""
        levels, missing_count = self._list_levels(), self.values.null_count()
        has_missing_level = missing_count >= MIN_CELL_COUNT
        masks = [level.is_member for level in levels] + [self.values.is_null()] * has_missing_level
        counts = np.array(
            [np.bincount(strata.indices.filter(mask), minlength=len(strata.names)) for mask in masks]
        )
        is_displayed = [level.is_displayed for level in levels] + [True] * has_missing_level
        cells = [
            [
                SUPPRESSED if is_hidden else f"{count:,} ({count / size:.0%})"
                for count, is_hidden, size in zip(row_counts, row_mask, strata.sizes, strict=True)
            ]
            for row_counts, row_mask in zip(counts, find_suppressed_cells(counts, is_displayed), strict=True)
        ]
        rows = {level.label: row for level, row in zip(levels, cells, strict=False) if level.is_displayed}
        if self.kind in ("continuous", "ordinal"):
            rows[self.name] = [
                _format_quartiles(self.values.filter(strata.indices == index).drop_nulls())
                for index in range(len(strata.names))
            ]
        # Only the total of a few missing values is bounded, since bounds per stratum could determine them.
        small_cell = format_count(missing_count) if len(strata.names) == 1 else SUPPRESSED
        missing_cells = cells[-1] if has_missing_level else [small_cell] * len(strata.names)
        return rows or {self.name: [SUPPRESSED] * len(strata.names)}, missing_cells

    def _list_levels(self) -> list[Level]:
        """Return levels that partition the observed values. A few missing values join one of them."""
        is_folded = self.values.is_null() & is_small_count(self.values.null_count())
        if self.kind in ("continuous", "ordinal"):
            return [Level(self.name, self.values.is_not_null() | is_folded, is_displayed=False)]
        if self.kind == "binary":
            is_one = (self.values == 1).fill_null(False)
            is_zero = (self.values == 0).fill_null(False) | is_folded
            return [Level(f"{self.name} = 1", is_one), Level(self.name, is_zero, is_displayed=False)]
        return self._list_categories(is_folded)

    def _list_categories(self, is_folded: pl.Series) -> list[Level]:
        """Return the frequent categories. The rare ones are pooled, with the least frequent if still few."""
        values = self.values.cast(pl.String).alias("category")
        counts = values.drop_nulls().value_counts().sort("count", "category", descending=[True, False])
        names = counts.filter(pl.col("count") >= MIN_CELL_COUNT)["category"].head(_MAX_LEVELS).to_list()
        is_other = (~values.is_in(names)).fill_null(False)
        other_labels = ["other"] * is_other.any() + ["missing"] * is_folded.any()
        is_other |= is_folded
        if names and is_small_count(int(is_other.sum())):
            other_labels.insert(0, names.pop())
            is_other |= values.eq_missing(other_labels[0])
        levels = [Level(f"{self.name} = {name}", values.eq_missing(name)) for name in sorted(names)]
        if other_labels:
            levels.append(Level(f"{self.name}: {' or '.join(other_labels)}", is_other, bool(names)))
        return levels


def list_variables(
    subjects: pl.DataFrame, features: Mapping[str, str], groups: Mapping[str, str]
) -> list[Variable]:
    """Return age, sex, ethnicity, `groups` (columns by name) and `features`, each once, if recorded."""
    columns = {"age": ("age", "continuous")}
    for name, column in {"sex": "sex", "ethnicity": "ethnicity", **groups}.items():
        columns[name.casefold()] = (column, "categorical")
    columns = {name: entry for name, entry in columns.items() if subjects[entry[0]].count()}
    for column, kind in features.items():
        name = format_feature_names(column)
        # The recorded sex names its categories, which a binary feature does not.
        if name.casefold() != "sex" or "sex" not in columns:
            columns.pop(name.casefold(), None)
            columns[name] = (column, kind)
    return [Variable(name, kind, subjects[column]) for name, (column, kind) in columns.items()]


def _format_quartiles(values: pl.Series) -> str:
    if len(values) < MIN_QUARTILE_COUNT:
        return SUPPRESSED
    low, median, high = (f"{float(f'{value:.4g}'):z,g}" for value in np.quantile(values, [0.25, 0.5, 0.75]))
    return f"{median} ({low} to {high})"
