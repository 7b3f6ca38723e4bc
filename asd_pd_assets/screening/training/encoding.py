"""Conversion of records to model input. Encoders are fitted on training rows only."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

# One column per feature, as in the source: NaN where missing, and a numeric code for each category.
RawMatrix = NDArray[np.float64]
# The text of each category code.
Categories = Mapping[int, str]
Indices = NDArray[np.intp]
MAX_CATEGORIES = 30


@dataclass(frozen=True)
class Dataset:
    """Labelled records as arrays. `features` maps each column of `raw` to its kind."""

    features: Mapping[str, str]
    raw: RawMatrix
    labels: NDArray[np.int64]
    categories: Categories

    @classmethod
    def from_records(cls, records: pl.DataFrame, features: Mapping[str, str]) -> Self:
        raw, categories = to_raw_matrix(records, features), collect_categories(records, features)
        return cls(features, raw, records["label"].to_numpy(), categories)


def to_raw_matrix(records: pl.DataFrame, features: Mapping[str, str]) -> RawMatrix:
    columns = []
    for name, kind in features.items():
        column = records[name]
        if kind == "categorical" and column.null_count() < len(column):
            codes = {text: _hash_category(text) for text in column.drop_nulls().unique()}
            column = column.replace_strict(codes)
        columns.append(column.cast(float).to_numpy())
    return np.column_stack(columns)


def collect_categories(records: pl.DataFrame, features: Mapping[str, str]) -> Categories:
    """Return the text of every category code that `to_raw_matrix` produces for `records`."""
    columns = [records[name] for name, kind in features.items() if kind == "categorical"]
    texts = {text for column in columns for text in column.drop_nulls().unique()}
    return {_hash_category(text): text for text in sorted(texts)}


def _hash_category(category: str) -> int:
    """Return a code that is the same in every table, so that no vocabulary is built from test rows."""
    return int.from_bytes(hashlib.sha256(category.encode()).digest()[:6])


def _find_distinct_rows[Value: np.generic](matrix: NDArray[Value]) -> tuple[NDArray[Value], Indices]:
    """Return the distinct rows of `matrix`, and the index of each original row among them."""
    row_dtype = np.dtype((np.void, matrix.itemsize * matrix.shape[1]))
    rows = np.ascontiguousarray(matrix).view(row_dtype).ravel()
    _, first_indices, inverse = np.unique(rows, return_index=True, return_inverse=True)
    return matrix[first_indices], inverse


@dataclass(frozen=True)
class ColumnEncoder:
    """The encoding of one feature. The field names are keys in stored models."""

    fill: float = 0.0
    centre: float = 0.0
    scale: float = 1.0
    flag_missing: bool = False
    categories: Sequence[float] | None = None

    @classmethod
    def fit(cls, values: RawMatrix, kind: str) -> Self:
        observed = values[~np.isnan(values)]
        flag_missing = len(observed) < len(values)
        if len(observed) == 0:
            return cls(scale=np.inf)  # A feature without training values is always encoded as 0.
        if kind == "categorical":
            codes, counts = np.unique(observed, return_counts=True)
            most_frequent = codes[np.argsort(-counts, kind="stable")[:MAX_CATEGORIES]]
            return cls(flag_missing=flag_missing, categories=most_frequent.tolist())
        if kind == "binary":
            return cls(fill=float(observed.mean()), flag_missing=flag_missing)
        if kind == "ordinal":
            # Levels stay one unit apart, so that a row's sum is the questionnaire's total, up to a constant.
            median_level = np.quantile(observed, 0.5, method="lower")
            return cls(float(median_level), float(observed.mean()), flag_missing=flag_missing)
        return cls(
            float(np.median(observed)), float(observed.mean()), float(observed.std()) or 1.0, flag_missing
        )

    @property
    def width(self) -> int:
        return (1 if self.categories is None else len(self.categories)) + self.flag_missing

    def transform(self, values: RawMatrix) -> list[NDArray[np.generic]]:
        is_missing = np.isnan(values)
        columns: list[NDArray[np.generic]]
        if self.categories is None:
            columns = [(np.where(is_missing, self.fill, values) - self.centre) / self.scale]
        else:
            columns = [values == category for category in self.categories]
        return [*columns, is_missing] if self.flag_missing else columns


@dataclass(frozen=True)
class Encoder:
    """Centres ordinal features, standardises continuous ones and one-hot encodes categories."""

    columns: tuple[ColumnEncoder, ...]

    @classmethod
    def fit(cls, training: RawMatrix, kinds: Sequence[str]) -> Self:
        return cls(tuple(map(ColumnEncoder.fit, training.T, kinds, strict=True)))

    def transform(self, raw: RawMatrix) -> NDArray[np.float32]:
        columns = [
            column
            for encoder, values in zip(self.columns, raw.T, strict=True)
            for column in encoder.transform(values)
        ]
        return np.stack(columns, axis=1, dtype=np.float32)

    def transform_distinct(self, raw: RawMatrix) -> tuple[NDArray[np.float32], Indices]:
        """Return the distinct encoded rows, and the index of each row of `raw` among them."""
        return _find_distinct_rows(self.transform(raw))

    def sum_by_feature(self, weights: NDArray[np.float64]) -> NDArray[np.float64]:
        """Sum the `weights` of each feature's encoded columns, which are on the last axis."""
        starts = np.cumsum([0, *(column.width for column in self.columns[:-1])])
        return np.asarray(np.add.reduceat(weights, starts, axis=-1, dtype=np.float64))


@dataclass(frozen=True)
class FrameEncoder:
    """Restores the named source columns as a pandas frame, for a model that does its own preprocessing."""

    features: Mapping[str, str]
    categories: Categories = field(default_factory=dict)

    def transform(self, raw: RawMatrix) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(
            {
                name: pd.Series(self._decode_categories(values), dtype="str")
                if kind == "categorical"
                else values
                for (name, kind), values in zip(self.features.items(), raw.T, strict=True)
            }
        )

    def transform_distinct(self, raw: RawMatrix) -> tuple[pd.DataFrame, Indices]:
        """Return the distinct rows as a frame, and the index of each row of `raw` among them."""
        distinct, inverse = _find_distinct_rows(raw)
        return self.transform(distinct), inverse

    def _decode_categories(self, values: RawMatrix) -> NDArray[np.object_]:
        codes, inverse = np.unique(values, return_inverse=True)
        texts = [None if np.isnan(code) else self.categories[int(code)] for code in codes]
        return np.array(texts, object)[inverse]
