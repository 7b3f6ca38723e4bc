"""The IO manager through which every asset stores its frames and loads those upstream."""

from collections.abc import Callable, Mapping
from functools import partial

import dagster as dg
import polars as pl

from asd_pd_assets.lake.manifest import AssetPartitionKey
from asd_pd_assets.lake.store import Lake, SerializedPartition

# By partition key: what an asset outputs, and what its downstream assets receive.
PartitionOutputs = Mapping[str, SerializedPartition]
PartitionLoaders = Mapping[str, Callable[[], pl.DataFrame]]


class ParquetIOManager(dg.IOManager):
    """One Parquet file per partition. A run may cover a range of partitions and write only the stale ones."""

    def __init__(self, lake: Lake) -> None:
        self._lake = lake

    def handle_output(self, context: dg.OutputContext, obj: PartitionOutputs) -> None:
        key = context.asset_key.to_user_string()
        for partition, serialized in obj.items():
            self._lake.write_serialized_partition(AssetPartitionKey(key, partition), serialized)

    def load_input(self, context: dg.InputContext) -> PartitionLoaders:
        key = context.asset_key.to_user_string()
        partitions = map(str, context.asset_partition_keys if context.has_asset_partitions else [""])
        return {
            partition: partial(self._lake.read_partition, AssetPartitionKey(key, partition))
            for partition in partitions
        }
