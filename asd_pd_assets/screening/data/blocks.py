"""Detection of blocks: runs of rows that are copied from another source, or are nearly constant."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from asd_pd_assets.readers.duplicates import WINDOW_ROWS, find_runs, hash_windows
from asd_pd_assets.screening.data.row_codes import Codes, Mask, encode_rows

MIN_CONSTANT_BLOCK_ROWS = 100
# A shared run needs one window with this many distinct rows: sorted files share less varied runs by chance.
_MIN_DISTINCT_ROWS_PER_WINDOW = 10
# With fewer features than this, a whole source may legitimately have only two patterns.
_MIN_FEATURE_COUNT = 5
_MAX_EXPECTED_RUN_COUNT = 1e-6


def find_copied_blocks(sources: Sequence[Codes]) -> list[Codes]:
    """Return, for each row of each source, the index of the source that it is copied from, or -1."""
    origins = [np.full(len(source), -1) for source in sources]
    if len(sources) < 2:
        return origins
    windows = [hash_windows(source) for source in sources]
    for earlier, later in combinations(range(len(sources)), 2):
        in_later = _find_shared_rows(sources[later], windows[later], windows[earlier])
        if in_later.any():
            in_earlier = _find_shared_rows(sources[earlier], windows[earlier], windows[later])
            later_is_original = in_later.all() and not in_earlier.all()
            copy_index, mask, original_index = (
                (earlier, in_earlier, later) if later_is_original else (later, in_later, earlier)
            )
            origins[copy_index][mask & (origins[copy_index] < 0)] = original_index
    return origins


def _find_shared_rows(source: Codes, windows: NDArray[np.uint64], other_windows: NDArray[np.uint64]) -> Mask:
    """Return a mask of the rows in runs that occur in `other_windows` and contain a varied window."""
    mask = np.zeros(len(source), bool)
    is_matched = pl.Series(windows).is_in(pl.Series(other_windows).implode()).to_numpy()
    if is_matched.any():
        is_varied = _count_distinct_per_window(source) >= _MIN_DISTINCT_ROWS_PER_WINDOW
        for start, stop in find_runs(is_matched):
            mask[start : stop + WINDOW_ROWS - 1] |= is_varied[start:stop].any()
    return mask


def _count_distinct_per_window(source: Codes) -> Codes:
    frame = pl.DataFrame({"code": source}).with_row_index("position")
    previous_index = (
        frame.select(pl.col("position").cast(pl.Int64).shift().over("code").fill_null(-1))
        .to_series()
        .to_numpy()
    )
    starts = np.arange(len(source) - WINDOW_ROWS + 1)
    distinct_counts = np.zeros_like(starts)
    for offset in range(WINDOW_ROWS):
        distinct_counts += previous_index[offset : offset + len(starts)] < starts
    return distinct_counts


def find_constant_blocks(source: pl.DataFrame, features: Sequence[str], sort_keys: Sequence[str]) -> Mask:
    """Return a mask of the rows in long runs with at most two feature patterns and mixed labels."""
    patterns, labels = encode_rows(source, features), source["label"].cast(pl.Float64).to_numpy()
    pattern_counts = np.bincount(patterns)
    # Rows with missing features are rejected as invalid_feature, and are equal only because of the nulls.
    has_features = source["problem"].ne_missing("invalid_feature").to_numpy()
    mask = np.zeros(source.height, bool)
    for start, stop in _find_two_pattern_runs(patterns):
        block, is_valid = slice(start, stop), has_features[start:stop]
        if not ((labels[block][is_valid] == 0).any() and (labels[block][is_valid] == 1).any()):
            continue
        outside_count = source.height - (stop - start)
        # A run is expected by chance if its patterns are common in the rest of the source.
        proportion = (pattern_counts[np.unique(patterns[block])].sum() - (stop - start) + 1) / (
            outside_count + 2
        )
        if source.height * proportion ** (stop - start) < _MAX_EXPECTED_RUN_COUNT and (
            pattern_counts.size > 2 or len(features) >= _MIN_FEATURE_COUNT
        ):
            mask[block] = True
    return mask & (mask.any() and not _is_sorted_by_features(source, patterns, features, sort_keys))


def _find_two_pattern_runs(patterns: Codes) -> list[tuple[int, int]]:
    """Return the (start, stop) row indices of each long run with at most two distinct `patterns`."""
    edges = np.append(np.flatnonzero(np.diff(patterns, prepend=-1)), len(patterns))
    segments = patterns[edges[:-1]]
    # A segment is a run of one pattern. One that differs from the segment two before it adds a third pattern.
    breaks = np.flatnonzero(segments[2:] != segments[:-2]) + 2
    first_segments, last_segments = np.append(0, breaks - 1), np.append(breaks, len(segments))
    is_long = edges[last_segments] - edges[first_segments] >= MIN_CONSTANT_BLOCK_ROWS
    runs = []
    for first, last in zip(first_segments[is_long], last_segments[is_long], strict=True):
        # Exclude a single adjacent row, which would otherwise count as the run's second pattern.
        if last - first == 2:
            first += edges[first + 1] - edges[first] == 1
            last -= edges[last] - edges[last - 1] == 1
        runs.append((int(edges[first]), int(edges[last])))
    return runs


def _is_sorted_by_features(
    source: pl.DataFrame, patterns: Codes, features: Sequence[str], sort_keys: Sequence[str]
) -> bool:
    """Return whether `source` is sorted by some columns or by the feature sum, each in either direction."""
    column_signs = [_compute_difference_signs(source.get_column(name)) for name in (*features, *sort_keys)]
    numeric = [name for name in features if source.schema[name].is_numeric()]
    total_signs = (
        _compute_difference_signs(source.select(pl.sum_horizontal(numeric)).to_series()) if numeric else None
    )
    is_changed = np.diff(patterns) != 0
    is_tied = np.ones(len(is_changed), bool)

    def is_monotonic(signs: NDArray[Any]) -> bool:
        return bool((signs[is_tied] > 0).any() != (signs[is_tied] < 0).any())

    while (is_changed & is_tied).any():
        if total_signs is not None and is_monotonic(total_signs):
            return True
        signs = next(filter(is_monotonic, column_signs), None)
        if signs is None:
            return False
        is_tied &= signs == 0
    return bool(is_changed.any())


def _compute_difference_signs(column: pl.Series) -> NDArray[np.int8]:
    """Return the sign of the difference between consecutive values, or 0 where either is null."""
    rank = column.rank("dense").cast(pl.Int64)
    return rank.diff().sign().fill_null(0).cast(pl.Int8).to_numpy()[1:]
