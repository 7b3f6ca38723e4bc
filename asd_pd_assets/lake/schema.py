"""Table schemas, and the key columns that result tables share."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import polars as pl

TEXT, INTEGER, NUMBER, FLAG = pl.String(), pl.Int64(), pl.Float64(), pl.Boolean()


@dataclass(frozen=True)
class Column:
    name: str
    dtype: pl.DataType
    description: str


SIMULATED = Column("simulated", FLAG, "True while the lake runs the built-in simulated study.")


@dataclass(frozen=True)
class Table:
    """The schema of a table.

    Attributes:
        name: The name of its SQL view and of its directory.
        description: Its grain, starting with "One row per".
        declared_columns: Its columns, besides `simulated`.
        key: The columns that identify a row. Null equals null.
        optional: The columns that a producer may omit, which are then null. All others are required.
        allows_extra_columns: Whether it also stores the columns that study.toml names.
        is_stateful: Whether it extends its own previous rows, so that it cannot be recomputed.
    """

    name: str
    description: str
    declared_columns: tuple[Column, ...]
    key: tuple[Column | str, ...]
    optional: tuple[Column | str, ...] = ()
    allows_extra_columns: bool = False
    is_stateful: bool = False

    def __post_init__(self) -> None:
        names = {column.name for column in self.columns}
        if unknown := [name for name in _get_names((*self.key, *self.optional)) if name not in names]:
            raise ValueError(f"Table {self.name!r} lists undeclared columns as key or optional: {unknown}.")

    @property
    def columns(self) -> tuple[Column, ...]:
        return (*self.declared_columns, SIMULATED)

    @property
    def key_names(self) -> list[str]:
        return _get_names(self.key)

    @property
    def required_names(self) -> list[str]:
        optional_names = _get_names(self.optional)
        return [column.name for column in self.declared_columns if column.name not in optional_names]

    def require_unique_key(self, frame: pl.DataFrame) -> None:
        """Raise ValueError if two rows of `frame` have the same key."""
        # Distinct hashes imply distinct keys, and take an eighth of the memory.
        hashes = frame.lazy().select(pl.struct(self.key_names).hash()).collect(engine="streaming")
        if hashes.to_series().n_unique() == frame.height:
            return
        if duplicate_count := frame.height - frame.select(self.key_names).n_unique():
            raise ValueError(
                f"Table {self.name!r} received {duplicate_count:,} duplicates of the key {self.key_names}."
            )

    def require_partition(self, frame: pl.DataFrame, partition: Mapping[str, str]) -> None:
        """Raise ValueError if a row belongs to another partition, where it would be stored again."""
        for dimension, value in partition.items():
            if dimension in frame.columns and frame[dimension].cast(pl.String).ne_missing(value).any():
                raise ValueError(
                    f"Table {self.name!r} received rows outside the partition {dimension}={value}."
                )

    def create_empty_frame(self) -> pl.DataFrame:
        return pl.DataFrame(schema={column.name: column.dtype for column in self.columns})

    def conform_frame(self, frame: pl.DataFrame, constants: Mapping[str, object]) -> pl.DataFrame:
        """Return `frame` with this table's columns, in their order and with their types.

        Args:
            frame: The rows. A frame without rows needs no columns.
            constants: The value of each column that `frame` may lack. None counts as no value.

        Raises:
            ValueError: If `frame` has an undeclared column, or neither argument has a required one.
        """
        schema = self.create_empty_frame().schema
        extra_names = [name for name in frame.columns if name not in schema]
        if extra_names and not self.allows_extra_columns:
            raise ValueError(f"Table {self.name!r} received undeclared columns: {extra_names}.")
        if frame.width == 0:
            return self.create_empty_frame()
        defaults = {name: constants.get(name) for name in schema if name not in frame.columns}
        missing_names = [name for name in self.required_names if name in defaults and defaults[name] is None]
        if missing_names and frame.height:
            raise ValueError(f"Table {self.name!r} received rows without required columns: {missing_names}.")
        typed = frame.with_columns(pl.lit(value).alias(name) for name, value in defaults.items()).cast(schema)
        # NaN sorts above every number in SQL, which would rank an undefined metric first.
        declared = typed.select(*schema).with_columns(pl.col(pl.Float64).fill_nan(None))
        return declared.hstack(frame[extra_names]) if extra_names else declared


def _get_names(columns: Iterable[Column | str]) -> list[str]:
    return [column if isinstance(column, str) else column.name for column in columns]


BENCHMARK = Column("benchmark", TEXT, "`screening`, `speech` or `imported`.")
COHORT = Column("cohort", TEXT, "The screening cohort, or the name of an import.")
TASK = Column("task", TEXT, "The speech task: `ddk`, `vowel`, `sentence`, or a name of your own.")
SETTING = Column("setting", TEXT, "The speech training setting, such as `all_pd`.")
PROTOCOL = Column("protocol", TEXT, "The screening protocol: `strict` or `paper`.")
MODEL = Column("model", TEXT, "The model family, control or import.")
VARIANT = Column("variant", TEXT, "`default` or `tuned`, for screening models.")
FOLD = Column(
    "fold",
    INTEGER,
    "The fold, counted from 1: the outer one under nested cross-validation; null for a holdout.",
)
SEED = Column("seed", INTEGER, "The training seed. All seeds have the same subjects.")

# Models that share a SCOPE were tested on the same subjects, so they can be compared.
SCOPE = (BENCHMARK, COHORT, TASK, SETTING, PROTOCOL)
MODEL_KEYS = (*SCOPE, MODEL, VARIANT)
RESULT_KEYS = (*MODEL_KEYS, FOLD, SEED)

# The keys that do not apply to one benchmark or another.
SCREENING_KEYS = (COHORT, PROTOCOL, VARIANT)
SPEECH_KEYS = (TASK, SETTING)
BENCHMARK_SPECIFIC_KEYS = (*SCREENING_KEYS, *SPEECH_KEYS)
