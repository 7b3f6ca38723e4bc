"""The dependency graph of one study's assets, at the level of partitions."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import TopologicalSorter
from itertools import product

from asd_pd_assets.incremental.computation import Computation, match_keys
from asd_pd_assets.lake.manifest import AssetPartitionKey
from asd_pd_assets.study.benchmarks import BENCHMARKS, Benchmark
from asd_pd_assets.study.study import Study

ROOT_KEY = "study"


@dataclass(frozen=True)
class AssetNode:
    """One asset definition. Its name is its first key.

    Attributes:
        keys: One asset key per table of `computation`.
        computation: The function and its settings.
        dependencies: The keys of the upstream assets.
        dimensions: The partition keys of each dimension; empty for an unpartitioned asset.
    """

    keys: tuple[str, ...]
    computation: Computation
    dependencies: frozenset[str] = frozenset()
    dimensions: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.keys[0]

    @property
    def prefix(self) -> str:
        return self.name.rpartition("/")[0]

    @property
    def benchmark(self) -> Benchmark | None:
        """None for an asset of the whole study."""
        return BENCHMARKS.get(self.prefix.partition("/")[0])

    @cached_property
    def partitions(self) -> dict[str, dict[str, str]]:
        """Each partition key, in Dagster's format, with its value in each dimension."""
        names = sorted(self.dimensions)
        combinations = product(*(self.dimensions[name] for name in names))
        return {"|".join(values): dict(zip(names, values, strict=True)) for values in combinations}


class AssetGraph:
    """Raises ValueError for a duplicate key, an undefined dependency or an input that omits an asset."""

    def __init__(self, study: Study, nodes: Iterable[AssetNode]) -> None:
        self.study = study
        self.nodes: dict[str, AssetNode] = {}
        self.nodes_by_key: dict[str, AssetNode] = {}
        for node in nodes:
            if duplicates := [key for key in node.keys if key in self.nodes_by_key]:
                raise ValueError(f"Asset keys must be unique, but {duplicates[0]!r} is defined twice.")
            self.nodes[node.name] = node
            self.nodes_by_key |= dict.fromkeys(node.keys, node)
        self.parents = {name: self._list_parents(node) for name, node in self.nodes.items()}
        self._inputs = {name: self._bind_inputs(node) for name, node in self.nodes.items()}

    @cached_property
    def topological_order(self) -> list[str]:
        return list(TopologicalSorter(self.parents).static_order())

    def is_active(self, name: str) -> bool:
        """Return False for the assets of a benchmark that has no source."""
        benchmark = self.nodes[name].benchmark
        return benchmark is None or bool(benchmark.get_sources(self.study))

    def list_active_partitions(self) -> set[AssetPartitionKey]:
        return {
            AssetPartitionKey(key, partition)
            for key, node in self.nodes_by_key.items()
            if self.is_active(node.name)
            for partition in node.partitions
        }

    def get_upstream_partitions(self, name: str, partition: str) -> dict[str, list[AssetPartitionKey]]:
        """Return, by input, the upstream partitions that agree with `partition` on the shared dimensions.

        An input is named by its argument, or else by its asset key within the benchmark.
        """
        values = self.nodes[name].partitions[partition]
        return {
            input_name: [upstream for key in keys for upstream in self._iter_matching_partitions(key, values)]
            for input_name, keys in self._inputs[name].items()
        }

    def get_constants(self, name: str) -> dict[str, object]:
        """Return the column values that all rows of an asset share."""
        benchmark, model = self.nodes[name].benchmark, self.nodes[name].computation.model
        return {
            "benchmark": benchmark and benchmark.name,
            "protocol": None,
            "model": model and model.name,
            "simulated": self.study.simulated,
            **(benchmark.get_constants(self.study) if benchmark else {}),
        }

    def add_ancestors(self, names: Iterable[str]) -> set[str]:
        """Return `names` together with all the assets that they depend on."""
        selected = set(names)
        for name in reversed(self.topological_order):
            if name in selected:
                selected.update(self.parents[name])
        return selected

    def list_children(self, name: str) -> list[str]:
        return [child for child, parents in self.parents.items() if name in parents]

    def _iter_matching_partitions(self, key: str, values: dict[str, str]) -> Iterator[AssetPartitionKey]:
        node = self.nodes_by_key[key]
        if self.is_active(node.name):
            for partition, upstream_values in node.partitions.items():
                if all(values.get(name, value) == value for name, value in upstream_values.items()):
                    yield AssetPartitionKey(key, partition)

    def _list_parents(self, node: AssetNode) -> list[str]:
        if undefined := sorted(node.dependencies - self.nodes_by_key.keys()):
            raise ValueError(f"Asset {node.name!r} depends on {undefined[0]!r}, which is not defined.")
        return list(dict.fromkeys(self.nodes_by_key[key].name for key in sorted(node.dependencies)))

    def _bind_inputs(self, node: AssetNode) -> dict[str, tuple[str, ...]]:
        candidates = [key for key in self.nodes_by_key if key not in node.keys]
        inputs = {
            argument: match_keys(candidates, pattern)
            for argument, pattern in node.computation.input_patterns.items()
        }
        bound_keys = set().union(*inputs.values())
        unlisted_keys = sorted(bound_keys - node.dependencies)
        if omitted := [key for key in unlisted_keys if self.is_active(self.nodes_by_key[key].name)]:
            raise ValueError(f"Asset {omitted[0]!r} must be defined before {node.name!r}, which selects it.")
        # The dependency on the root exists for the UI alone, so it is no part of a fingerprint.
        unbound_keys = sorted(node.dependencies - bound_keys - {ROOT_KEY})
        benchmark_prefix = f"{node.benchmark.name}/" if node.benchmark else ""
        return inputs | {key.removeprefix(benchmark_prefix): (key,) for key in unbound_keys}
