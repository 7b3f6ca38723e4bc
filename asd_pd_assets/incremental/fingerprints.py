"""A partition's fingerprint: a hash of each input, setting and library that its result depends on."""

from collections.abc import Mapping, Sequence

from asd_pd_assets.compute.code_version import compute_code_version
from asd_pd_assets.compute.hashing import hash_value
from asd_pd_assets.incremental.computation import ModelRequirements
from asd_pd_assets.incremental.external_state import ExternalState
from asd_pd_assets.incremental.graph import AssetGraph
from asd_pd_assets.lake.manifest import PartitionManifest

Fingerprint = dict[str, str]

# The components that an upgrade or another machine changes, with no change to the study.
_ENVIRONMENT_COMPONENTS = ("code", "libraries", "schema", "watched files", "configuration")


def compute_asset_fingerprint(graph: AssetGraph, name: str, external_state: ExternalState) -> Fingerprint:
    """Return the components that all partitions of the asset `name` share."""
    computation = graph.nodes[name].computation
    version = compute_code_version(computation.function.__module__)
    definition = computation.model and computation.model.definition
    fingerprint = _hash_settings(definition or computation.settings)
    if definition:
        fingerprint["configuration"] = hash_value(computation.settings)
    if computation.get_external_state:
        fingerprint["watched files"] = str(external_state.read(computation.get_external_state))
    if computation.model and computation.model.plugin_module:
        fingerprint["plug-in code"] = compute_code_version(computation.model.plugin_module).code
    schemas = [[(column.name, str(column.dtype)) for column in table.columns] for table in computation.tables]
    return fingerprint | {
        "code": version.code,
        "schema": hash_value(schemas),
        "labels": hash_value(graph.get_constants(name)),
        "libraries": hash_value(version.libraries),
    }


def compute_input_fingerprint(inputs: Mapping[str, Sequence[PartitionManifest | None]]) -> Fingerprint:
    """Return one component per input, from the content hashes of its partitions."""
    return {
        f"input {name}": hash_value([manifest and manifest.content_hash for manifest in manifests])
        for name, manifests in inputs.items()
    }


def list_changed_components(stored: Fingerprint, current: Fingerprint) -> list[str]:
    return [component for component in stored | current if stored.get(component) != current.get(component)]


def has_same_definition(stored: Fingerprint, current: Fingerprint, model: ModelRequirements | None) -> bool:
    """Return whether two fingerprints agree on the data, the settings and the plug-in code of `model`."""
    alternatives = _hash_settings(model.format_2_definition) if model else {}
    return all(
        stored.get(component) in (value, alternatives.get(component, value))
        for component, value in current.items()
        if component not in _ENVIRONMENT_COMPONENTS
    )


def _hash_settings(settings: Mapping[str, object]) -> Fingerprint:
    return {f"setting {name}": hash_value(value) for name, value in settings.items()}
