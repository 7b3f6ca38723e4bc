import subprocess
import sys

import dagster as dg
import pytest

from asd_pd_assets.definitions import build_definitions
from asd_pd_assets.defs.instance import STAGE_TAG, open_instance
from asd_pd_assets.lake.manifest import AssetPartitionKey, ModelStatus, PartitionManifest
from asd_pd_assets.lake.registry import get_all_tables
from asd_pd_assets.lake.schema import Table
from asd_pd_assets.lake.store import Lake
from asd_pd_assets.lake.tables import external, sites
from asd_pd_assets.study.file import set_value
from asd_pd_assets_tests.factories.lakes import create_small_lake

HEAVY_MODULES = {
    *("torch", "sklearn", "scipy", "pandas", "matplotlib", "xgboost"),
    *("transformers", "huggingface_hub", "statsmodels", "shap"),
}


def list_imported_modules(program, directory):
    command = [sys.executable, "-c", f"{program}; import sys; print(*sys.modules)"]
    return set(subprocess.check_output(command, cwd=directory, text=True).split())


def test_definitions_have_one_root_and_describe_every_table(tmp_path):
    definitions = build_definitions(tmp_path)
    dg.Definitions.validate_loadable(definitions)
    specs = {spec.key.to_user_string(): spec for spec in definitions.resolve_all_asset_specs()}
    parents = {key: {dep.asset_key.to_user_string() for dep in spec.deps} for key, spec in specs.items()}
    data = {"screening/screening_records", "screening/screening_folds"}
    specs = {key: spec for key, spec in specs.items() if not key.startswith("sources/")}
    assert [key for key in specs if not parents[key]] == ["study"]
    assert parents["screening/xgboost/cv_predictions"] == data
    assert parents["screening/xgboost/fold_models"] == {*data, "screening/xgboost/cv_predictions"}
    assert "speech/speaker_folds" in parents["speech/reca_pd/models"]
    for source in ("screening/tabnet/predictions", "speech/bdhpd/predictions", "imported/predictions"):
        assert source in parents[f"{source.split('/')[0]}/fairness_verdicts"]
    # Only a study with sites or external sources defines these.
    optional = {
        table.name
        for module in (external, sites)
        for table in vars(module).values()
        if isinstance(table, Table)
    }
    assert {key.rpartition("/")[2] for key in specs} | optional == set(get_all_tables())
    assert all(spec.description.startswith("One row") for spec in specs.values())
    assert all(spec.metadata["dagster/column_schema"].columns for spec in specs.values())
    assert all(spec.code_version for spec in specs.values())
    assert specs["report"].code_version != specs["screening/xgboost/models"].code_version
    assert not list(tmp_path.iterdir())


def test_definitions_and_help_import_no_heavy_library(tmp_path):
    assert not HEAVY_MODULES & list_imported_modules(
        "from asd_pd_assets.definitions import defs; defs()", tmp_path
    )
    assert "sqlalchemy" not in list_imported_modules("import asd_pd_assets.defs.refresh", tmp_path)
    help_modules = list_imported_modules("import asd_pd_assets.cli.main", tmp_path)
    assert not {*HEAVY_MODULES, "dagster", "polars", "numpy", "pydantic"} & help_modules


@pytest.mark.slow
def test_ui_run_updates_stale_parents_within_its_step_and_records_their_versions(tmp_path):
    lake = Lake(create_small_lake(tmp_path / "lake"))
    key, parent = (dg.AssetKey(["screening", name]) for name in ("screening_folds", "screening_records"))
    job = build_definitions(lake.root).resolve_implicit_global_asset_job_def()
    with open_instance(lake) as instance:
        result = job.execute_in_process(instance=instance, asset_selection=[key], partition_key="child")
        (step,) = instance.get_run_step_stats(result.run_id)
        stages = [record for record in instance.get_run_records() if STAGE_TAG in record.dagster_run.tags]
        parent_event = instance.get_latest_materialization_event(parent)
        tags = instance.get_latest_materialization_event(key).asset_materialization.tags
    assert set(lake.table("screening_folds")["cohort"]) == {"child"}
    assert stages and all(step.start_time <= stage.start_time for stage in stages)
    # Without `reload_input_versions`, the step would record that its parent was never materialized.
    assert parent_event and tags[f"dagster/input_event_pointer/{parent.to_user_string()}"] != "NULL"


def test_description_names_the_partitions_in_which_a_model_failed(tmp_path):
    lake, key = Lake(create_small_lake(tmp_path / "lake")), "screening/logistic/predictions"
    failed = PartitionManifest(fingerprint={}, model_status=ModelStatus("failed", "a *reason*"))
    lake.write_manifest(AssetPartitionKey(key, "adult"), failed)
    lake.write_manifest(AssetPartitionKey(key, "child"), PartitionManifest(fingerprint={}, row_count=1))
    specs = build_definitions(lake.root).resolve_all_asset_specs()
    (spec,) = [spec for spec in specs if spec.key.to_user_string() == key]
    assert spec.description.startswith("Failed in adult: a \\*reason\\*\n\nOne row")
    assert spec.kinds == {"parquet"}


def test_code_version_changes_only_in_the_assets_that_read_a_setting(tmp_path):
    def read_versions():
        specs = build_definitions(lake).resolve_all_asset_specs()
        return {spec.key.to_user_string(): spec.code_version for spec in specs}

    lake = create_small_lake(tmp_path / "lake")
    before = read_versions()
    set_value(lake, "screening.grids.logistic.C", [1.0, 10.0])
    changed_keys = {key for key, version in read_versions().items() if version != before[key]}
    assert "screening/logistic/models" in changed_keys
    assert not {"screening/adaboost/models", "screening/screening_records"} & changed_keys
