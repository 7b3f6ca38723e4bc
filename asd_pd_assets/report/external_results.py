"""Read access to the external validation of a screening cohort, under the small-count rules."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from asd_pd_assets.disclosure import MIN_CELL_COUNT, is_small_count
from asd_pd_assets.lake.tables.external import POOLED_SITE, RECOMMENDED_MODEL
from asd_pd_assets.report.formatting import Row, format_model_name
from asd_pd_assets.report.names import format_site_name
from asd_pd_assets.report.results import Leaderboard

# The tables that the section and the findings both read, besides LEADERBOARD_TABLES.
EXTERNAL_TABLES = (
    *("external_validation", "external_updating", "external_fairness_verdicts", "external_fairness_overall"),
    *("external_rejects", "site_recommendation"),
)
_IS_RECOMMENDED = (pl.col("model") == RECOMMENDED_MODEL) & pl.col("variant").is_null()


@dataclass(frozen=True)
class Site:
    """The results of the recommended model at a left-out site, on an external source, or pooled."""

    leaderboard: Leaderboard
    name: str

    def get_rows(self, table_name: str) -> pl.DataFrame:
        """Return the site's rows of `table_name`: the recommended model's, if the table has models."""
        rows = self.leaderboard.get_rows(table_name).filter(site=self.name)
        return rows.filter(_IS_RECOMMENDED) if "model" in rows.columns else rows

    @cached_property
    def metrics(self) -> dict[str, Row]:
        """The rows of `external_validation` by metric. `auc` is always among them."""
        return {row["metric"]: row for row in self.get_rows("external_validation").to_dicts()}

    def get_metric(self, name: str) -> Row | None:
        """Return the row of the metric `name` if it has a value that may be published."""
        row = self.metrics.get(name)
        return row if row and row["value"] is not None and self.is_public else None

    @property
    def subject_count(self) -> int:
        return int(self.metrics["auc"]["people"])

    @property
    def is_public(self) -> bool:
        """False if a class is so small that the metrics would reveal its counts."""
        positive_count = self.metrics["auc"]["positives"]
        return not any(map(is_small_count, (positive_count, self.subject_count - positive_count)))

    @property
    def title(self) -> str:
        is_small = is_small_count(self.subject_count) and self.name != POOLED_SITE
        return f"a site of fewer than {MIN_CELL_COUNT} people" if is_small else format_site_name(self.name)

    @cached_property
    def is_external(self) -> bool:
        sources = self.leaderboard.results.get_setting("screening.sources")
        return any(source["external"] and source["name"] == self.name for source in sources)

    @cached_property
    def model_name(self) -> str | None:
        if self.is_external:
            return format_model_name(self.leaderboard.primary_model)
        choices = self.leaderboard.get_rows("site_recommendation").filter(site=self.name)
        return next(map(format_model_name, choices.to_dicts()), None)


def list_sites(leaderboard: Leaderboard) -> tuple[list[Site], Site | None]:
    """Return the left-out sites and then the external sources, and the pooled results if there are any."""
    names = leaderboard.get_rows("external_validation").filter(_IS_RECOMMENDED)["site"].unique()
    sites = [Site(leaderboard, name) for name in names if name != POOLED_SITE]
    # Padding orders numbered sites by number.
    sites.sort(key=lambda site: (site.is_external, site.name.zfill(9) if site.name.isdigit() else site.name))
    return sites, Site(leaderboard, POOLED_SITE) if POOLED_SITE in names else None
