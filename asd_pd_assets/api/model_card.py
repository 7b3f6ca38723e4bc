"""The model card of an exported model, as plain text. It obeys the report's small-count rules."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from asd_pd_assets.disclosure import MIN_CELL_COUNT
from asd_pd_assets.report.blocks import DefinitionList
from asd_pd_assets.report.equation import PENALTY_NOTE, list_odds_ratios
from asd_pd_assets.report.names import capitalize_title, format_feature_names
from asd_pd_assets.report.results import Results, filter_matching_rows
from asd_pd_assets.report.sections.cards import build_model_cards
from asd_pd_assets.screening.data.domain import FeatureDomain
from asd_pd_assets.screening.final.archive import MANIFEST_NAME, CohortEntry, Manifest

SIMULATED_NOTICE = "This model was trained on simulated data. Its scores say nothing about real people."


def format_card(manifest: Manifest, results: Results) -> str:
    """Return the card of the models in `manifest`, whose evidence is in `results`."""
    parts = [
        f"Screening model exported by asd-pd {manifest.provenance['product']['asd-pd']}",
        SIMULATED_NOTICE if manifest.simulated else "For research, not for diagnosis.",
        f"Load it with asd_pd_assets.load_model(path). {MANIFEST_NAME} has the column mappings and codings, "
        "the hashes of the sources and code, and the library versions.",
    ]
    for cohort, entry in manifest.models.items():
        title = f"{_format_cohort_heading(cohort, results)}: {entry.model} ({entry.variant})"
        parts.append(f"{title}\n{'=' * len(title)}")
        parts += [
            f"{heading}\n{format_entries(entries)}"
            for heading, entries in _iter_sections(manifest, cohort, results)
            if entries
        ]
    return "\n\n".join(parts) + "\n"


def _format_cohort_heading(cohort: str, results: Results) -> str:
    title = results.format_cohort(cohort)
    return f"Cohort {cohort}" if title == cohort else capitalize_title(title)


def format_entries(entries: Mapping[str, str | None]) -> str:
    return "\n".join(f"  {title}: {text}" for title, text in entries.items() if text)


def select_model_rows(table: pl.DataFrame, cohort: str, model: str, variant: str) -> pl.DataFrame:
    keys = {"benchmark": "screening", "cohort": cohort, "model": model, "variant": variant}
    return filter_matching_rows(table, keys, list(keys))


def describe_training_rows(entry: CohortEntry) -> str | None:
    """Return a sentence on the records that the model holds or may hold; None if it holds none."""
    if entry.holds_training_rows:
        return (
            f"{entry.model} holds training rows, which anyone with the file can read. Share it only with "
            "those who may see the data."
        )
    if entry.is_plugin:
        return (
            f"{entry.model} is your own estimator, and the file has all that it stored when it was fitted. "
            "That may include training rows and the names of rare categories."
        )
    return None


def _iter_sections(
    manifest: Manifest, cohort: str, results: Results
) -> Iterator[tuple[str, Mapping[str, str | None]]]:
    entry, rule = manifest.models[cohort], manifest.study.cohorts[cohort]
    keys = (cohort, entry.model, entry.variant)
    population = {
        "Ages": rule.ages and f"{rule.ages[0]} to {rule.ages[1]} completed years.",
        str(manifest.study.cohort_column): rule.value,
    }
    yield "Model", {**population, **_describe_evidence(results, keys)}
    yield (
        "Inputs",
        {
            format_feature_names(name): _describe_feature(manifest.study.features.get(name), domain)
            for name, domain in entry.domains.items()
        },
    )
    yield "Equation", entry.equation
    if entry.equation:
        rows = list_odds_ratios(select_model_rows(results["coefficients"], *keys))
        odds_ratios = {f"{row['Feature']}, {row['Term']}": row["Odds ratio"] for row in rows}
        yield "Odds ratios", odds_ratios | {"Note": PENALTY_NOTE}
    yield "What the file holds", _describe_contents(entry)


def _describe_evidence(results: Results, keys: tuple[str, str, str]) -> dict[str, Any]:
    """Return the report's card, for a leaderboard on which the exported model is the only one."""
    recommendation = select_model_rows(results["recommendation"], *keys)
    leaderboard = select_model_rows(results["leaderboard"], *keys).with_columns(control=False)
    tables = {**results.tables, "recommendation": recommendation, "leaderboard": leaderboard}
    card = next(
        (block for block in build_model_cards(Results(tables)) if isinstance(block, DefinitionList)), None
    )
    if card is None:
        return {"Performance": f"Withheld: a class has fewer than {MIN_CELL_COUNT} test people."}
    entries = dict(card.entries)
    if recommendation.is_empty():
        entries["Why this model"] = "It was named at export. It is not the cohort's recommended model."
    parameters = json.loads(select_model_rows(results["models"], *keys)["parameters"].item())
    parameters.pop("checkpoint", None)  # It may be a local path.
    entries["Parameters"] = ", ".join(f"{name} = {value}" for name, value in parameters.items())
    return entries


def _describe_feature(kind: str | None, domain: FeatureDomain) -> str:
    if domain == FeatureDomain():
        return "unused, since no training record has a value."
    if domain.bounds is None:
        return f"one of {domain.format_categories(len(domain.categories))}."
    if kind == "binary":
        return "1 or 0 (yes or no)."
    return f"a number, between {domain.bounds[0]:g} and {domain.bounds[1]:g} in the cohort."


def _describe_contents(entry: CohortEntry) -> dict[str, str | None]:
    has_rare_categories = any(domain.rare_category_codes for domain in entry.domains.values())
    return {
        "Training rows": describe_training_rows(entry)
        or "None. Fitted parameters still derive from them: a tree's leaf, for one, can describe one person.",
        "Summaries": "Each feature's mean, median, standard deviation and range. An extreme value of fewer "
        f"than {MIN_CELL_COUNT} people is rounded outwards.",
        "Rare categories": f"Those of fewer than {MIN_CELL_COUNT} people are stored as hashes, with their "
        "weights. Someone who guesses a name can confirm it."
        if has_rare_categories
        else None,
    }
