from unittest.mock import Mock

import numpy as np
import polars as pl
import pytest
from matplotlib.text import Text
from polars.testing import assert_frame_equal
from pydantic import ValidationError

from asd_pd_assets.defs.context import NoData
from asd_pd_assets.defs.figures import render_forest_plot
from asd_pd_assets.fairness import audit, compare, power_curves
from asd_pd_assets.fairness.figures import forest_plot, power_plot, render_png
from asd_pd_assets.lake.tables.core import DATA_AUDITS, PREDICTIONS, SUBJECT_GROUPS
from asd_pd_assets.lake.tables.fairness import FAIRNESS_OVERALL, FAIRNESS_POWER, FAIRNESS_VERDICTS
from asd_pd_assets.study.sections.fairness import DEFAULT_ATTRIBUTES, FairnessPlan
from asd_pd_assets_tests.factories.assets import get_asset_computation
from asd_pd_assets_tests.factories.fairness_frames import create_confusion_rows, get_single_row
from asd_pd_assets_tests.factories.tables import pad_frame

SUBJECTS = create_confusion_rows(male=(450, 150, 450, 150), female=(150, 50, 150, 50)).select(
    "label",
    "predicted",
    subject=pl.col("person").cast(pl.String),
    sex="group",
    age=pl.col("person") % 50 + 20,
)


def compute_tables(subjects=SUBJECTS, *, predictions=None, benchmark="screening", audits=None, **plan):
    keys = {"benchmark": benchmark, "cohort": "adult", "model": "logistic", "split": "test"}
    scored = subjects.select("subject", "label", "predicted") if predictions is None else predictions
    groups = (
        subjects.drop("label", "predicted")
        .cast(pl.String)
        .unpivot(index="subject", variable_name="attribute")
    )
    plan = FairnessPlan(**plan)
    frames = get_asset_computation("screening/fairness_verdicts").function(
        None,
        pad_frame(PREDICTIONS, scored, keys),
        SUBJECT_GROUPS.conform_frame(groups, keys),
        pl.DataFrame({"plan_hash": [plan.compute_hash()], "amended": [True]}),
        plan,
        audits,
    )
    schemas = (FAIRNESS_VERDICTS, FAIRNESS_POWER, FAIRNESS_OVERALL)
    return [table.conform_frame(frame, {}) for table, frame in zip(schemas, frames, strict=True)]


def test_lake_verdicts_match_api_and_record_plan():
    verdicts, power, overall = compute_tables(attributes=["sex"])
    expected = audit(SUBJECTS, label="label", prediction="predicted", group="sex").verdicts
    assert_frame_equal(verdicts[expected.columns], expected)
    assert verdicts.select("plan_hash", "amended").unique().rows() == [
        (FairnessPlan(attributes=["sex"]).compute_hash(), True)
    ]
    assert overall.select("model", "verdict", "contrasts").rows() == [("logistic", "equivalent", 2)]
    assert power.filter("observed")["power"].to_list() == verdicts.filter("primary")["power"].to_list()
    assert (
        get_single_row(power, metric="sensitivity", n=100)["power"]
        < 0.1
        < get_single_row(power, metric="sensitivity", n=1000)["power"]
    )


@pytest.mark.parametrize("subjects", [SUBJECTS, SUBJECTS.with_columns(ethnicity=None)])
def test_default_plan_holds_only_recorded_attributes(subjects):
    verdicts, _, overall = compute_tables(subjects)
    assert set(verdicts["attribute"]) == {"sex"}
    assert overall["verdict"].item() == "equivalent"
    assert "by sex." in overall["statement"].item()


def test_declared_unrecorded_attribute_is_reported_and_blocks_equivalence():
    verdicts, _, overall = compute_tables(attributes=DEFAULT_ATTRIBUTES)
    row = get_single_row(verdicts, attribute="sex & ethnicity", metric="sensitivity")
    assert (row["verdict"], row["note"]) == ("not_estimable", "ethnicity is not recorded for anyone")
    assert overall["verdict"].item() == "inconclusive"
    assert "ethnicity is not recorded" in overall["statement"].item()


@pytest.mark.parametrize(
    ("subjects", "plan"),
    [
        (SUBJECTS.drop("sex"), {}),
        (SUBJECTS.filter(sex="male"), {"attributes": ["sex"]}),
        (SUBJECTS, {"attributes": ["sex"], "references": {"sex": "other"}}),
    ],
)
def test_attribute_without_valid_comparison_is_not_estimable(subjects, plan):
    verdicts, power, overall = compute_tables(subjects, **plan)
    assert set(verdicts["verdict"]) == set(overall["verdict"]) == {"not_estimable"}
    assert power.is_empty()
    assert render_forest_plot(verdicts).startswith(b"\x89PNG")


def test_verdicts_ignore_repeated_runs_and_validation_rows():
    scored = SUBJECTS.select("subject", "label", "predicted", split=pl.lit("test"))
    runs = [scored.with_columns(seed=seed, fold=fold) for seed in range(3) for fold in (1, 2)]
    validation = runs[0].with_columns(split=pl.lit("validation"), predicted="label")
    repeated, once = compute_tables(predictions=pl.concat([*runs, validation]))[0], compute_tables()[0]
    assert_frame_equal(repeated.drop("rows", "reference_rows"), once.drop("rows", "reference_rows"))
    with pytest.raises(NoData):
        compute_tables(predictions=validation)


def create_nested_rows(predicted_by_fit):
    """Return the rows of SUBJECTS for five fits. A subject's outer fold is its index modulo 5."""
    rows = SUBJECTS.select("subject", "label", item="subject", score="predicted", final_threshold=0.5)
    return pl.concat(
        rows.with_columns(
            predicted=pl.Series(predicted),
            fold=fit + 1,
            split=pl.Series(np.where(np.arange(rows.height) % 5 == fit, "test", "validation")),
        )
        for fit, predicted in enumerate(predicted_by_fit)
    ).sample(fraction=1, shuffle=True, seed=0)


def test_identical_fits_divide_counts_by_base_inflation():
    nested_rows = create_nested_rows([SUBJECTS["predicted"]] * 5)
    plan = {"attributes": ["sex"], "margins": {"sensitivity": 0.95}, "method": "score"}
    nested = compute_tables(predictions=nested_rows, **plan)[0]
    holdout = compute_tables(predictions=nested_rows.with_columns(final_threshold=None), **plan)[0]
    row, holdout_row = (get_single_row(table, metric="sensitivity") for table in (nested, holdout))
    expected = compare(count=100, total=200 / 1.5, reference_count=300, reference_total=400, method="score")
    assert (row["ci_low"], row["ci_high"]) == pytest.approx(expected.select("ci_low", "ci_high").row(0))
    assert [row[name] for name in ("count", "total", "variance_inflation")] == [150, 200, 1.5]
    assert (row["method"], holdout_row["method"]) == ("nested_score", "score")
    assert row["n_required"] == pytest.approx(1.5 * holdout_row["n_required"], abs=1)
    widths = [(table["ci_high"] - table["ci_low"]).tail(2).to_numpy() for table in (nested, holdout)]
    assert widths[0] / widths[1] == pytest.approx([2**0.5] * 2, abs=0.01)  # AUC and calibration.


@pytest.mark.parametrize("metric", ["sensitivity", "ppv"])
def test_variance_inflation_estimates_variance_of_ratio_between_fits(metric):
    label, is_female = SUBJECTS["label"].to_numpy() == 1, (SUBJECTS["sex"] == "female").to_numpy()
    accuracies = np.where(is_female, np.linspace(0.55, 0.95, 5)[:, None], 0.75)
    predicted = (np.random.default_rng(0).random(accuracies.shape) < accuracies) == label
    rows = create_nested_rows(predicted.astype(int))
    verdicts = compute_tables(predictions=rows, attributes=["sex"])[0]
    row = get_single_row(verdicts, metric=metric)
    denominators = predicted if metric == "ppv" else np.tile(label, (5, 1))
    female_rates, male_rates = (
        (predicted & label & mask).sum(axis=1) / (denominators & mask).sum(axis=1)
        for mask in (is_female, ~is_female)
    )
    binomial_variance = 1 / row["count"] - 1 / row["total"]
    binomial_variance += 1 / row["reference_count"] - 1 / row["reference_total"]
    expected_tau = np.log(female_rates / male_rates).var(ddof=1) / binomial_variance
    assert (row["variance_inflation"] - 1.5) / 3 == pytest.approx(expected_tau, rel=0.25)

    copies = pl.concat(rows.with_columns(pl.col("item") + suffix) for suffix in "abc")
    repeated = compute_tables(predictions=copies, attributes=["sex"])[0]
    assert_frame_equal(repeated.drop("rows", "reference_rows"), verdicts.drop("rows", "reference_rows"))


def test_models_are_audited_independently():
    fair = SUBJECTS.select("subject", "label", "predicted", model=pl.lit("fair"))
    blind = fair.with_columns(
        model=pl.lit("blind"), predicted=pl.col("predicted") * (SUBJECTS["sex"] == "male")
    )
    verdicts, _, overall = compute_tables(predictions=pl.concat([fair, blind]), attributes=["sex"])
    assert overall.select("model", "verdict").rows() == [("blind", "not_equivalent"), ("fair", "equivalent")]
    assert_frame_equal(
        verdicts.filter(model="blind"), compute_tables(predictions=blind, attributes=["sex"])[0]
    )


def test_user_group_columns_are_compared_by_default():
    subjects = SUBJECTS.with_columns(site=pl.col("age") % 2)
    assert set(compute_tables(subjects, attributes=["sex"])[0]["attribute"]) == {"sex", "site"}
    assert set(compute_tables(subjects, attributes=["sex"], benchmark="imported")[0]["attribute"]) == {
        "sex",
        "site",
        "age",
    }


def test_bands_bin_numeric_attribute():
    verdicts = compute_tables(attributes=["age"], bands={"age": [60, 40]}, references={"age": "under 40"})[0]
    assert verdicts.filter(metric="ppv").select("subgroup", "people", "reference_people").rows() == [
        ("40 to under 60", 640, 640),
        ("60 and over", 320, 640),
    ]


def test_lake_and_api_share_default_bands():
    verdicts = compute_tables(attributes=["age"], method="score")[0]
    expected = audit(SUBJECTS, label="label", prediction="predicted", group="age", method="score").verdicts
    assert verdicts["subgroup"].n_unique() == 3
    assert_frame_equal(verdicts[expected.columns], expected)


@pytest.mark.parametrize(
    ("finding", "reason"),
    [
        ({}, "Rows repeat."),
        ({"audit": "constant_block"}, "Rows repeat."),
        ({"audit": "circular_label"}, None),
        ({"flagged": False}, None),
        ({"cohort": "child"}, None),
        ({"source": "supplement"}, None),
    ],
)
def test_only_retained_blocks_mark_verdicts_unreliable(finding, reason):
    row = {"audit": "copied_block", "cohort": "adult", "flagged": True, "detail": "Rows repeat."} | finding
    for table in compute_tables(audits=pad_frame(DATA_AUDITS, pl.DataFrame([row]), {})):
        assert table.select("unreliable", "unreliable_reason").unique().rows() == [
            (reason is not None, reason)
        ]


def test_plan_hash_is_invariant_to_equivalent_notation():
    plan_hash = FairnessPlan(margins={"ppv": 0.8}).compute_hash()
    assert (
        plan_hash
        == FairnessPlan(margins={"ppv": [0.8, 1.25]}, primary=["specificity", "sensitivity"]).compute_hash()
    )
    changes = [{}, {"margins": {"ppv": 0.9}}, {"references": {"sex": "male"}}, {"attributes": ["sex"]}]
    changes += [{"attributes": DEFAULT_ATTRIBUTES}, {"method": "score"}]
    assert len({plan_hash, *(FairnessPlan(**change).compute_hash() for change in changes)}) == 7


@pytest.mark.parametrize(
    ("plan", "previous_plan", "amended"),
    [
        ({}, None, False),
        ({"method": "score", "attributes": DEFAULT_ATTRIBUTES}, None, False),
        ({"method": "wald"}, None, True),
        ({"method": "score"}, "{}", True),
    ],
)
def test_plan_is_amended_by_changes_but_not_by_upgrade(plan, previous_plan, amended):
    """The previous row has the hash of the default plan. Before format 4, its `plan` is null."""
    previous = pl.DataFrame({"first_plan_hash": ["07ebc1073d37"], "plan": [previous_plan]})
    for _ in range(2):
        context = Mock(read_previous_rows=Mock(return_value=previous), has_rows=Mock(return_value=True))
        previous = get_asset_computation("fairness_plan").function(context, FairnessPlan(**plan))
        assert previous["amended"].item() == amended


@pytest.mark.parametrize(
    "plan",
    [
        {"primary": []},
        {"attributes": []},
        {"primary": ["auc"]},
        {"contrast": "difference"},
        {"margins": {"ppv": 2}},
    ],
)
def test_plan_rejects_invalid_settings(plan):
    with pytest.raises(ValidationError):
        FairnessPlan(**plan)


def test_figures_render_group_names_literally():
    name = r"_$\oops{$"
    verdicts, power, _ = compute_tables(SUBJECTS.with_columns(pl.col("sex").replace("female", name)))
    for figure in (forest_plot(verdicts.filter("primary")), power_plot(power)):
        assert render_png(figure).startswith(b"\x89PNG")
        assert any(name in text.get_text() for text in figure.findobj(Text))


def test_power_plot_draws_curves_by_share_and_prevalence():
    figure = power_plot(power_curves(metric="ppv", sizes=[1000, 10_000], method="formula"))
    assert [len(panel.get_legend().get_texts()) for panel in figure.axes] == [3, 4]
