"""Rendering an asset's figure when the browser requests it, so that no run has to."""

import threading

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from asd_pd_assets.defs.figures import FIGURE_RENDERERS
from asd_pd_assets.lake.store import Lake

_render_lock = threading.Lock()  # Matplotlib is not thread-safe.


def render_figure_response(lake: Lake, request: Request) -> Response:
    """Return the PNG image of the stored partition that the query's `asset` and `version` identify.

    The status is 404 once the partition has changed, so an old materialization never shows newer data.
    """
    asset, version = request.query_params.get("asset"), request.query_params.get("version")
    for key in lake.iter_partition_keys():
        if key.asset == asset and key.table in FIGURE_RENDERERS:
            manifest = lake.read_valid_manifest(key)
            if manifest and manifest.row_count and manifest.content_hash == version:
                with _render_lock:
                    png = FIGURE_RENDERERS[key.table](lake.read_partition(key))
                return Response(png, media_type="image/png", headers={"Cache-Control": "no-store"})
    return PlainTextResponse("The lake has no figure for this asset and version.", 404)
