"""Writing the simulated study's sources into a lake."""

import tempfile
from pathlib import Path

from asd_pd_assets.files import create_directory
from asd_pd_assets.lake.simulated import get_simulated_directory
from asd_pd_assets.lake.store import Lake
from asd_pd_assets.sources.simulated.imports import write_predictions
from asd_pd_assets.sources.simulated.screening import write_records
from asd_pd_assets.sources.simulated.speech import write_corpora


def write_sources(lake: Lake) -> None:
    """Generate the sources unless all of them exist."""
    directory = get_simulated_directory(lake)
    manifest = directory.read_manifest()
    if not manifest or not all((directory.root / path).exists() for path in manifest):
        create_directory(directory.root, private=True)
        directory.write_files(_generate_sources())


def _generate_sources() -> dict[Path, bytes]:
    """Return the content of each source file, by its path relative to `Lake.simulated`."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        write_records(directory)
        write_corpora(directory)
        write_predictions(directory)
        paths = filter(Path.is_file, directory.rglob("*"))
        return {path.relative_to(directory): path.read_bytes() for path in paths}
