"""Confounding audits: whether a covariate other than the voice separates patients from controls."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from asd_pd_assets.evaluation.confounding import Confounding, measure_confounding
from asd_pd_assets.speech.data.conditions import CONDITIONS

AUDITS = {
    "confounding_age": "Age does not tell patients from controls.",
    "confounding_sex": "Sex does not tell patients from controls.",
    "confounding_source": "The corpus does not tell patients from controls.",
    "confounding_recording": "Recording conditions do not tell patients from controls.",
}


def audit_recordings(speakers: pl.DataFrame, recordings: pl.DataFrame, scope: str) -> pl.DataFrame:
    """Return the `data_audits` rows for the speakers of `recordings`. `scope` is each detail's prefix."""
    recorded_speakers = speakers.join(recordings, "subject", how="semi").sort("subject")
    rows = [
        {
            "audit": name,
            "flagged": confounding.flagged,
            "value": confounding.auc,
            "detail": f"{scope}, {sentence}.",
        }
        for name, confounding, sentence in _iter_findings(recorded_speakers, recordings)
    ]
    return pl.DataFrame(
        rows, {"audit": pl.String, "flagged": pl.Boolean, "value": pl.Float64, "detail": pl.String}
    ).with_columns(public_detail="detail")  # No detail contains a count to suppress.


def _iter_findings(
    speakers: pl.DataFrame, recordings: pl.DataFrame
) -> Iterator[tuple[str, Confounding, str]]:
    """Yield (audit, measurement, sentence) for each covariate that is known and not constant."""
    if age := measure_confounding(speakers["label"], speakers["age"]):
        age_difference = age.difference or 0
        direction = "older" if age_difference > 0 else "younger"
        age_text = f"patients are {abs(age_difference):.0f} years {direction} than controls on average"
        yield (
            "confounding_age",
            age,
            f"{age_text}, so {_describe_confounding('age', age)}"
            if age.flagged
            else _describe_confounding("age", age),
        )
    if sex := measure_confounding(speakers["label"], speakers["sex"]):
        yield "confounding_sex", sex, _describe_confounding("sex", sex)
    if corpus := measure_confounding(speakers["label"], speakers["corpus"]):
        yield "confounding_source", corpus, _describe_confounding("the corpus", corpus)
    if conditions := _measure_condition_confounding(recordings):
        name, strongest = min(conditions, key=lambda pair: pair[1].p_value)
        # Bonferroni correction for selecting the strongest of several conditions.
        strongest = replace(strongest, p_value=min(1.0, strongest.p_value * len(conditions)))
        yield (
            "confounding_recording",
            strongest,
            _describe_confounding(f"the recordings' {name.replace('dc_', 'DC ')}", strongest),
        )


def _measure_condition_confounding(recordings: pl.DataFrame) -> list[tuple[str, Confounding]]:
    """Measure each condition on per-speaker means, separately by task because tasks differ in duration."""
    means = (
        recordings.group_by("task", "subject", "label").agg(pl.col(CONDITIONS).mean()).sort("task", "subject")
    )
    return [
        (name, confounding)
        for task_means in means.partition_by("task")
        for name in CONDITIONS
        if (confounding := measure_confounding(task_means["label"], task_means[name]))
    ]


def _describe_confounding(covariate: str, confounding: Confounding) -> str:
    if confounding.flagged:
        return f"{covariate} alone tells patients from controls with AUC {confounding.auc:.2f}"
    return f"{covariate} alone is not shown to tell patients from controls (AUC {confounding.auc:.2f})"
