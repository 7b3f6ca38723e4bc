"""Display names of features and sites, the expansions of abbreviations, and the slugs of exhibits."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from asd_pd_assets.study.sections.screening import RESERVED_COLUMNS

# The display name of the only cohort of a study that does not divide its records.
SINGLE_COHORT_TITLE = "the study cohort"
_SUFFIXED_FEATURE = re.compile(rf"\b((?i:{'|'.join(sorted(RESERVED_COLUMNS))}|site))_feature\b")
_ABBREVIATIONS = {
    "AUC": "area under the receiver operating characteristic curve",
    "ECE": "expected calibration error",
    "F1": "harmonic mean of sensitivity and positive predictive value",
    "HAP": "Heuristic Aggregate Penalty, a cost of errors and of their variance between folds",
    "ICI": "integrated calibration index",
    "NPV": "negative predictive value",
    "O/E": "observed over expected cases",
    "PPV": "positive predictive value",
    "R": "robustness, 1 minus the mean loss of accuracy on perturbed inputs",
    "SD": "standard deviation",
}
_MAX_SLUG_BYTES = 100


def format_feature_names(text: str) -> str:
    """Remove from `text` the suffix that distinguishes a feature such as `age` from a reserved column."""
    return _SUFFIXED_FEATURE.sub(r"\1", text)


def capitalize_title(title: str) -> str:
    """Capitalize `title` if it starts with SINGLE_COHORT_TITLE. User-supplied names keep their case."""
    return title[0].upper() + title[1:] if title.startswith(SINGLE_COHORT_TITLE) else title


def format_site_name(name: str) -> str:
    return f"site {name}" if name.isdigit() else name


def describe_abbreviations(texts: Iterable[str]) -> str:
    """Return the expansion of each abbreviation in `texts`, as in "ECE: expected calibration error."."""
    words = set(re.findall(r"[\w/-]+", " ".join(texts)))
    return " ".join(f"{name}: {expansion}." for name, expansion in _ABBREVIATIONS.items() if name in words)


def create_slugs(names: Iterable[str]) -> list[str]:
    """Return a distinct file stem or HTML anchor for each of `names`, which contain user-supplied text."""
    slugs, counts = [], Counter[str]()
    for name in names:
        characters = unicodedata.normalize("NFKC", name).casefold()
        text = "".join(char if unicodedata.category(char)[0] in "LMN" else " " for char in characters)
        slug = "-".join(text.split()).encode()[:_MAX_SLUG_BYTES].decode(errors="ignore")
        counts[slug] += 1
        slugs.append(slug if counts[slug] == 1 else f"{slug}--{counts[slug]}")
    return slugs
