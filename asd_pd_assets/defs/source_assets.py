"""The study's source files, as external assets upstream of the assets that read them."""

from collections.abc import Iterable

import dagster as dg

from asd_pd_assets.defs.keys import SOURCE_PREFIX
from asd_pd_assets.defs.markdown import escape_markdown
from asd_pd_assets.study.names import make_unique_name, to_slug
from asd_pd_assets.study.sections.base import Source
from asd_pd_assets.study.study import SPLITS_NAME, Study


def select_source_keys(study: Study, sources: Iterable[Source]) -> list[str]:
    keys = assign_source_keys(study)
    return [keys[source.name] for source in sources]


def select_split_keys(study: Study) -> list[str]:
    """Return the key of the directory `speech.splits`, if it is set."""
    return [assign_source_keys(study)[SPLITS_NAME]] if study.speech.splits else []


def build_source_specs(study: Study) -> list[dg.AssetSpec]:
    keys = assign_source_keys(study)
    return [
        dg.AssetSpec(
            keys[name].split("/"),
            description=f"{escape_markdown(name)}\n\nRead from {escape_markdown(str(path))}",
            group_name=SOURCE_PREFIX,
            metadata={"path": dg.MetadataValue.path(path)},
        )
        for name, path in study.source_paths.items()
    ]


def assign_source_keys(study: Study) -> dict[str, str]:
    """Return the asset key of each source by its name, which may have characters that a key cannot."""
    keys: dict[str, str] = {}
    for name in study.source_paths:
        keys[name] = make_unique_name(f"{SOURCE_PREFIX}/{to_slug(name, 'source')}", keys.values())
    return keys
