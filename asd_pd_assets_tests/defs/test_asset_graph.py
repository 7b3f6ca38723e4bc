"""A snapshot of the asset graph. After an intended change, rerun with ASD_PD_UPDATE_SNAPSHOTS=1."""

import os
from pathlib import Path

from asd_pd_assets.definitions import build_definitions

SNAPSHOT = Path(__file__).with_name("asset_graph.txt")


def format_asset_graph(definitions):
    graph = definitions.resolve_asset_graph()
    for node in sorted(graph.asset_nodes, key=lambda node: node.key):
        partitions = node.partitions_def
        keys = partitions.get_partition_keys() if partitions and not node.key.has_prefix(["imported"]) else []
        yield f"{node.key.to_user_string()} (group {node.group_name}, {len(keys)} static partitions)"
        yield from (f"  <- {key.to_user_string()}" for key in sorted(node.parent_keys))
        yield from (f"  check {name}" for name in sorted(key.name for key in node.check_keys))


def test_asset_graph_matches_snapshot(tmp_path):
    (tmp_path / "study.toml").write_text(
        '[screening]\nmodels = ["logistic"]\n[speech]\nmodels = ["reca_pd", "acoustic"]\n'
    )
    actual = list(format_asset_graph(build_definitions(tmp_path)))
    if os.environ.get("ASD_PD_UPDATE_SNAPSHOTS"):
        SNAPSHOT.write_text("\n".join([*actual, ""]))
    assert actual == SNAPSHOT.read_text().splitlines()
