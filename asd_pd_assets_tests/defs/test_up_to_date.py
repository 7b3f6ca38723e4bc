"""The record that lets an unchanged run skip Dagster. No change may go unnoticed because of it."""

import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from asd_pd_assets import refresh
from asd_pd_assets.compute import code_version
from asd_pd_assets.defs import up_to_date
from asd_pd_assets.defs.asset_graph import StudyAssets
from asd_pd_assets.incremental.external_state import get_probe_key
from asd_pd_assets.incremental.staleness import RunOptions, StalenessResolver
from asd_pd_assets.lake.manifest import AssetPartitionKey
from asd_pd_assets.lake.store import Lake
from asd_pd_assets.screening.models.base import ScreeningModelSpec
from asd_pd_assets.study.file import load_study
from asd_pd_assets_tests.factories.lakes import flip_child_labels

UNCHANGED_PROGRAM = """
import sys
import asd_pd_assets as asd_pd

assert asd_pd.plan_run(sys.argv[1]).is_empty() and not asd_pd.refresh(sys.argv[1]).computed
assert asd_pd.write_report(sys.argv[1]).exists()
assert "dagster" not in sys.modules
"""


@pytest.fixture(scope="module")
def lake(finished_lake, tmp_path_factory):
    lake = Lake(shutil.copytree(finished_lake, tmp_path_factory.mktemp("recorded") / "lake"))
    assert not is_up_to_date(lake)  # A copy is checked in full once.
    assert not refresh(lake).computed
    return lake


def is_up_to_date(lake, **options):
    return up_to_date.is_up_to_date(lake, load_study(lake.root), RunOptions(**options))


def test_unchanged_lake_does_not_load_dagster(lake):
    subprocess.run([sys.executable, "-c", UNCHANGED_PROGRAM, lake.root], check=True)


def test_every_probe_of_the_assets_is_listed(tmp_path):
    study = load_study(tmp_path)
    computations = [node.computation for node in StudyAssets(study).graph.nodes.values()]
    probes = [probe for c in computations for probe in (c.get_external_state, c.model and c.model.require)]
    listed_keys = set(map(get_probe_key, up_to_date.iter_probes(study)))
    assert not [probe for probe in probes if probe and get_probe_key(probe) not in listed_keys]


@pytest.mark.parametrize(
    ("pattern", "edit"),
    [
        ("records.csv", lambda content: content.replace(b",f,", b",m,", 1)),
        ("study.toml", lambda content: content.replace(b"folds = 3", b"folds = 4")),
        ("tables/predictions/screening/logistic/*", lambda content: content[:9] + bytes(9) + content[18:]),
        ("receipts/screening/hap/*", lambda content: content.replace(b'"code": "', b'"code": "0')),
        ("models/*", lambda content: content[:-1]),
        ("report/report.html", lambda content: b""),
        ("cache/up_to_date.json", lambda content: content[:-9]),
    ],
)
def test_edited_or_missing_file_is_detected(lake, pattern, edit):
    path = min(lake.root.glob(pattern))
    content = path.read_bytes()
    assert is_up_to_date(lake)
    try:
        path.write_bytes(edit(content))
        assert not is_up_to_date(lake)
        if path != lake.study_file:
            path.unlink()
            assert not is_up_to_date(lake)
    finally:
        path.write_bytes(content)


def test_changed_code_library_weights_or_options_are_detected(lake, monkeypatch):
    scan, versions = code_version._scan_package_file, code_version.get_distribution_versions()
    changes = [
        (code_version, "_scan_package_file", lambda path: ("0", []) if path.stem == "errors" else scan(path)),
        (code_version, "get_distribution_versions", lambda: versions | {"numpy": {"numpy": "0"}}),
        (ScreeningModelSpec, "require_checkpoint", lambda spec, parameters: "new weights"),
    ]
    for change in changes:
        assert is_up_to_date(lake)
        with monkeypatch.context() as patch:
            patch.setattr(*change)
            assert not is_up_to_date(lake)
    assert not is_up_to_date(lake, force=True)
    assert not is_up_to_date(lake, models=("logistic",))


@pytest.mark.parametrize("cause", ["retry", "unlisted probe", "edit during the run"])
def test_record_does_not_hold_unless_it_covers_the_run(lake_copy, cause, monkeypatch):
    lake, study = Lake(lake_copy), load_study(lake_copy)
    if cause == "retry":
        key = AssetPartitionKey("screening/hap", "child")
        lake.write_manifest(key, replace(lake.read_manifest(key), needs_retry=True))
    if cause == "unlisted probe":
        probes = list(up_to_date.iter_probes(study))
        monkeypatch.setattr(up_to_date, "iter_probes", lambda study: probes[1:])
    resolver = StalenessResolver(StudyAssets(study).graph, lake, RunOptions())
    input_hash = up_to_date.hash_run_inputs(lake, study, resolver.options)
    if cause == "edit during the run":
        assert not any(map(resolver.find_stale_partitions, resolver.graph.nodes))
        flip_child_labels(lake_copy)
    up_to_date.record_up_to_date(resolver, input_hash)
    assert not is_up_to_date(lake)
