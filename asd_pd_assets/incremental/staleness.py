"""Deciding which partitions must be recomputed, and which models are excluded from a run."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain

from asd_pd_assets.errors import InputError
from asd_pd_assets.incremental.external_state import ExternalState
from asd_pd_assets.incremental.fingerprints import (
    Fingerprint,
    compute_asset_fingerprint,
    compute_input_fingerprint,
    has_same_definition,
    list_changed_components,
)
from asd_pd_assets.incremental.graph import AssetGraph
from asd_pd_assets.lake.manifest import AssetPartitionKey, ModelStatus, PartitionManifest
from asd_pd_assets.lake.store import Lake

NOT_SELECTED = ModelStatus("skipped", "Left out by --models.")


@dataclass(frozen=True)
class RunOptions:
    """What a run includes.

    Attributes:
        models: The models to train; None for all. Controls always run.
        force: Whether to recompute fresh partitions.
        has_gpu: Returns whether the workers have a GPU. It is slow, so it is called only when it matters.
    """

    models: tuple[str, ...] | None = None
    force: bool = False
    has_gpu: Callable[[], bool] = lambda: False


@dataclass(frozen=True)
class StalePartition:
    """A partition to recompute. With a `model_status`, a placeholder is stored instead of results."""

    reason: str
    fingerprint: Fingerprint = field(repr=False)
    model_status: ModelStatus | None = None


class StalenessResolver:
    """Compares stored fingerprints with current ones. It caches both, so it is valid for one run."""

    def __init__(self, graph: AssetGraph, lake: Lake, options: RunOptions) -> None:
        self.graph, self.lake, self.options = graph, lake, options
        self.external_state = ExternalState(options.has_gpu)
        self.get_exclusion_status = cache(self._compute_exclusion_status)
        self._get_asset_fingerprint = cache(
            lambda name: compute_asset_fingerprint(graph, name, self.external_state)
        )
        self._manifests: dict[AssetPartitionKey, PartitionManifest | None] = {}
        models = (node.computation.model for node in graph.nodes.values())
        known = list(dict.fromkeys(model.name for model in models if model))
        if unknown := [name for name in options.models or () if name not in known]:
            raise InputError(f"--models takes names from {', '.join(known)}, but got {', '.join(unknown)}.")

    def copy_without_force(self) -> StalenessResolver:
        """Return a resolver that shares this one's manifests, and leaves fresh partitions alone."""
        resolver = StalenessResolver(self.graph, self.lake, replace(self.options, force=False))
        resolver._manifests = self._manifests
        return resolver

    def get_manifest(self, key: AssetPartitionKey) -> PartitionManifest | None:
        """Return the manifest of a stored partition; None if it is missing or damaged."""
        if key not in self._manifests:
            self._manifests[key] = self.lake.read_valid_manifest(key)
        return self._manifests[key]

    def invalidate_cache(self, name: str) -> None:
        """Discard the cached manifests of the asset `name`, which has been written."""
        node = self.graph.nodes[name]
        for key in node.keys:
            for partition in node.partitions:
                self._manifests.pop(AssetPartitionKey(key, partition), None)

    def get_model_status(self, name: str) -> ModelStatus | None:
        """Return why this run does not compute the asset `name`; None if it does."""
        return self.get_exclusion_status(name) or self._check_availability(name)

    def find_stale_partitions(self, name: str) -> dict[str, StalePartition]:
        partitions = self.graph.nodes[name].partitions if self.graph.is_active(name) else ()
        return {key: stale for key in partitions if (stale := self.check_partition(name, key))}

    def check_partition(self, name: str, partition: str) -> StalePartition | None:
        """Return why `partition` of the asset `name` must be recomputed; None if it need not be."""
        upstream = self.graph.get_upstream_partitions(name, partition)
        manifests = {input_name: list(map(self.get_manifest, keys)) for input_name, keys in upstream.items()}
        fingerprint = compute_input_fingerprint(manifests) | self._get_asset_fingerprint(name)
        stored = self._get_consistent_manifest(name, partition)
        is_current = stored is not None and stored.fingerprint == fingerprint and not stored.needs_retry
        stored_status = stored.model_status if stored else None
        # With a reason too, the asset's function found that the model does not apply to these inputs.
        has_current_results = is_current and (stored_status is None or bool(stored and stored.reason))
        status = self._find_inherited_status(name, chain(*upstream.values()))
        if status is None:
            if has_current_results and not self.options.force:
                return None
            model = self.graph.nodes[name].computation.model
            # An excluded model retains its results only while they describe the current study.
            if (
                stored
                and self.get_exclusion_status(name)
                and has_same_definition(stored.fingerprint, fingerprint, model)
            ):
                return None
            status = self.get_model_status(name)
            if status and has_current_results:
                return None  # Forced, but the model has become unavailable.
        if status and is_current and stored_status == status:
            return None
        return StalePartition(_describe_staleness(stored, fingerprint, status), fingerprint, status)

    def list_model_failures(self) -> list[str]:
        """Return one message per distinct failure of a model that this run included."""
        manifests = (
            (node.prefix, self.get_manifest(AssetPartitionKey(name, partition)))
            for name, node in self.graph.nodes.items()
            if node.computation.model and self.graph.is_active(name) and not self.get_exclusion_status(name)
            for partition in node.partitions
        )
        statuses = dict.fromkeys(
            (prefix, manifest.model_status) for prefix, manifest in manifests if manifest
        )
        return [
            f"{prefix} failed: {status.reason}"
            for prefix, status in statuses
            if status and status.status == "failed"
        ]

    def _get_consistent_manifest(self, name: str, partition: str) -> PartitionManifest | None:
        """Return the first table's manifest if all the asset's tables are valid and from one write."""
        keys = self.graph.nodes[name].keys
        manifests = [self.get_manifest(AssetPartitionKey(key, partition)) for key in keys]
        origins = [manifest and (manifest.fingerprint, manifest.model_status) for manifest in manifests]
        return manifests[0] if all(origin == origins[0] for origin in origins) else None

    def _find_inherited_status(self, name: str, upstream: Iterable[AssetPartitionKey]) -> ModelStatus | None:
        """Return the status of an upstream partition of the same model that has no results."""
        model = self.graph.nodes[name].computation.model
        for key in upstream:
            upstream_model = self.graph.nodes_by_key[key.asset].computation.model
            is_same_model = model and upstream_model and upstream_model.name == model.name
            if is_same_model and (manifest := self.get_manifest(key)) and manifest.model_status:
                return manifest.model_status
        return None

    def _compute_exclusion_status(self, name: str) -> ModelStatus | None:
        model, selected = self.graph.nodes[name].computation.model, self.options.models
        if model is None:
            # Features are not computed if only excluded models read them.
            children = self.graph.list_children(name)
            is_unused = selected is not None and children and all(map(self.get_exclusion_status, children))
            return NOT_SELECTED if is_unused else None
        if model.name in (selected or ()):
            return None
        if model.cpu_opt_in_reason and not self.external_state.has_gpu():
            return ModelStatus("skipped", model.cpu_opt_in_reason)
        return None if selected is None or model.is_control else NOT_SELECTED

    def _check_availability(self, name: str) -> ModelStatus | None:
        model = self.graph.nodes[name].computation.model
        result = self.external_state.read(model.require) if model and model.require else None
        return result if isinstance(result, ModelStatus) else None


def _describe_staleness(
    stored: PartitionManifest | None, fingerprint: Fingerprint, status: ModelStatus | None
) -> str:
    if status:
        return f"to record that it is {status.status}"
    if stored is None:
        return "not stored, or damaged"
    if stored.needs_retry or stored.model_status:
        return "tried again"
    changed = list_changed_components(stored.fingerprint, fingerprint)
    return f"changed: {', '.join(changed)}" if changed else "forced"
