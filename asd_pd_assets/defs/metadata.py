"""The metadata that the Dagster UI shows for a materialized partition."""

import base64
import math
from typing import Any
from urllib.parse import urlencode

import dagster as dg
import polars as pl

from asd_pd_assets.defs.figures import FIGURE_RENDERERS
from asd_pd_assets.defs.previews import build_previews
from asd_pd_assets.defs.urls import FIGURE_URL, REPORT_URL
from asd_pd_assets.incremental.graph import AssetNode
from asd_pd_assets.lake.manifest import PartitionManifest
from asd_pd_assets.lake.schema import Table
from asd_pd_assets.lake.tables.report import REPORT

DATA_VERSION_METADATA_KEY = "data_version"


def build_partition_metadata(
    node: AssetNode, table: Table, frame: pl.DataFrame, manifest: PartitionManifest, *, render_figures: bool
) -> dict[str, Any]:
    """Return the entries in display order.

    With `render_figures`, a figure is embedded. Otherwise it is a URL that `asd-pd ui` renders on request.
    """
    metadata: dict[str, Any] = {}
    if manifest.model_status:
        metadata |= manifest.model_status._asdict()
    elif manifest.reason:
        metadata["reason"] = manifest.reason
    if frame.height and not manifest.model_status:
        if frame["simulated"][0]:
            metadata["study"] = "simulated"
        if table is REPORT:
            metadata["report"] = dg.MetadataValue.url(REPORT_URL)
        else:
            metadata |= build_previews(table, frame)
        if render_figure := FIGURE_RENDERERS.get(table.name):
            if render_figures:
                url = f"data:image/png;base64,{base64.b64encode(render_figure(frame)).decode()}"
            else:
                query = urlencode({"asset": f"{node.prefix}/{table.name}", "version": manifest.content_hash})
                url = f"{FIGURE_URL}?{query}"
            metadata["figure"] = dg.MetadataValue.md(f"![The figure of {table.name}]({url})")
        if table is node.computation.tables[0] and node.computation.summarize:
            metadata |= {
                name: round(float(value), 6)
                for name, value in node.computation.summarize(frame).items()
                if value is not None and math.isfinite(value)
            }
    return metadata | {
        "dagster/partition_row_count" if node.dimensions else "dagster/row_count": frame.height,
        "seconds": round(manifest.duration_seconds, 2),
        DATA_VERSION_METADATA_KEY: manifest.content_hash,
    }
