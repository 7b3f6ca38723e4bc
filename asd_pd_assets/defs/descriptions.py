"""The parts of asset descriptions that depend on the lake: links to the results, and model statuses."""

from collections.abc import Iterator
from urllib.parse import quote

import dagster as dg

from asd_pd_assets.defs.markdown import escape_markdown
from asd_pd_assets.defs.placeholders import find_placeholder_status
from asd_pd_assets.defs.urls import REFRESH_URL, REPORT_URL
from asd_pd_assets.incremental.graph import AssetGraph, AssetNode
from asd_pd_assets.lake.manifest import AssetPartitionKey, ModelStatus
from asd_pd_assets.lake.store import Lake
from asd_pd_assets.lake.tables.report import FINDINGS, REPORT
from asd_pd_assets.report.formatting import format_list
from asd_pd_assets.study.benchmarks import BENCHMARKS

MAX_LINKED_PARTITIONS = 8
_LINK_TITLES = {
    "recommendation": "Recommendation",
    "leaderboard": "Leaderboard",
    "fairness_overall": "Fairness",
}


def describe_asset(spec: dg.AssetSpec, graph: AssetGraph, lake: Lake) -> dg.AssetSpec:
    """Return `spec` with the links of the first page, or with the status of a model that has no results."""
    node = graph.nodes_by_key[spec.key.to_user_string()]
    if node.name in (FINDINGS.name, REPORT.name):
        paragraphs = [str(spec.description), *_iter_result_links(graph, lake)]
    elif status := find_placeholder_status(node, lake.read_manifest):
        paragraphs = [
            f"{status.status.capitalize()}: {escape_markdown(status.reason)}",
            str(spec.description),
        ]
        spec = spec.merge_attributes(kinds={status.status})
    else:
        paragraphs = [*_iter_partition_statuses(node, lake), str(spec.description)]
    return spec.replace_attributes(description="\n\n".join(paragraphs))


def _iter_partition_statuses(node: AssetNode, lake: Lake) -> Iterator[str]:
    """Yield a paragraph for each status of a model that has results in other partitions."""
    partitions_by_status: dict[ModelStatus, list[str]] = {}
    for partition in node.partitions:
        manifest = lake.read_manifest(AssetPartitionKey(node.name, partition))
        if manifest and manifest.model_status:
            partitions_by_status.setdefault(manifest.model_status, []).append(partition)
    for (status, reason), partitions in partitions_by_status.items():
        names = escape_markdown(format_list(partitions))
        yield f"{status.capitalize()} in {names}: {escape_markdown(reason)}"


def _iter_result_links(graph: AssetGraph, lake: Lake) -> Iterator[str]:
    yield (
        f"## [Open the report]({REPORT_URL}) · [Read the findings](/assets/{FINDINGS.name}?view=events) · "
        f"[Update the results]({REFRESH_URL})"
    )
    for benchmark in BENCHMARKS.values():
        keys = {title: f"{benchmark.name}/{table}" for table, title in _LINK_TITLES.items()}
        links = [
            _format_asset_links(title, key, graph.nodes_by_key[key], lake)
            for title, key in keys.items()
            if key in graph.nodes_by_key
        ]
        if benchmark.get_sources(graph.study):
            yield f"**{benchmark.title}**" + "".join(f"\n- {link}" for link in links)


def _format_asset_links(title: str, key: str, node: AssetNode, lake: Lake) -> str:
    """Link `title` to the asset's first partition, and list the others. Empty partitions are omitted."""
    manifests = {name: lake.read_manifest(AssetPartitionKey(key, name)) for name in node.partitions if name}
    urls = {
        name: f"/assets/{key}?view=partitions&partition={quote(name, safe='')}"
        for name, manifest in manifests.items()
        if manifest is None or manifest.row_count
    }
    if not 1 < len(urls) <= MAX_LINKED_PARTITIONS:
        return f"[{title}]({next(iter(urls.values()), f'/assets/{key}')})"
    return f"{title}: {', '.join(f'[{escape_markdown(name)}]({url})' for name, url in urls.items())}"
