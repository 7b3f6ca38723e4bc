"""Directory listing that tolerates the differences between copies of a corpus."""

from collections.abc import Iterator
from pathlib import Path

_TABLE_SUFFIXES = (".xlsx", ".csv", ".tsv", ".parquet", ".arff", ".txt")


def normalize_file_name(name: str) -> str:
    """Return `name` in lower case with spaces for underscores, since copies of a corpus differ in both."""
    return name.lower().replace("_", " ").strip()


def list_entries(directory: Path) -> list[Path]:
    """Return the sorted entries of `directory`, without the hidden and lock files of macOS and Excel."""
    return sorted(path for path in directory.iterdir() if not path.name.startswith((".", "~$", "__MACOSX")))


def list_subdirectories(directory: Path) -> dict[str, Path]:
    """Return the subdirectories of `directory` by normalized name."""
    return {normalize_file_name(path.name): path for path in list_entries(directory) if path.is_dir()}


def iter_wav_files(directory: Path) -> Iterator[Path]:
    for path in list_entries(directory):
        if path.is_dir():
            yield from iter_wav_files(path)
        elif path.suffix.lower() == ".wav":
            yield path


def find_table(directory: Path, keyword: str) -> Path | None:
    """Return the table in `directory` whose name contains `keyword`, preferring a workbook to its exports."""
    candidates = [
        path
        for path in list_entries(directory)
        if keyword in normalize_file_name(path.stem) and path.is_file()
    ]
    return next(
        (path for suffix in _TABLE_SUFFIXES for path in candidates if path.suffix.lower() == suffix), None
    )
