"""Recording each version of a source file. The UI marks an asset without a materialization as missing."""

import dagster as dg

from asd_pd_assets.compute.hashing import hash_path
from asd_pd_assets.defs.keys import to_asset_key
from asd_pd_assets.defs.metadata import DATA_VERSION_METADATA_KEY
from asd_pd_assets.defs.source_assets import assign_source_keys
from asd_pd_assets.study.study import Study


def report_source_versions(instance: dg.DagsterInstance, study: Study) -> None:
    """Report a materialization of each existing source whose content hash differs from its latest one."""
    for name, key in assign_source_keys(study).items():
        if (path := study.source_paths[name]).exists():
            version = dg.MetadataValue.text(hash_path(path))
            event = instance.get_latest_materialization_event(to_asset_key(key))
            latest = event and event.asset_materialization
            if not latest or latest.metadata.get(DATA_VERSION_METADATA_KEY) != version:
                # `LakeInstance` copies the version to `tags`, whose default is None.
                metadata = {DATA_VERSION_METADATA_KEY: version}
                instance.report_runless_asset_event(
                    dg.AssetMaterialization(to_asset_key(key), metadata=metadata, tags={})
                )
