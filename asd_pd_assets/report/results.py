"""Read access to the result tables for the findings and the report, as a whole or per leaderboard."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import polars as pl

from asd_pd_assets.disclosure import MIN_CELL_COUNT, is_small_count
from asd_pd_assets.evaluation.bootstrap import SCOPE_COLUMNS
from asd_pd_assets.evaluation.leaderboard import find_unbeaten_controls
from asd_pd_assets.evaluation.reliability import INVALIDATING_AUDITS
from asd_pd_assets.report.formatting import Row, format_list, format_model_name
from asd_pd_assets.report.names import SINGLE_COHORT_TITLE, format_feature_names
from asd_pd_assets.report.privacy import build_public_statement
from asd_pd_assets.study.benchmarks import BENCHMARKS, SCREENING, Benchmark
from asd_pd_assets.study.shared_settings import SINGLE_COHORT

# The tables that are read to list the leaderboards and to select their primary models.
LEADERBOARD_TABLES = ("study", "leaderboard", "metrics", "recommendation", "speech_selection")
# The tables that `Results.small_cohorts` and `Results.public_cohorts` read.
COHORT_TABLES = ("study", "screening_records")
# Within a leaderboard, these columns identify a model.
MODEL_KEYS = ("model", "variant")
# The leaderboards of a speech task's settings have equal values in these columns.
TASK_KEYS = ("benchmark", "cohort", "task")
_MAIN_SETTING = "all_pd"
_MAX_FEATURED_MODELS = 4
_MAX_FEATURED_IMPORTS = 9  # The number of colours.


class UndeclaredTableError(LookupError):
    """A report section or the findings read a table that their declaration does not list."""


def get_model_key(row: Row) -> tuple[Any, ...]:
    return tuple(row[key] for key in MODEL_KEYS)


def filter_matching_rows(table: pl.DataFrame, row: Row, keys: Sequence[str]) -> pl.DataFrame:
    """Return the rows of `table` that equal `row` in those of `keys` that are columns of `table`."""
    return table.filter(pl.col(key).eq_missing(row[key]) for key in keys if key in table.columns)


def partition_rows(table: pl.DataFrame, keys: Sequence[str]) -> dict[tuple[Any, ...], pl.DataFrame]:
    """Return what `partition_by(keys, as_dict=True)` does, without its query for each partition."""
    return dict(
        zip(table.select(keys).unique(maintain_order=True).rows(), table.partition_by(keys), strict=True)
    )


@dataclass(frozen=True)
class Leaderboard:
    """The rows of `leaderboard` for the models that were tested on the same subjects, best first."""

    results: Results
    rows: list[dict[str, Any]]

    def __getitem__(self, column: str) -> Any:
        """Return the value of a column that is constant within the leaderboard."""
        return self.rows[0][column]

    @property
    def benchmark(self) -> Benchmark:
        return BENCHMARKS[self["benchmark"]]

    @cached_property
    def _rows_by_cohort(self) -> dict[str | None, Row]:
        return {row["cohort"]: row for row in self.rows}

    @property
    def is_shared(self) -> bool:
        """Whether it ranks several imports, each of which has its own `cohort`."""
        return len(self._rows_by_cohort) > 1

    @property
    def title(self) -> str:
        cohorts = format_list(sorted(filter(None, self._rows_by_cohort)))
        if self.benchmark is SCREENING:
            cohorts = self.results.format_cohort(cohorts)
        partition = " ".join(filter(None, (cohorts, self["task"])))
        return f"{partition} ({self['setting']})" if self["setting"] else partition

    @property
    def name(self) -> str:
        """An identifier that includes the benchmark, for the names of exported files."""
        keys = ("benchmark", "test_set" if self.is_shared else "cohort", "task", "setting")
        return " ".join(filter(None, (self[key] for key in keys)))

    def get_comparisons_name(self, metric: str) -> str:
        """Return the name of the report's table of paired differences in `metric`."""
        return f"comparisons {self.name}" + f" by {metric}" * (metric != self["ranked_by"])

    @property
    def task_key(self) -> tuple[Any, ...]:
        return tuple(self[key] for key in TASK_KEYS)

    def get_rows(self, table_name: str, model: Row | None = None) -> pl.DataFrame:
        """Return the rows of `table_name` for this leaderboard, or only for `model`, one of `self.rows`."""
        if model:
            return self.results.get_matching_rows(table_name, model, (*SCOPE_COLUMNS, *MODEL_KEYS))
        return pl.concat(
            self.results.get_matching_rows(table_name, row, SCOPE_COLUMNS)
            for row in self._rows_by_cohort.values()
        )

    @cached_property
    def ranking(self) -> Leaderboard:
        """The leaderboard with the other imports that score the same subjects, if there are any."""
        if not self["test_set"]:
            return self
        keys = ("benchmark", "test_set", "task", "setting")
        rows = filter_matching_rows(self.results["leaderboard"], self.rows[0], keys)
        return Leaderboard(self.results, rows.to_dicts())

    @cached_property
    def trained_models(self) -> list[Row]:
        return [row for row in self.rows if not row["control"]]

    @cached_property
    def controls(self) -> list[Row]:
        return [row for row in self.rows if row["control"]]

    @cached_property
    def recommendation(self) -> Row | None:
        return next(self.get_rows("recommendation").iter_rows(named=True), None)

    @cached_property
    def speech_selection(self) -> Row | None:
        return next(self.get_rows("speech_selection").iter_rows(named=True), None)

    @cached_property
    def primary_model(self) -> Row:
        """The model that validation rows selected, or else the best trained model, or the best control."""
        selection = self.recommendation or self.speech_selection
        selected_key = selection and get_model_key(selection)
        selected_rows = [row for row in self.rows if get_model_key(row) == selected_key]
        return [*selected_rows, *self.trained_models, *self.rows][0]

    @property
    def primary_model_title(self) -> str:
        """`title` with the primary model's name. An external model's name is already its title."""
        if self.benchmark.is_external:
            return self.title
        return f"{self.title}: {format_model_name(self.primary_model)}"

    @cached_property
    def featured_models(self) -> list[Row]:
        """The models that charts label: the primary model, the best of other families, the best control."""
        best_by_family: dict[str, Row] = {}
        for row in (self.primary_model, *self.trained_models):
            best_by_family.setdefault(row["model"], row)
        best_control = [row for row in self.controls[:1] if row is not self.primary_model]
        max_count = _MAX_FEATURED_IMPORTS if self.is_shared else _MAX_FEATURED_MODELS
        return [*best_by_family.values()][:max_count] + best_control

    @cached_property
    def fairness_statement(self) -> str:
        """The primary model's `fairness_overall.statement`, with the names of small groups suppressed."""
        verdicts = self.get_rows("fairness_verdicts", self.primary_model)
        return build_public_statement(verdicts) if verdicts.height else ""

    @cached_property
    def unreliable_reason(self) -> str:
        """`leaderboard.unreliable_reason`, with small counts suppressed."""
        audits = self.get_rows("data_audits").filter("flagged", pl.col("audit").is_in(INVALIDATING_AUDITS))
        return " ".join(map(self.results.format_audit_detail, audits.iter_rows(named=True)))

    @cached_property
    def unbeaten_controls(self) -> list[str]:
        """The controls that the primary model is not shown to beat. The paper's rule also uses HAP."""
        comparisons = self.get_rows("comparisons", self.primary_model)
        beaten_controls = set(comparisons.filter(against="control", metric=self["ranked_by"])["other_model"])
        beaten_controls -= set(find_unbeaten_controls(comparisons, self["ranked_by"]))
        if self["protocol"] == "paper":
            beaten_controls -= set(self.get_rows("hap").filter("tied_with_lowest")["model"])
        return [row["model"] for row in self.controls if row["model"] not in beaten_controls]

    @cached_property
    def meets_minimum_count(self) -> bool:
        """Whether the test set, and each class in it, has at least `MIN_CELL_COUNT` subjects.

        The metrics of a smaller class would reveal its counts. An empty class reveals none.
        """
        subject_count, positive_count = self.get_rows("metrics").select("people", "positives").row(0)
        class_sizes = (positive_count, subject_count - positive_count)
        return bool(subject_count >= MIN_CELL_COUNT and not any(map(is_small_count, class_sizes)))


@dataclass(frozen=True)
class Results:
    """The result tables of one run. `results[name]` returns one of them.

    Attributes:
        tables: The tables, by name.
        declaration: The name of the declaration that lists `tables`, for error messages.
    """

    tables: Mapping[str, pl.DataFrame]
    declaration: str = "REPORT_TABLES"
    # The rows of each table by their values in some columns. Selections of tables share it.
    _indices: dict[tuple[str, ...], dict[tuple[Any, ...], pl.DataFrame]] = field(default_factory=dict)

    def __getitem__(self, table_name: str) -> pl.DataFrame:
        if table_name not in self.tables:
            raise UndeclaredTableError(
                f"{self.declaration} must list every table that is read. "
                f"It lists {list(self.tables)}, but not {table_name!r}."
            )
        return self.tables[table_name]

    def get_matching_rows(self, table_name: str, row: Row, keys: Sequence[str]) -> pl.DataFrame:
        """Return what `filter_matching_rows` does. An index makes repeated calls faster."""
        table = self[table_name]
        column_names = table.columns
        keys = [key for key in keys if key in column_names]
        if (index_key := (table_name, *keys)) not in self._indices:
            self._indices[index_key] = partition_rows(table, keys)
        rows = self._indices[index_key].get(tuple(row[key] for key in keys))
        return table.clear() if rows is None else rows

    def select_tables(self, table_names: Sequence[str], declaration: str) -> Results:
        """Return results that hold only `table_names`.

        They share no cached property with `self`, so a cached value cannot conceal an undeclared read.

        Raises:
            LookupError: One of `table_names`, which `declaration` lists, is not in `self.tables`.
        """
        if missing_names := [name for name in table_names if name not in self.tables]:
            raise LookupError(f"{declaration} lists tables that are not among the inputs: {missing_names}.")
        return Results({name: self.tables[name] for name in table_names}, declaration, self._indices)

    @property
    def is_simulated(self) -> bool:
        return bool(self["study"]["simulated"].any())

    def get_setting(self, key: str) -> Any:
        """Return the value that the run used for the dotted `study.toml` key `key`."""
        return json.loads(self._settings[key])

    @cached_property
    def _settings(self) -> dict[str, str]:
        return dict(self["study"].filter(section="setting")["key", "value"].rows())

    def format_cohort(self, name: str) -> str:
        """Return the display name of a screening cohort."""
        cohorts = self.get_setting("screening.cohorts")
        is_undivided = name in SINGLE_COHORT and list(cohorts) == [name] and not cohorts[name]["value"]
        return SINGLE_COHORT_TITLE if is_undivided else name

    @property
    def confidence_label(self) -> str:
        return f"{100 * self.get_setting('evaluation.confidence'):g}%"

    @cached_property
    def small_cohorts(self) -> set[str]:
        """The screening cohorts with fewer than `MIN_CELL_COUNT` subjects."""
        sizes = dict(self["screening_records"].group_by("cohort").agg(pl.n_unique("subject")).rows())
        return {name for name in self.get_setting("screening.cohorts") if sizes.get(name, 0) < MIN_CELL_COUNT}

    @cached_property
    def public_cohorts(self) -> dict[str, Any]:
        """`screening.cohorts` without the small cohorts that are named after a value in the data."""
        cohorts = self.get_setting("screening.cohorts").items()
        return {name: rule for name, rule in cohorts if not (rule["value"] and name in self.small_cohorts)}

    @cached_property
    def public_audits(self) -> pl.DataFrame:
        """`data_audits` without the rows of small cohorts, and with `public_detail` as `detail`."""
        is_small = pl.col("cohort").is_in(list(self.small_cohorts)).fill_null(False)
        audits = self["data_audits"].filter(~is_small)
        details = [self.format_audit_detail(row) for row in audits.iter_rows(named=True)]
        rules = [rule and format_feature_names(rule) for rule in audits["rule"]]
        return audits.with_columns(
            detail=pl.Series(details, dtype=pl.String), rule=pl.Series(rules, dtype=pl.String)
        )

    def format_audit_detail(self, audit: Row) -> str:
        """Return the `public_detail` of a row of `data_audits`, with display names."""
        detail, cohort = format_feature_names(audit["public_detail"]), audit["cohort"]
        if cohort and (title := self.format_cohort(cohort)) != cohort:
            return detail.replace(f"the {cohort} cohort", title)
        return detail

    @cached_property
    def all_leaderboards(self) -> list[Leaderboard]:
        """Every leaderboard in display order, including those that must not be published."""
        partitions = self["leaderboard"].partition_by(SCOPE_COLUMNS)
        return sorted((Leaderboard(self, rows.to_dicts()) for rows in partitions), key=self._get_sort_key)

    def _get_sort_key(self, leaderboard: Leaderboard) -> tuple[object, ...]:
        benchmark, cohort_key = leaderboard.benchmark, leaderboard["cohort"] or ""
        if benchmark.cohort_order_setting:
            cohort_key = list(self.get_setting(benchmark.cohort_order_setting)).index(cohort_key)
        return (
            list(BENCHMARKS).index(benchmark.name),
            cohort_key,
            leaderboard["task"],
            leaderboard["setting"] != _MAIN_SETTING,
        )

    @cached_property
    def main_leaderboards(self) -> list[Leaderboard]:
        """One publishable leaderboard per cohort, task and import. A task's main setting is preferred."""
        by_task_key: dict[tuple[object, ...], Leaderboard] = {}
        for leaderboard in self.all_leaderboards:
            if leaderboard.meets_minimum_count:
                by_task_key.setdefault(leaderboard.task_key, leaderboard)
        return list(by_task_key.values())

    @cached_property
    def ranked_leaderboards(self) -> list[Leaderboard]:
        """`main_leaderboards`, with the imports that score the same subjects merged into one."""
        rankings = (leaderboard.ranking for leaderboard in self.main_leaderboards)
        return list({(*ranking.task_key, ranking["setting"]): ranking for ranking in rankings}.values())

    def get_leaderboards(self, benchmark: Benchmark) -> list[Leaderboard]:
        """Return the `main_leaderboards` of `benchmark`."""
        return [leaderboard for leaderboard in self.main_leaderboards if leaderboard.benchmark is benchmark]

    def get_transfers(self, benchmark: Benchmark) -> pl.DataFrame:
        """Return the publishable `transfer` rows of models tested on another cohort or corpus.

        If `benchmark` recommends models, return only the rows of the recommended ones.
        """
        transfers = self["transfer"].filter(
            pl.col("loss").is_not_null(), pl.col("people") >= MIN_CELL_COUNT, benchmark=benchmark.name
        )
        if not benchmark.has_recommendation:
            return transfers
        recommended = self["recommendation"].select(*MODEL_KEYS, trained_on="cohort")
        return transfers.join(recommended, recommended.columns, "semi", maintain_order="left")
