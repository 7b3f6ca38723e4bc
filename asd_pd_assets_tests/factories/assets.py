"""Small assets for testing the planner and the launcher, and direct calls of the study's own assets."""

from functools import cache

import polars as pl

from asd_pd_assets.incremental.computation import Computation
from asd_pd_assets.incremental.graph import AssetNode
from asd_pd_assets.lake.tables.core import SUBJECT_GROUPS
from asd_pd_assets.study.study import Study

STUDY = Study(
    screening={
        "sources": [{"name": "records", "path": "records.csv"}],
        "cohorts": {"a": {"ages": [1, 9]}, "b": {"ages": [10, 19]}, "c": {"ages": [20, 29]}},
    }
)


def get_key(name):
    return f"screening/{name}/subject_groups"


def create_rows(context, value="x", **inputs):
    """An asset function that returns one row of `subject_groups`."""
    return pl.DataFrame({"subject": ["s"], "attribute": ["a"], "value": [str(value)]})


def create_node(name, parents=(), dimensions=None, **computation):
    """Return the node `get_key(name)`, partitioned by the cohorts `a` and `b` by default."""
    patterns = {parent: get_key(parent) for parent in parents}
    return AssetNode(
        (get_key(name),),
        Computation(function=create_rows, tables=(SUBJECT_GROUPS,), input_patterns=patterns, **computation),
        frozenset(patterns.values()),
        {"cohort": ["a", "b"]} if dimensions is None else dimensions,
    )


@cache
def get_asset_computation(key):
    """Return the function and settings of the asset `key` in a default study."""
    from asd_pd_assets.defs.asset_graph import StudyAssets

    return StudyAssets(Study(screening={"models": []}, speech={"models": []})).graph.nodes[key].computation
