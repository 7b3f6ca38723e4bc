"""Fairness verdicts and their statistical power."""

from asd_pd_assets.lake.schema import (
    BENCHMARK_SPECIFIC_KEYS,
    FLAG,
    INTEGER,
    NUMBER,
    RESULT_KEYS,
    TEXT,
    Column,
    Table,
)

UNRELIABLE = (
    Column("unreliable", FLAG, "True where the cohort's records contain a copied or constant block."),
    Column("unreliable_reason", TEXT, "The data audit's finding."),
)
# A verdict covers all folds and seeds.
_OPTIONAL_KEYS = (*BENCHMARK_SPECIFIC_KEYS, "fold", "seed")
_PLAN = (
    Column("plan_hash", TEXT, "The hash of the fairness plan that was followed."),
    Column("amended", FLAG, "True when the plan was changed after results existed."),
)
_COMPARISON_KEYS = (
    Column("attribute", TEXT, "The grouping attribute. An intersection reads `sex & ethnicity`."),
    Column("subgroup", TEXT, "The group, or `(missing)`; null where the attribute could not be compared."),
    Column("reference", TEXT, "The reference group: the declared one, else the largest."),
    Column("metric", TEXT, "A rate such as `sensitivity`, or `auc` or `calibration`."),
)
_PLACEHOLDER = Column(
    "placeholder_margin", FLAG, "True where the four-fifths rule substitutes for a clinical margin."
)
_MARGIN = (
    Column("contrast", TEXT, "`ratio`, `odds_ratio` or `difference`."),
    Column("margin_low", NUMBER, "The lower end of the margin."),
    Column("margin_high", NUMBER, "The upper end of the margin."),
    _PLACEHOLDER,
)
_SUBJECT_COUNT = Column("n", INTEGER, "The number of test subjects in all groups.")
_POWER_METHOD = Column("power_method", TEXT, "`formula`, or `enumeration` where an expected cell is under 5.")
_ALTERNATIVE = (
    Column(
        "alternative_reference",
        TEXT,
        "Of the groups near an undeclared reference in size, the one that gives the least favourable verdict "
        "on a primary metric. If it is the subgroup itself, the contrast is reversed.",
    ),
    Column("alternative_verdict", TEXT, "The verdict against it."),
    Column("alternative_harmed", TEXT, "`harmed`, against it."),
    Column("alternative_p_holm", NUMBER, "`p_holm`, against it."),
)
_LARGE_GROUPS = (
    Column(
        "small_group_contrasts",
        INTEGER,
        "The undecided primary contrasts of small groups: under 30 subjects and under 5% of all.",
    ),
    Column("large_group_verdict", TEXT, "The verdict without those contrasts."),
    Column("equivalent_attributes", TEXT, "The attributes that are equivalent without them."),
)


def _define_rate_columns(prefix: str, group_name: str) -> tuple[Column, ...]:
    return (
        Column(f"{prefix}count", NUMBER, f"The numerator of {group_name} rate, in effective subjects."),
        Column(f"{prefix}total", NUMBER, "Its denominator. Seeds, folds and recordings never add to it."),
        Column(
            f"{prefix}rate", NUMBER, "The rate, the AUC, or the mean score minus the proportion of positives."
        ),
        Column(f"{prefix}rows", INTEGER, "The number of predictions behind the denominator."),
        Column(f"{prefix}people", INTEGER, f"The size of {group_name} group, in both classes."),
    )


FAIRNESS_VERDICTS = Table(
    "fairness_verdicts",
    "One row per model, subgroup and metric: the subgroup against its reference, on test predictions.",
    (
        *RESULT_KEYS,
        *_COMPARISON_KEYS,
        Column("estimate", NUMBER, "The subgroup's rate over, or minus, the reference's."),
        Column("ci_low", NUMBER, "The lower end of the 90% interval."),
        Column("ci_high", NUMBER, "The upper end of the 90% interval, which may be infinite."),
        Column(
            "verdict",
            TEXT,
            "`equivalent`, `not_equivalent`, `inconclusive` or `not_estimable`; null without a margin.",
        ),
        Column("harmed", TEXT, "The group with the worse rate, where the verdict is `not_equivalent`."),
        Column("primary", FLAG, "True where the overall verdict is based on this row."),
        Column(
            "method",
            TEXT,
            "The test and interval, such as `exact`, `score` for fractional counts, or `nested_score`.",
        ),
        *_MARGIN,
        *_define_rate_columns("", "the compared"),
        *_define_rate_columns("reference_", "the reference"),
        _SUBJECT_COUNT,
        Column("missing", INTEGER, "The number of subjects whose attribute is missing."),
        Column("p_lower", NUMBER, "The p-value against a contrast at or below the margin's lower end."),
        Column("p_upper", NUMBER, "The p-value against a contrast at or above the margin's upper end."),
        Column(
            "p_outside", NUMBER, "The one-sided p-value against a contrast inside the margin; tested at 2.5%."
        ),
        Column(
            "p_holm", NUMBER, "`p_outside` after Holm, among the model's primary rows or among its others."
        ),
        Column(
            "supported_low", NUMBER, "The lower end of the narrowest symmetric margin around the interval."
        ),
        Column("supported_high", NUMBER, "Its upper end."),
        Column("power", NUMBER, "The probability of `equivalent` at this size, given no true difference."),
        _POWER_METHOD,
        Column("n_required", INTEGER, "For `inconclusive`: the `n` for 80% power, given no difference."),
        Column(
            "n_required_observed", INTEGER, "Where `n` is already that large: the same at the observed rates."
        ),
        Column("more_people", INTEGER, "The required size minus `n`."),
        Column("note", TEXT, "Why the verdict is `not_estimable`."),
        Column(
            "variance_inflation",
            NUMBER,
            "The divisor of the counts in test and power: above 1 under nested cross-validation only.",
        ),
        *_ALTERNATIVE,
        *_PLAN,
        *UNRELIABLE,
    ),
    key=(*RESULT_KEYS, "attribute", "subgroup", "metric"),
    optional=(*_OPTIONAL_KEYS, "variance_inflation", *_ALTERNATIVE),
)

FAIRNESS_POWER = Table(
    "fairness_power",
    "One row per model, primary contrast and sample size: the power, given no true difference.",
    (
        *RESULT_KEYS,
        *_COMPARISON_KEYS,
        Column("n", INTEGER, "Subjects in all groups, with the test set's mix of groups and cases."),
        Column("observed", FLAG, "True where `n` is the size of the test set."),
        Column("power", NUMBER, "The probability of the verdict `equivalent`."),
        _POWER_METHOD,
        *_MARGIN,
        Column("group_share", NUMBER, "The subgroup's proportion of the subjects."),
        Column("pooled_rate", NUMBER, "The rate assumed in both groups."),
        *_PLAN,
        *UNRELIABLE,
    ),
    key=(*RESULT_KEYS, "attribute", "subgroup", "metric", "n"),
    optional=_OPTIONAL_KEYS,
)

FAIRNESS_OVERALL = Table(
    "fairness_overall",
    "One row per model: the verdict on all its primary contrasts together.",
    (
        *RESULT_KEYS,
        Column(
            "verdict",
            TEXT,
            "`equivalent` if every primary contrast is, `not_equivalent` if one is so after Holm, "
            "`not_estimable` if all are, else `inconclusive`.",
        ),
        Column(
            "contrasts",
            INTEGER,
            "The number of primary contrasts, including those of declared attributes that are not recorded.",
        ),
        *(
            Column(verdict, INTEGER, f"How many of them are `{verdict}`.")
            for verdict in ("equivalent", "not_equivalent", "inconclusive", "not_estimable")
        ),
        _SUBJECT_COUNT,
        Column(
            "more_people", INTEGER, "The maximum `more_people` of the primary contrasts, small groups aside."
        ),
        _PLACEHOLDER,
        Column("statement", TEXT, "The verdict as sentences."),
        *_LARGE_GROUPS,
        *_PLAN,
        *UNRELIABLE,
    ),
    key=RESULT_KEYS,
    optional=(*_OPTIONAL_KEYS, *_LARGE_GROUPS),
)
