"""The PNG figures that the Dagster UI shows for a partition."""

from collections.abc import Callable
from io import BytesIO
from typing import TYPE_CHECKING

import polars as pl

from asd_pd_assets.lake.tables.fairness import FAIRNESS_VERDICTS
from asd_pd_assets.lake.tables.screening_data import SCREENING_RECORDS
from asd_pd_assets.lake.tables.screening_models import IMPORTANCE_CONSENSUS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_PLOTTED_FEATURES = 20
MAX_FIGURE_WIDTH_PIXELS = 600  # The UI does not scale an image to its cell.


def render_age_histogram(records: pl.DataFrame) -> bytes:
    figure = _create_figure(height=2.6)
    axes = figure.subplots()
    for label, name in enumerate(("negative", "positive")):
        counts = records.filter(label=label)["age"].drop_nulls().value_counts()
        axes.bar(counts["age"] + 0.4 * label - 0.2, counts["count"], width=0.4, label=name)
    axes.set(xlabel="Age in years", ylabel="Records")
    axes.legend()
    return _to_png(figure)


def render_importance_consensus(consensus: pl.DataFrame) -> bytes:
    top_features = consensus.filter(kind="paper").head(MAX_PLOTTED_FEATURES).reverse()
    figure = _create_figure(height=3.5)
    axes = figure.subplots()
    axes.barh(range(top_features.height), top_features["importance"], xerr=top_features["importance_std"])
    axes.set_yticks(range(top_features.height), top_features["feature"], parse_math=False)
    axes.set_xlabel("Mean share of importance, and its deviation between models")
    return _to_png(figure)


def render_forest_plot(verdicts: pl.DataFrame) -> bytes:
    """Plot each model's contrasts between the two largest groups of the first attribute."""
    from asd_pd_assets.fairness.figures import forest_plot

    contrasts = verdicts.filter("primary", pl.col("subgroup").is_not_null())
    is_first = [pl.col(name) == pl.col(name).first() for name in ("attribute", "subgroup")]
    return _to_png(forest_plot(contrasts.filter(is_first)))


FIGURE_RENDERERS: dict[str, Callable[[pl.DataFrame], bytes]] = {
    SCREENING_RECORDS.name: render_age_histogram,
    IMPORTANCE_CONSENSUS.name: render_importance_consensus,
    FAIRNESS_VERDICTS.name: render_forest_plot,
}


def _create_figure(height: float) -> Figure:
    from matplotlib.figure import Figure

    return Figure((5, height), layout="constrained")


def _to_png(figure: Figure) -> bytes:
    figure.savefig(
        buffer := BytesIO(), format="png", dpi=min(100, MAX_FIGURE_WIDTH_PIXELS / figure.get_figwidth())
    )
    return buffer.getvalue()
