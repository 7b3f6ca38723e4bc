"""Mistakes in an asset definition are errors when the definitions are built."""

import pytest

from asd_pd_assets.defs.asset_graph import ASSET_FACTORIES, StudyAssets
from asd_pd_assets.defs.assets import imported, root
from asd_pd_assets.defs.decorators import table_asset
from asd_pd_assets.defs.keys import select_keys
from asd_pd_assets.defs.partitions import build_partitions
from asd_pd_assets.lake.tables.core import PREDICTIONS, SUBJECT_GROUPS
from asd_pd_assets.study.benchmarks import SCREENING
from asd_pd_assets_tests.factories.assets import STUDY, create_rows, get_key


def define_asset(name, function=create_rows, **options):
    return table_asset(SUBJECT_GROUPS, key_prefix=f"screening/{name}", group_name="test", **options)(function)


def build_graph(*definitions):
    return StudyAssets(STUDY, [root.build_root_assets, lambda study, upstream: definitions]).graph


def test_graph_is_read_from_the_dagster_definitions():
    cohorts = build_partitions(STUDY, SCREENING)
    graph = build_graph(define_asset("a"), define_asset("b", ins={"a": get_key("a")}, partitions_def=cohorts))
    assert graph.parents[get_key("a")] == ["study"]
    assert graph.parents[get_key("b")] == [get_key("a")]
    assert graph.nodes[get_key("b")].dimensions == {"cohort": ["a", "b", "c"]}


@pytest.mark.parametrize("options", [{"ins": {"rows": get_key("typo")}}, {"deps": [get_key("typo")]}])
def test_misspelt_input_key_is_an_error(options):
    with pytest.raises(ValueError, match="depends on 'screening/typo/subject_groups', which is not defined"):
        build_graph(define_asset("a", **options))


@pytest.mark.parametrize(
    ("pattern", "message"),
    [("screening/*/modles", "name of a table"), ("screenign/*/models", "No upstream asset")],
)
def test_misspelt_key_pattern_is_an_error(pattern, message):
    with pytest.raises(ValueError, match=message):
        select_keys(["screening/logistic/models"], pattern)


def test_misspelt_argument_is_an_error():
    with pytest.raises(TypeError, match="missing a required argument: 'records'"):
        define_asset("a", lambda context, records: records, ins={"recrods": "study"})


def test_duplicate_key_is_an_error():
    with pytest.raises(ValueError, match="'screening/a/subject_groups' is defined twice"):
        build_graph(define_asset("a"), define_asset("a"))


def test_closure_is_an_error():
    seed = 1
    with pytest.raises(TypeError, match=r"closes over \('seed',\)"):
        define_asset("a", lambda context: seed)


def build_ensemble_assets(study, upstream):
    yield table_asset(
        PREDICTIONS,
        key_prefix="screening/derived/ensemble",
        group_name="test",
        partitions_def=build_partitions(study, SCREENING),
        ins={"base": select_keys(upstream, SCREENING.base_predictions)},
    )(create_rows)


def test_derived_predictions_are_evaluated_without_a_cycle():
    factories = list(ASSET_FACTORIES)
    factories.insert(factories.index(imported.build_import_assets) + 1, build_ensemble_assets)
    graph, key = StudyAssets(STUDY, factories).graph, "screening/derived/ensemble/predictions"
    assert "screening/logistic/predictions" in graph.parents[key]
    assert set(graph.list_children(key)) == {
        "report",
        "screening/metrics",
        "screening/leaderboard",
        "screening/fairness_verdicts",
    }
    assert graph.topological_order.index(key) < graph.topological_order.index("report")


def test_asset_defined_after_its_consumer_is_an_error():
    with pytest.raises(ValueError, match="must be defined before 'screening/metrics'"):
        StudyAssets(STUDY, [*ASSET_FACTORIES, build_ensemble_assets])
