"""The blocks that a section consists of. They are data: `page` and `export` each render them."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl

from asd_pd_assets.report.formatting import Row, get_interval

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Okabe and Ito's palette, then Paul Tol's. Both are designed for colour vision deficiency.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#882255", "#999933", "#332288")
DARK_GREY, GREY, LIGHT_GREY, BAND_COLOUR = "#222B35", "#6B7682", "#CBD2D9", "#DCEBF5"
TABLE_DECIMALS = 3


@dataclass(frozen=True)
class Axis:
    label: str
    low: float
    high: float
    ticks: Sequence[float]
    is_log: bool = False

    @classmethod
    def from_values(cls, label: str, values: Iterable[float | None]) -> Axis:
        """Return a linear axis that spans `values`, with a tick step of 1, 2 or 5 times a power of 10."""
        numbers = [value for value in values if value is not None] or [0, 1]
        span = max(max(numbers) - min(numbers), 0.05)
        scale = 10 ** math.floor(math.log10(span / 5))
        step = next(scale * factor for factor in (1, 2, 5, 10) if scale * factor * 5 >= span - 1e-9)
        last_index = math.ceil(max(numbers) / step - 1e-9)
        first_index = min(math.floor(min(numbers) / step + 1e-9), last_index - 1)
        ticks = [round(index * step, 9) for index in range(first_index, last_index + 1)]
        return cls(label, first_index * step, last_index * step, ticks)

    def normalize_value(self, value: float) -> float:
        """Return the relative position of `value`: 0 at `low` and 1 at `high`."""
        if self.is_log:
            return math.log(max(value, 1e-9) / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)


def create_unit_axis(label: str) -> Axis:
    return Axis.from_values(label, (0, 1))


class Line(NamedTuple):
    """One series of a `LineChart`. Without a `label` it is drawn thinner and omitted from the legend."""

    label: str | None
    x: Sequence[float]
    y: Sequence[float]
    colour: str = LIGHT_GREY
    is_dashed: bool = False
    marker_indices: Sequence[int] = ()


DIAGONAL = Line(None, (0, 1), (0, 1), GREY, is_dashed=True)


def create_band(
    label: str, x: Iterable[float], low: Iterable[float], high: Iterable[float], colour: str = COLOURS[0]
) -> Line:
    """Return the polygon between `low` and `high`, in a translucent `colour`."""
    x_values = list(x)
    return Line(label, x_values + x_values[::-1], [*low, *list(high)[::-1]], f"{colour}30")


class Mark(NamedTuple):
    """One row of a `RowChart`: a value and the bounds of its interval."""

    label: str
    value: float
    low: float | None = None
    high: float | None = None
    colour: str = COLOURS[0]


@dataclass(frozen=True)
class Heading:
    """A subheading, a paragraph, or both. It appears in the page only, where links to it use `name`."""

    title: str | None
    text: str | None = None
    name: str | None = None


@dataclass(frozen=True, kw_only=True)
class Exhibit:
    """A block that is also exported as a file.

    Attributes:
        name: Identifies the block outside its section. The names of exported files are derived from it.
        title: Its caption.
        note: Text below a table or chart.
    """

    name: str
    title: str
    note: str | None = None


@dataclass(frozen=True, kw_only=True)
class Chart(Exhibit):
    x: Axis
    # If set, the export calls this instead of drawing the chart's lines or marks.
    draw_figure: Callable[[], Figure] | None = None


@dataclass(frozen=True, kw_only=True)
class LineChart(Chart):
    y: Axis
    lines: Sequence[Line]
    polygons: Sequence[Line] = ()  # Filled in order, behind `lines`. The legend has the labelled ones.


@dataclass(frozen=True, kw_only=True)
class RowChart(Chart):
    """One labelled row per mark: a bar, or a point with its interval.

    Attributes:
        reference: The x value of a dashed vertical line.
        band: The x range to shade.
    """

    marks: Sequence[Mark]
    is_bar_chart: bool = False
    reference: float | None = None
    band: tuple[float, float] | None = None


class TableCell(NamedTuple):
    text: str
    interval: str = ""


@dataclass(frozen=True, kw_only=True)
class Table(Exhibit):
    """Rows keyed by column header. Columns `X low` and `X high` hold the interval of column `X`.

    Attributes:
        rows: The values.
        is_collapsed: Whether it is initially closed on screen.
        is_printed: Whether it is printed although it is closed.
        decimals: The precision of its displayed numbers. Bounds have at most two decimals.
        outcome_columns: For some headers, a column of text that is displayed in the same cell.
    """

    rows: Sequence[dict[str, Any]]
    is_collapsed: bool = False
    is_printed: bool = True
    decimals: int = TABLE_DECIMALS
    outcome_columns: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def frame(self) -> pl.DataFrame:
        """`rows` without the columns that are entirely null."""
        frame = pl.DataFrame(self.rows, infer_schema_length=None)
        return frame[[column.name for column in frame if column.null_count() < len(column)]]

    def format_cells(self) -> tuple[dict[str, bool], list[list[TableCell]]]:
        """Return a mapping from each header to whether its column is numeric, and each row's cells."""
        frame = self.frame
        bound_headers = {f"{header} {bound}" for header in frame.columns for bound in ("low", "high")}
        columns = {
            header: dtype.is_numeric()
            for header, dtype in frame.schema.items()
            if header not in bound_headers and header not in self.outcome_columns.values()
        }
        rows = [
            [_format_cell(row, header, self) for header in columns] for row in frame.iter_rows(named=True)
        ]
        return columns, rows


@dataclass(frozen=True, kw_only=True)
class DefinitionList(Exhibit):
    """Terms and their descriptions. A term whose description is empty or None is omitted."""

    entries: dict[str, str | None]
    is_narrow: bool = False


@dataclass(frozen=True, kw_only=True)
class FlowDiagram(Exhibit):
    """The flow of records from the sources to each cohort or task.

    Attributes:
        input_label: States how many records were read.
        exclusions: One line per reason for excluding records.
        outputs: The lines that describe each cohort or task, by its name.
    """

    input_label: str
    exclusions: Sequence[str]
    outputs: dict[str, list[str]]

    @property
    def entries(self) -> dict[str, str | None]:
        outputs = {name: "; ".join(lines) for name, lines in self.outputs.items()}
        return {"Read": self.input_label, "Left out": "; ".join(self.exclusions), **outputs}


Block = Heading | Table | DefinitionList | FlowDiagram | LineChart | RowChart


def get_interval_columns(
    header: str, row: Row, column: str, interval_prefix: str | None = None
) -> dict[str, Any]:
    """Return `row[column]` and its interval as `Table` columns. `interval_prefix` defaults to `column`."""
    low, high = get_interval(row, interval_prefix or column)
    return {header: row[column], f"{header} low": low, f"{header} high": high}


def _format_cell(row: Row, header: str, table: Table) -> TableCell:
    decimals, outcome = table.decimals, row.get(table.outcome_columns.get(header, ""))
    low, high = row.get(f"{header} low"), row.get(f"{header} high")
    interval = "" if low is None else " to ".join(_format_value(end, min(decimals, 2)) for end in (low, high))
    return TableCell(", ".join(filter(None, (_format_value(row[header], decimals), outcome))), interval)


def _format_value(value: Any, decimals: int) -> str:
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case float():
            return f"{value:z.{decimals}f}"
        case int():
            return f"{value:,}"
    return str(value)
