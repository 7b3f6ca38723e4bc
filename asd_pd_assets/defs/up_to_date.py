"""Recognizing an unchanged lake without loading Dagster or building the asset graph.

Staleness is a function of the code, the libraries, the study, the selected models, the manifests and the
results of the assets' probes. A run that leaves nothing stale records a hash of them all. While that hash
holds, nothing is stale. Any difference leads to the full check, so the record never decides what to compute.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from asd_pd_assets.compute.code_version import compute_package_versions, hash_installation
from asd_pd_assets.compute.hashing import hash_bytes, hash_value, list_paths
from asd_pd_assets.files import replace_file
from asd_pd_assets.incremental.external_state import (
    GPU_PROBE_KEY,
    ExternalState,
    Probe,
    ProbeResult,
    get_probe_key,
)
from asd_pd_assets.incremental.staleness import RunOptions, StalenessResolver
from asd_pd_assets.lake.manifest import AssetPartitionKey, PartitionManifest
from asd_pd_assets.lake.store import Lake
from asd_pd_assets.screening.training import model_selection
from asd_pd_assets.speech.corpora.sources import list_audio_locations
from asd_pd_assets.speech.features.settings import get_checkpoint_versions
from asd_pd_assets.speech.official.reader import find_speaker_files
from asd_pd_assets.speech.training.config import list_training_configs
from asd_pd_assets.study.study import Study


def iter_probes(study: Study) -> Iterator[Probe]:
    """Yield the assets' `get_external_state` and `require`. With one omitted, every run checks in full."""
    yield compute_package_versions
    for spec in model_selection.select_model_specs(study.screening).values():
        yield partial(model_selection.compute_model_version, spec)
        yield partial(model_selection.require_model, spec)
    yield partial(list_audio_locations, study.speech.sources)
    for config in list_training_configs(study.speech):
        yield from (config.get_dependency_versions, config.require_checkpoints)
        yield from (partial(get_checkpoint_versions, values) for values in config.feature_settings.values())
    yield partial(find_speaker_files, study.imports)


def hash_run_inputs(lake: Lake, study: Study, options: RunOptions) -> str:
    """Return a digest of all that determines the asset graph and its settings, source files included."""
    location = [str(lake.root), lake.read_format()]
    return hash_value([hash_installation(), location, lake.study_file, study, options.models])


def is_up_to_date(lake: Lake, study: Study, options: RunOptions) -> bool:
    """Return whether the last record still holds. False does not imply that anything is stale."""
    try:
        input_hash, manifest_hash, probe_keys, result_hash = json.loads(lake.up_to_date_file.read_bytes())
    except OSError, ValueError, TypeError:
        return False
    if options.force or lake.incomplete_marker.exists():
        return False
    if input_hash != hash_run_inputs(lake, study, options):
        return False
    if manifest_hash != _hash_manifests(lake.read_valid_manifests()):
        return False
    state = ExternalState(options.has_gpu)
    calls: dict[str, Callable[[], object]] = {GPU_PROBE_KEY: state.has_gpu}
    calls |= {get_probe_key(probe): partial(state.read, probe) for probe in iter_probes(study)}
    for key in calls.keys() & probe_keys:
        calls[key]()
    return bool(result_hash == _hash_results(state.results))


def record_up_to_date(resolver: StalenessResolver, input_hash: str) -> None:
    """Write the record, if nothing is stale and the inputs still have `input_hash`, as before the run."""
    graph, lake = resolver.graph, resolver.lake
    setting_paths = list_paths([node.computation.settings for node in graph.nodes.values()])
    if (
        not any(map(resolver.find_stale_partitions, graph.nodes))
        and set(setting_paths) <= set(list_paths(graph.study))
        and input_hash == hash_run_inputs(lake, graph.study, resolver.options)
    ):
        manifests = {key: resolver.get_manifest(key) for key in graph.list_active_partitions()}
        results = resolver.external_state.results
        record = [input_hash, _hash_manifests(manifests), sorted(results), _hash_results(results)]
        replace_file(lake.up_to_date_file, json.dumps(record).encode())


def _hash_manifests(manifests: Mapping[AssetPartitionKey, PartitionManifest | None]) -> str:
    # `hash_value` takes ten times as long.
    return hash_bytes(repr([(key, manifests[key]) for key in sorted(manifests)]).encode())


def _hash_results(results: Mapping[str, ProbeResult]) -> str:
    return hash_value(sorted(results.items()))
