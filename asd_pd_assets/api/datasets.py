"""Downloading an open data set and adding it to the study."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from asd_pd_assets.api.registration import AddResult
from asd_pd_assets.api.screening import add_screening
from asd_pd_assets.api.speech import add_speech
from asd_pd_assets.errors import InputError
from asd_pd_assets.files import create_directory
from asd_pd_assets.lake.store import LakeLike, to_lake
from asd_pd_assets.python_hints import add_python_hints
from asd_pd_assets.sources.downloads import OPEN_DATASETS, download_dataset


@add_python_hints()
def fetch_dataset(
    lake: LakeLike, name: str, *, on_download: Callable[[Path], None] = lambda directory: None
) -> AddResult:
    """Download an open data set, verify it and add it to the study, as `asd-pd fetch` does.

    Args:
        lake: The lake or its directory, which is created if necessary.
        name: `uci-autism` or `uams-voice`.
        on_download: Called with the destination directory before the download starts.

    Returns:
        The new sources, and a summary that starts with the publisher's credit.

    Raises:
        InputError: If `name` is unknown, the publisher is unreachable, or a file has the wrong hash.
    """
    if name not in OPEN_DATASETS:
        raise InputError(f"The data sets are {' and '.join(OPEN_DATASETS)}, but got {name!r}.")
    lake, dataset = to_lake(lake), OPEN_DATASETS[name]
    lake.require_usable_root()
    directory = lake.root / "downloads" / name
    create_directory(directory.parent, private=True)
    on_download(directory)
    files = download_dataset(dataset, directory)
    result = add_screening(lake, files) if name == "uci-autism" else add_speech(lake, directory)
    return replace(result, summary=f"Verified. Credit: {dataset.credit}\n{result.summary}")
