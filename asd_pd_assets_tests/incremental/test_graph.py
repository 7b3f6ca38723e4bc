import subprocess
import sys
from dataclasses import replace

import pytest

from asd_pd_assets.incremental.computation import match_keys
from asd_pd_assets.incremental.graph import AssetGraph
from asd_pd_assets_tests.factories.assets import STUDY, create_node, get_key


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("a/*/t", ("a/b/t",)),
        ("a/**/t", ("a/t", "a/b/t", "a/b/c/t")),
        ("**/t", ("t", "a/t", "a/b/t", "a/b/c/t")),
        ("a/t", ("a/t",)),
    ],
)
def test_match_keys_matches_whole_components(pattern, expected):
    assert match_keys(["t", "a/t", "a/b/t", "a/b/c/t", "a/b/cv_t"], pattern) == expected


def test_upstream_partitions_agree_on_shared_dimensions():
    nodes = [
        create_node("whole", dimensions={}),
        create_node("folds", ["whole"], {"fold": ["1", "2"], "cohort": ["a", "b"]}),
        create_node("cohorts", ["folds"]),
        create_node("summary", ["cohorts"], {}),
    ]
    graph = AssetGraph(STUDY, nodes)

    def list_upstream(name, partition):
        (keys,) = graph.get_upstream_partitions(get_key(name), partition).values()
        return [key.partition for key in keys]

    assert list_upstream("folds", "b|2") == [""]
    assert list_upstream("cohorts", "b") == ["b|1", "b|2"]
    assert list_upstream("summary", "") == ["a", "b"]
    assert graph.topological_order == [node.name for node in nodes]
    assert graph.add_ancestors([get_key("cohorts")]) == {node.name for node in nodes[:3]}


def test_dependency_without_argument_is_an_input_of_the_fingerprint():
    child = replace(create_node("child"), dependencies=frozenset([get_key("parent")]))
    upstream = AssetGraph(STUDY, [create_node("parent"), child]).get_upstream_partitions(child.name, "a")
    assert upstream == {"parent/subject_groups": [(get_key("parent"), "a")]}


def test_benchmark_without_source_has_no_active_partition():
    speech = replace(create_node("x", dimensions={}), keys=("speech/subject_groups",))
    graph = AssetGraph(STUDY, [create_node("x"), speech])
    assert graph.list_active_partitions() == {(get_key("x"), "a"), (get_key("x"), "b")}


def test_incremental_package_imports_no_dagster():
    program = "import sys, asd_pd_assets.incremental.plan; sys.exit('dagster' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
