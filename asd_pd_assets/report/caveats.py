"""The short form of each finding that undermines a model, and the exhibit that holds its evidence."""

from typing import NamedTuple

from asd_pd_assets.report.finding import Finding, Severity
from asd_pd_assets.report.formatting import format_identifier
from asd_pd_assets.report.results import Leaderboard

_AUDITS = "audits that raised a flag {benchmark}"
# For each topic: its phrase, and the name of its exhibit. `{name}` stands for `Leaderboard.name`.
_TOPICS = {
    "model": ("only controls have results", "leaderboard {name}"),
    "circular_label": ("the label is a rule on the inputs", _AUDITS),
    "mixed_cutoffs": ("the labels mix cut-offs", _AUDITS),
    "copied_block": ("a source has copied rows", _AUDITS),
    "constant_block": ("a source has constant rows", _AUDITS),
    "leaked_label": ("a feature leaks the label", _AUDITS),
    "suspected_leak": ("a feature may leak the label", _AUDITS),
    "input_ceiling": ("equal inputs differ in label", _AUDITS),
    "seen_patterns": ("test inputs were seen in training", _AUDITS),
    "confounding": ("the label is confounded", _AUDITS),
    "confounding_identifier": ("identifiers predict the label", _AUDITS),
    "confounding_age": ("age predicts the label", _AUDITS),
    "confounding_sex": ("sex predicts the label", _AUDITS),
    "confounding_source": ("the corpus predicts the label", _AUDITS),
    "confounding_recording": ("recording conditions predict the label", _AUDITS),
    "rejected_rows": ("many rows were rejected", "flow screening records"),
    "degenerate_predictions": ("predictions are reversed or constant", "leaderboard {name}"),
    "age": ("not shown to beat age alone", "speech summary {name}"),
    "silence": ("silence predicts the label", "permutation tests {name}"),
    "added_value": ("not shown to add to age and sex", "added value {name}"),
    "permutation": ("not shown to beat permuted labels", "permutation tests {name}"),
    "external": ("chance not ruled out on another corpus", "external validation {name}"),
    "external_validation": ("", "external validation {name}"),
    "external_loss": ("worse at another site", "external validation {name}"),
    "external_calibration": ("miscalibrated at another site", "external validation {name}"),
    "external_fairness": ("groups are not equivalent at another site", "external fairness {name}"),
    "external_overlap": ("external records overlap the training data", ""),
    "all_positive": ("F1 no better than calling everyone positive", "leaderboard {name}"),
    "calibration": ("miscalibrated risks", "calibration metrics {name}"),
    "sample_size": ("too few people", "sample size {cohort}"),
    "transfer": ("worse on other people", "transfer {benchmark}"),
    "fairness": ("fairness not shown", "fairness verdict {name}"),
    "not_trained": ("another model failed to train", "models not trained"),
    "missing_explanation": ("an explanation failed", ""),
}


class Caveat(NamedTuple):
    """Something that undermines a primary model.

    Attributes:
        severity: That of its finding.
        phrase: A few words.
        evidence: The name of the block that supports it.
        detail: Its finding's sentence, or other text for a tooltip.
    """

    severity: Severity
    phrase: str
    evidence: str
    detail: str | None = None


def get_evidence_name(finding: Finding, leaderboard: Leaderboard) -> str:
    """Return the name of the block that supports `finding` for `leaderboard`; empty if there is none."""
    template = _TOPICS.get(finding.topic, ("", ""))[1]
    is_ranking = template.startswith(("leaderboard", "calibration metrics"))
    return template.format(
        name=(leaderboard.ranking if is_ranking else leaderboard).name,
        benchmark=leaderboard["benchmark"],
        cohort=leaderboard["cohort"],
    )


def create_caveat(finding: Finding, leaderboard: Leaderboard) -> Caveat:
    phrase = _TOPICS.get(finding.topic, (format_identifier(finding.topic),))[0]
    if (finding.topic, finding.severity) == ("fairness", "critical"):
        phrase = "groups are not equivalent"
    return Caveat(finding.severity, phrase, get_evidence_name(finding, leaderboard), finding.sentence)
