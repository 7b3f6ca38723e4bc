"""The planner's decisions, on small graphs whose partitions are written directly."""

import pytest

from asd_pd_assets.compute.cost import Cost
from asd_pd_assets.errors import InputError, UnavailableError
from asd_pd_assets.incremental.computation import ModelRequirements
from asd_pd_assets.incremental.graph import AssetGraph
from asd_pd_assets.incremental.plan import STEP_OVERHEAD_SECONDS, build_plan
from asd_pd_assets.incremental.staleness import NOT_SELECTED, RunOptions, StalenessResolver
from asd_pd_assets.lake.manifest import AssetPartitionKey, ModelStatus, PartitionManifest
from asd_pd_assets.lake.store import Lake
from asd_pd_assets.lake.tables.core import SUBJECT_GROUPS
from asd_pd_assets_tests.factories.assets import STUDY, create_node, create_rows, get_key


@pytest.fixture
def create_resolver(tmp_path):
    return lambda nodes, **options: StalenessResolver(
        AssetGraph(STUDY, nodes), Lake(tmp_path), RunOptions(**options)
    )


def write_partition(resolver, name, partition, value="x", **manifest):
    stale = resolver.check_partition(get_key(name), partition)
    frame = SUBJECT_GROUPS.conform_frame(
        create_rows(None, value), {"benchmark": "screening", "simulated": False}
    )
    manifest = PartitionManifest(
        fingerprint=stale.fingerprint, **{"model_status": stale.model_status, **manifest}
    )
    resolver.lake.write_partition(AssetPartitionKey(get_key(name), partition), frame, manifest)
    resolver.invalidate_cache(get_key(name))


def write_all(resolver, **manifest):
    for key in resolver.graph.topological_order:
        for partition in resolver.find_stale_partitions(key):
            write_partition(resolver, key.split("/")[1], partition, **manifest)


def get_reasons(resolver, name):
    return {key: stale.reason for key, stale in resolver.find_stale_partitions(get_key(name)).items()}


def get_statuses(resolver, name):
    return [stale.model_status for stale in resolver.find_stale_partitions(get_key(name)).values()]


def create_chain(value=1):
    return [create_node("parent", settings={"value": value}), create_node("child", ["parent"])]


def test_partition_is_stale_until_written_and_when_forced(create_resolver):
    assert get_reasons(create_resolver(create_chain()), "parent") == dict.fromkeys(
        "ab", "not stored, or damaged"
    )
    write_all(create_resolver(create_chain()))
    assert get_reasons(create_resolver(create_chain()), "child") == {}
    forced = create_resolver(create_chain(), force=True)
    assert get_reasons(forced, "child") == dict.fromkeys("ab", "forced")
    assert get_reasons(forced.copy_without_force(), "child") == {}


def test_only_changed_bytes_invalidate_the_matching_downstream_partition(create_resolver):
    write_all(create_resolver(create_chain()))
    resolver = create_resolver(create_chain(value=2))
    assert get_reasons(resolver, "parent") == dict.fromkeys("ab", "changed: setting value")
    write_partition(resolver, "parent", "a")
    write_partition(resolver, "parent", "b", "changed")
    assert get_reasons(resolver, "child") == {"b": "changed: input parent"}


def test_damaged_file_and_retry_flag_make_a_partition_stale(create_resolver, tmp_path):
    resolver = create_resolver(create_chain())
    write_partition(resolver, "parent", "a")
    write_partition(resolver, "parent", "b", needs_retry=True)
    next(tmp_path.glob("tables/**/part-a.parquet")).write_bytes(b"PAR1")
    assert get_reasons(create_resolver(create_chain()), "parent") == {
        "a": "not stored, or damaged",
        "b": "tried again",
    }


def create_models(value=1, state=1, **requirements):
    model = ModelRequirements("model", **requirements)
    return [
        create_node("features"),
        create_node(
            "model", ["features"], model=model, settings={"value": value}, get_external_state=lambda: state
        ),
        create_node("scores", ["model"], model=model),
        create_node("control", model=ModelRequirements("control", is_control=True)),
    ]


def test_excluded_model_and_its_features_get_placeholders_but_a_control_runs(create_resolver):
    resolver = create_resolver(create_models(), models=())
    assert get_statuses(resolver, "model") == get_statuses(resolver, "features") == [NOT_SELECTED] * 2
    assert get_statuses(resolver, "control") == [None] * 2
    with pytest.raises(InputError, match="but got modle"):
        create_resolver(create_models(), models=("modle",))


def test_excluded_model_retains_results_across_an_upgrade_but_not_a_changed_setting(create_resolver):
    write_all(create_resolver(create_models()))
    assert get_statuses(create_resolver(create_models(state=2), models=()), "model") == []
    assert get_statuses(create_resolver(create_models(state=2)), "model") == [None] * 2
    assert get_statuses(create_resolver(create_models(value=2), models=()), "model") == [NOT_SELECTED] * 2


def test_plain_definition_decides_whether_an_excluded_model_retains_results(create_resolver):
    write_all(create_resolver(create_models(definition={"epochs": 1})))
    upgraded, edited = (
        create_models(value=2, definition={"epochs": 1}),
        create_models(definition={"epochs": 2}),
    )
    assert get_statuses(create_resolver(upgraded, models=()), "model") == []
    assert get_statuses(create_resolver(upgraded), "model") == [None] * 2
    assert get_statuses(create_resolver(edited, models=()), "model") == [NOT_SELECTED] * 2


def test_model_that_does_not_apply_is_retried_only_after_a_change(create_resolver):
    resolver, status = create_resolver(create_models()), ModelStatus("skipped", "Too many rows.")
    for partition in "ab":
        write_partition(resolver, "features", partition)
        write_partition(resolver, "model", partition, model_status=status, reason=status.reason)
    assert get_statuses(resolver, "model") == []
    assert get_statuses(resolver, "scores") == [status] * 2
    assert get_statuses(create_resolver(create_models(value=2)), "model") == [None] * 2


def test_opt_in_model_runs_only_when_selected(create_resolver):
    nodes = create_models(cpu_opt_in_reason="Slow.")
    assert get_statuses(create_resolver(nodes), "model") == [ModelStatus("skipped", "Slow.")] * 2
    assert get_statuses(create_resolver(nodes, models=("model",)), "model") == [None] * 2
    assert get_statuses(create_resolver(nodes, has_gpu=lambda: True), "model") == [None] * 2


def test_unavailable_model_is_recorded_once_and_runs_when_available(create_resolver):
    def raise_unavailable():
        raise UnavailableError("No weights.")

    resolver = create_resolver(create_models(require=raise_unavailable))
    assert get_statuses(resolver, "model") == [ModelStatus("unavailable", "No weights.")] * 2
    write_all(resolver)
    assert get_reasons(resolver, "model") == {}
    assert get_reasons(create_resolver(create_models()), "model") == dict.fromkeys("ab", "tried again")


def test_failure_is_inherited_by_the_same_partition_of_the_model(create_resolver):
    resolver, failure = create_resolver(create_models()), ModelStatus("failed", "Diverged.")
    write_partition(resolver, "model", "a", model_status=failure)
    write_partition(resolver, "model", "b")
    assert get_statuses(resolver, "scores") == [failure, None]
    assert resolver.list_model_failures() == ["screening/model failed: Diverged."]


def test_plan_lists_stale_and_downstream_assets_with_measured_durations(create_resolver):
    write_all(create_resolver(create_chain()), duration_seconds=4)
    assert build_plan(create_resolver(create_chain()), worker_count=2).is_empty()
    seconds = pytest.approx(4 + STEP_OVERHEAD_SECONDS)
    assert build_plan(create_resolver(create_chain(value=2)), worker_count=2).rows() == [
        (get_key("parent"), 2, "changed: setting value", seconds),
        (get_key("child"), 2, f"if {get_key('parent')} changes", seconds),
    ]


def test_plan_estimates_grow_with_the_cohorts(create_resolver):
    nodes = [create_node("parent", cost=Cost(1, 0.01))]
    plan = build_plan(create_resolver(nodes), 2, {"a": 5000, "b": 0})
    assert plan["seconds"].item() == pytest.approx(51 / 2 + STEP_OVERHEAD_SECONDS)

    resolver = create_resolver(nodes, force=True)
    write_all(resolver, duration_seconds=4)
    for cohort in "ab":
        key = AssetPartitionKey("screening/screening_records", cohort)
        resolver.lake.write_manifest(key, PartitionManifest(fingerprint={}, row_count=100))
    plan = build_plan(resolver, 1, {"a": 100, "b": 900})
    assert plan["seconds"].item() == pytest.approx(4 + 4 * 10 / 2 + STEP_OVERHEAD_SECONDS)
