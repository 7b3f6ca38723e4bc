"""The lake's inbox: a predictions file copied there is added to the study, and leaves it when deleted."""

import re
import time
from pathlib import Path

from asd_pd_assets.errors import InputError
from asd_pd_assets.files import replace_file
from asd_pd_assets.lake.layout import LakeLayout
from asd_pd_assets.sources.imported import check_import, infer_import_source, read_import
from asd_pd_assets.study.file import add_sources, read_study, unregister_source

REJECTION_SUFFIX = ".refused.txt"
MIN_FILE_AGE_SECONDS = 2  # A file that is still being copied must not be read.

# The readers' messages recommend options of `asd-pd add predictions`, in a clause or in their last sentence.
_OPTION_CLAUSE_PATTERN = r", (?:or|unless) [a-z ]*--positive[a-z ]*"
_OPTION_SENTENCE_PATTERN = r"(?<=\.) [A-Z][^.]* --[a-z].*"
# The change to the file that replaces each option.
_OPTION_ADVICE = {
    "label|prediction|score": "Give the file one `label` column, and one `prediction` or `score` column.",
    "threshold": "Add a `prediction` column, or a `threshold` column with one value.",
    "positive": "Write 1 for the positive class and 0 for the other.",
    "confirm": "Correct the predictions.",
    "subject": "Give the file a `subject` column with one value per person, and no other identifier column.",
    "sheet": "Keep only one sheet.",
}


def register_inbox_files(lake: LakeLayout) -> tuple[list[str], list[str]]:
    """Add the inbox's new files. Returns a summary of each added file, and each rejected file's error."""
    source_paths = {source.path for sources in read_study(lake.root).sources.values() for source in sources}
    summaries, errors = [], []
    for path in sorted(lake.inbox.glob("*")):
        is_ignored = path.name.startswith((".", "~$")) or path.name.endswith(REJECTION_SUFFIX)
        if is_ignored or not path.is_file() or time.time() - path.stat().st_mtime < MIN_FILE_AGE_SECONDS:
            continue
        rejection_path = path.with_name(path.name + REJECTION_SUFFIX)
        if path in source_paths:
            rejection_path.unlink(missing_ok=True)  # The user has since added the file with options.
            continue
        if rejection_path.exists() and rejection_path.stat().st_mtime >= path.stat().st_ctime:
            errors.append(rejection_path.read_text(encoding="utf-8"))
            continue
        try:
            summaries.append(_register_file(lake, path))
            rejection_path.unlink(missing_ok=True)
        except InputError as error:
            errors.append(to_inbox_message(str(error)))
            replace_file(rejection_path, errors[-1].encode())
    return summaries, errors


def unregister_deleted_files(lake: LakeLayout) -> list[str]:
    """Remove the imports whose file was deleted from the inbox, and return their names.

    A broken link, or a lake that was copied without its inbox, is not a deletion.
    """
    if not lake.inbox.is_dir():
        return []
    for rejection_path in lake.inbox.glob(f"*{REJECTION_SUFFIX}"):
        if not Path(str(rejection_path).removesuffix(REJECTION_SUFFIX)).exists():
            rejection_path.unlink(missing_ok=True)
    names = [
        source.name
        for source in read_study(lake.root).imports
        if source.path.parent == lake.inbox and not source.path.exists(follow_symlinks=False)
    ]
    for name in names:
        unregister_source(lake.root, name)
    return names


def to_inbox_message(message: str) -> str:
    """Return a reader's error `message` with advice on changing the file in place of command-line options."""
    advice = [text for option, text in _OPTION_ADVICE.items() if re.search(rf" --(?:{option})\b", message)]
    cause = re.sub(_OPTION_SENTENCE_PATTERN, "", re.sub(_OPTION_CLAUSE_PATTERN, "", message))
    sentences = [cause, *advice, "The inbox reads the file again when it changes."]
    if advice:
        sentences.append("To use it unchanged, see `asd-pd add predictions`.")
    return " ".join(sentences)


def _register_file(lake: LakeLayout, path: Path) -> str:
    source, study = infer_import_source(path), read_study(lake.root)
    if not study.simulated and source.name in {other.name for other in study.imports}:
        raise InputError(f"{path}: the study already has an import named {source.name!r}. Rename the file.")
    predictions, _ = read_import(source)  # A file with an invalid row must not be added.
    check_import(source, predictions, confirm=False)
    add_sources(lake.root, "imports", [source])
    return (
        f"{source.name}: {predictions.height:,} predictions of {predictions['subject'].n_unique():,} people."
    )
