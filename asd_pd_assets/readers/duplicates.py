"""Detecting rows that are duplicates because a table, or a part of it, was saved more than once."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

# The minimum length of a copied run. In some window of it, half the rows must differ from the previous row.
WINDOW_ROWS = 50
# With this many distinct rows, a common divisor of their counts is unlikely to arise by chance.
_MIN_DISTINCT_ROWS = 20
# More copies than this may be a frequency table expanded to rows, unless a column has high cardinality.
_MAX_PLAUSIBLE_COPIES = 3
_HASH_BASE = 0x9E3779B97F4A7C15


def find_copied_rows(frame: pl.DataFrame) -> NDArray[np.bool_]:
    """Return a mask of the rows to drop: those of a repeated run, or of a table whose every row repeats."""
    copied = np.zeros(frame.height, bool)
    if frame.width == 0 or frame.height < 2 * _MIN_DISTINCT_ROWS:
        return copied
    hashes = frame.hash_rows().alias("hash")
    counts = np.unique_counts(hashes.to_numpy()).counts
    copy_count = int(np.gcd.reduce(counts))
    if len(counts) == frame.height:
        return copied
    if (
        copy_count > 1
        and len(counts) >= _MIN_DISTINCT_ROWS
        and (
            copy_count <= _MAX_PLAUSIBLE_COPIES
            or any(column.n_unique() >= _MIN_DISTINCT_ROWS for column in frame)
        )
    ):
        is_copy = (pl.int_range(pl.len()) >= pl.len() // copy_count).over("hash")
        return hashes.to_frame().select(is_copy).to_series().to_numpy()
    return _find_repeated_runs(hashes.to_numpy())


def hash_windows(codes: NDArray[np.integer]) -> NDArray[np.uint64]:
    """Return a polynomial hash of each run of WINDOW_ROWS consecutive `codes`."""
    powers, inverse_powers = (
        np.full(len(codes), base, np.uint64).cumprod() for base in (_HASH_BASE, pow(_HASH_BASE, -1, 2**64))
    )
    prefix_sums = np.append(np.uint64(0), (codes.astype(np.uint64) * powers).cumsum())
    differences = prefix_sums[WINDOW_ROWS:] - prefix_sums[:-WINDOW_ROWS]
    return np.asarray(differences * inverse_powers[: len(differences)])


def find_runs(mask: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Return the start and stop index of each run of true values."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def _find_repeated_runs(hashes: NDArray[np.uint64]) -> NDArray[np.bool_]:
    copied, window_hashes = np.zeros(len(hashes), bool), hash_windows(hashes)
    change_counts = np.append(0, (hashes[1:] != hashes[:-1]).cumsum())
    is_varied = change_counts[WINDOW_ROWS - 1 :] - change_counts[: len(window_hashes)] >= WINDOW_ROWS // 2
    sorted_hashes = np.sort(window_hashes[is_varied])
    if not (sorted_hashes[1:] == sorted_hashes[:-1]).any():
        return copied
    # A window that recurs within its own length is a short cycle, such as alternating groups.
    distance = pl.col("start").diff()
    repeats = pl.DataFrame({"window": window_hashes, "start": np.arange(len(window_hashes))}).select(
        repeated=distance.is_not_null().over("window"), cyclic=(distance.min() < WINDOW_ROWS).over("window")
    )
    is_candidate = is_varied & ~repeats["cyclic"].fill_null(True).to_numpy()
    for start, stop in find_runs(repeats["repeated"].to_numpy()):
        copied[start : stop + WINDOW_ROWS - 1] |= is_candidate[start:stop].any()
    return copied
