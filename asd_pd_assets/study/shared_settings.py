"""Study-wide settings that `add` makes for a source, such as its features. Removing it reverts them.

Each source records them in `shared_settings`. Values have the form that they have in study.toml.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

FEATURES = "screening.features"
GROUPS = "screening.groups"
COHORTS = "screening.cohorts"
COHORT_COLUMN = "screening.cohort_column"
SUBJECT_COLUMN = "screening.subject_column"
REFERENCES = "fairness.references"
SPLITS = "speech.splits"
SINGLE_COHORT: dict[str, Any] = {"all": {}}

Settings = Mapping[str, Any]


def compute_reverted_settings(
    get_setting: Callable[[str], Any], removed: Sequence[Settings], remaining: Sequence[Settings]
) -> dict[str, Any]:
    """Return the changes that undo the settings of the `removed` sources; None unsets a key.

    Args:
        get_setting: Returns the current value of a dotted key, or None where it is unset.
        removed: The `shared_settings` of the sources that are removed or replaced.
        remaining: Those of the other sources, in the study's order.
    """
    changes: dict[str, Any] = {}
    keys = dict.fromkeys(key for settings in removed for key in settings)
    for key in [key for key in keys if key not in (COHORTS, COHORT_COLUMN)]:
        current = get_setting(key)
        removed_values, remaining_values = _collect_values(removed, key), _collect_values(remaining, key)
        if key == GROUPS:
            obsolete = set().union(*removed_values) - set().union(*remaining_values)
            changes[key] = [group for group in current or () if group not in obsolete] or None
        elif key == REFERENCES:
            obsolete = {item for references in removed_values for item in references.items()}
            references = dict(item for item in (current or {}).items() if item not in obsolete)
            for previous in reversed(remaining_values):
                references = previous | references
            changes[key] = references or None
        # A value that was edited by hand is the user's, except features: those describe the table.
        elif (key == FEATURES or current in removed_values) and not (
            remaining_values and remaining_values[-1] in removed_values
        ):
            changes[key] = remaining_values[-1] if remaining_values else None
    return changes | _revert_cohorts(get_setting, removed, remaining) if removed else changes


def has_explicit_cohorts(settings: Settings) -> bool:
    """Return whether a source was added with `--cohort`."""
    return COHORT_COLUMN in settings or settings.get(COHORTS, SINGLE_COHORT) != SINGLE_COHORT


def _revert_cohorts(
    get_setting: Callable[[str], Any], removed: Sequence[Settings], remaining: Sequence[Settings]
) -> dict[str, Any]:
    """Return the cohort settings of a new lake with `remaining`: the last `--cohort`, else the first's."""
    column = get_setting(COHORT_COLUMN)
    key, current = (COHORT_COLUMN, column) if column else (COHORTS, get_setting(COHORTS))
    if current is not None and current not in _collect_values([*removed, *remaining], key):
        return {}  # The user set it.
    source_settings = [{}, *remaining[:1], *filter(has_explicit_cohorts, remaining)][-1]
    if source_settings.get(key) == current and (column or COHORT_COLUMN not in source_settings):
        return {}  # A list of cohorts beside an unchanged column is the user's.
    return {name: source_settings.get(name) for name in (COHORT_COLUMN, COHORTS)}


def _collect_values(sources: Sequence[Settings], key: str) -> list[Any]:
    return [settings[key] for settings in sources if key in settings]
