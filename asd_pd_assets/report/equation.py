"""The publishable equation and odds ratios of one logistic model, from its rows of `coefficients`."""

import math
from collections.abc import Iterable

import polars as pl

from asd_pd_assets.disclosure import MIN_CELL_COUNT, is_small_count
from asd_pd_assets.report.formatting import Row
from asd_pd_assets.report.names import format_feature_names

PENALTY_NOTE = (
    "Odds ratios are per unit unless stated, or against the reference category or the substituted value, "
    "with the other features held fixed. They describe the model, not causes. A penalty shrinks them "
    "towards 1, so the usual intervals and p-values would be wrong, and none are given."
)
_MIN_SIGNIFICANT_DIGITS = 6
_NOTATION = (
    "[condition] is 1 if the condition holds, and otherwise 0. Features are as the study read them: "
    "yes is 1 and no is 0, an answer is its item score, and a date is days since 1970."
)


def _list_terms(coefficients: pl.DataFrame) -> list[Row]:
    rows = coefficients.to_dicts()
    return [row | {"feature": row["feature"] and format_feature_names(row["feature"])} for row in rows]


def select_public_terms(coefficients: pl.DataFrame) -> list[Row]:
    """Return the terms that rest on no small group of subjects.

    Without the names of a feature's rare categories, a reader cannot apply its `other` term either.
    """
    rows = _list_terms(coefficients)
    small_terms = [row for row in rows if is_small_count(row["people"]) and row["term"] != "intercept"]
    incomplete_features = {row["feature"] for row in small_terms if row["category"] is not None}
    return [
        row
        for row in rows
        if row not in small_terms and not (row["term"] == "other" and row["feature"] in incomplete_features)
    ]


def list_odds_ratios(coefficients: pl.DataFrame) -> list[dict[str, str | None]]:
    """Return a table's rows. The numbers are text, since a fixed number of decimals suits no unit."""
    return [
        {
            "Feature": row["feature"] or "Intercept",
            "Term": _describe_term(row),
            "Coefficient": f"{row['coefficient']:z.4g}",
            "Odds ratio": _format_odds_ratio(row),
        }
        for row in select_public_terms(coefficients)
        if row["people"]
    ]


def describe_equation(coefficients: pl.DataFrame) -> dict[str, str]:
    """Return the steps that give a record's score and class, by title."""
    terms = select_public_terms(coefficients)
    intercept = terms[0]
    # A large intercept cancels large terms, whose rounding errors remain.
    digits = _MIN_SIGNIFICANT_DIGITS + int(math.log10(max(abs(intercept["coefficient"]), 1)))

    def format_number(number: float) -> str:
        return f"{number:z.{digits}g}"

    def format_product(row: Row) -> str:
        factor = row["feature"] if row["term"] == "value" else f"[{row['feature']} = {row['category']}]"
        return f"{'-' if row['coefficient'] < 0 else '+'} {format_number(abs(row['coefficient']))} * {factor}"

    def format_substitution(row: Row) -> str:
        steps = [] if row["fill"] is None else [f"use {format_number(row['fill'])}"]
        if row["coefficient"] or not steps:
            steps.append(f"add {format_number(row['coefficient'])}")
        return f"{row['feature']}: {' and '.join(steps)}"

    def select_terms(*names: str) -> Iterable[Row]:
        return (row for row in terms if row["term"] in names)

    products = map(format_product, select_terms("value", "category"))
    entries = {
        "Linear predictor": " ".join([f"L = {format_number(intercept['coefficient'])}", *products]),
        "Reference categories": "; ".join(
            f"{row['feature']} = {row['category']}" for row in select_terms("reference")
        ),
        "Any other category": "; ".join(map(format_substitution, select_terms("other"))),
        "Missing values": "; ".join(map(format_substitution, select_terms("missing"))),
        "Recalibration": ""
        if intercept["min_logit"] is None
        else f"The coefficients include Platt scaling, which limits L to the range from "
        f"{format_number(intercept['min_logit'])} to {format_number(intercept['max_logit'])}.",
        "Score": "1 / (1 + exp(-L))",
        "Decision": f"Positive if the score is at least {format_number(intercept['threshold'])}.",
        "Not covered": _describe_withheld_terms(row for row in _list_terms(coefficients) if row not in terms),
        "Notation": _NOTATION,
    }
    return {title: text for title, text in entries.items() if text}


def _format_odds_ratio(row: Row) -> str | None:
    """Return the odds ratio per unit, or per a power of 10 if the feature's scale is far from 1."""
    if row["odds_ratio"] is None:
        return None
    if row["scale"] is None or 0.1 <= row["scale"] < 10:
        return f"{row['odds_ratio']:.4g}"
    increment = 10.0 ** math.floor(math.log10(row["scale"]))
    return f"{math.exp(row['coefficient'] * increment):.4g} per {increment:,g}"


def _describe_term(row: Row) -> str | None:
    return {
        "value": "value",
        "reference": f"{row['category']} (reference)",
        "other": "(any other)",
        "missing": "(missing)",
    }.get(row["term"], row["category"])


def _describe_withheld_terms(terms: Iterable[Row]) -> str:
    conditions = {"value": "a value of", "missing": "a missing"}
    cases = dict.fromkeys(
        f"{conditions.get(row['term'], 'an unlisted category of')} {row['feature']}" for row in terms
    )
    if not cases:
        return ""
    return (
        f"Records with {', or '.join(cases)}. Terms that rest on fewer than {MIN_CELL_COUNT} people are "
        "withheld here. The model itself has them, and so does the lake's coefficients table."
    )
