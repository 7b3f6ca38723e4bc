"""Migrations of a lake's files to the current format. No result changes, and each step is idempotent.

`study.migrations` migrates study.toml, before these run.
"""

import json
from dataclasses import replace
from pathlib import Path

import polars as pl

from asd_pd_assets.compute.hashing import hash_value
from asd_pd_assets.files import delete_directory_if_empty, replace_file
from asd_pd_assets.lake.catalogue import update_warehouse
from asd_pd_assets.lake.garbage import TASK_GLOB
from asd_pd_assets.lake.layout import FORMAT_VERSION, to_stored_path
from asd_pd_assets.lake.registry import get_all_tables
from asd_pd_assets.lake.simulated import get_simulated_directory
from asd_pd_assets.lake.store import Lake, serialize_partition
from asd_pd_assets.lake.tables.speech_data import RECORDINGS


def migrate_files(lake: Lake) -> None:
    """Migrate all but study.toml. The format is recorded last, so an interrupted migration is repeated."""
    if lake.read_format() < 2:
        _migrate_to_format_2(lake)
    if lake.read_format() < 3:
        _remove_private_compute_logs(lake)
        _convert_recording_paths(lake)
    lake.write_format(FORMAT_VERSION)


def _migrate_to_format_2(lake: Lake) -> None:
    lake.restrict_permissions()
    simulated = get_simulated_directory(lake)
    if (lake.simulated / "outside_model.csv").exists() and not simulated.manifest_path.exists():
        simulated.record_files(_list_format_1_simulated_files())
    # Format 1 had a separate task cache for the simulated study. Its keys include that release's code hash.
    for path in lake.simulated.glob(f"cache/{TASK_GLOB}"):
        path.unlink()
    for directory in (*lake.simulated.glob("cache/??"), lake.simulated / "cache"):
        delete_directory_if_empty(directory)
    if lake.tables.exists():
        update_warehouse(lake)
    for table in get_all_tables():
        (lake.tables / table / "schema.parquet").unlink(missing_ok=True)
    if lake.manifests.exists():
        lake.mark_incomplete()


def _remove_private_compute_logs(lake: Lake) -> None:
    """Remove the private Dagster class that formats 1 and 2 named in dagster.yaml, and nothing else."""
    path = lake.dagster_home / "dagster.yaml"
    try:
        settings = json.loads(path.read_bytes())
    except FileNotFoundError, ValueError:  # A file that is no longer JSON is the user's.
        return
    if (
        isinstance(settings, dict)
        and settings.get("compute_logs", {}).get("class") == "NoOpComputeLogManager"
    ):
        del settings["compute_logs"]
        replace_file(path, json.dumps(settings, indent=2).encode())


def _convert_recording_paths(lake: Lake) -> None:
    """Prepare the speech models' fingerprints for `recordings.path` becoming relative in the next run.

    A model that this run excludes, such as `bdhpd` without CUDA, would otherwise lose its results.
    """
    keys, input_hashes = list(lake.iter_partition_keys()), {}
    for key in keys:
        if key.table == RECORDINGS.name and (manifest := lake.read_valid_manifest(key)):
            frame = lake.read_partition(key)
            paths = [to_stored_path(lake.root / path, lake.root) for path in frame["path"]]
            converted = frame.with_columns(pl.Series("path", paths, pl.String))
            converted_hash = serialize_partition(RECORDINGS, converted, manifest).manifest.content_hash
            input_hashes[hash_value([manifest.content_hash])] = hash_value([converted_hash])
    for key in keys:
        manifest = lake.read_manifest(key)
        if manifest and (input_hash := input_hashes.get(manifest.fingerprint.get("input recordings", ""))):
            fingerprint = manifest.fingerprint | {"input recordings": input_hash}
            lake.write_manifest(key, replace(manifest, fingerprint=fingerprint))


def _list_format_1_simulated_files() -> list[Path]:
    """Return the sources that format 1 generated, relative to `Lake.simulated`. It kept no manifest."""
    private_recordings = ("ddk1", "vowel1", "vowel2")
    public_corpus = (14, (*private_recordings, "sentence1", "sentence2"))
    corpora = {"north": public_corpus, "south": public_corpus, "clinic": (4, private_recordings)}
    names = ["screening.csv", "outside_model.csv"]
    for corpus, (speaker_count, recordings) in corpora.items():
        names.append(f"speech/{corpus}.csv")
        for speaker in range(1, speaker_count + 1):
            names += [f"speech/{corpus}/s{speaker:02}_{recording}.wav" for recording in recordings]
    return list(map(Path, names))
