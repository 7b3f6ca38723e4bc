import polars as pl

from asd_pd_assets.defs.checks import iter_check_events
from asd_pd_assets.defs.markdown import unescape_markdown
from asd_pd_assets.defs.previews import build_previews
from asd_pd_assets.incremental.computation import TableCheck
from asd_pd_assets.lake.tables.core import SUBJECT_GROUPS
from asd_pd_assets.lake.tables.fairness import FAIRNESS_VERDICTS


def preview_rows(table, rows):
    frame = pl.concat([table.create_empty_frame(), pl.DataFrame(rows)], how="diagonal_relaxed")
    previews = build_previews(table, frame)
    return {label: [record.data for record in value.records] for label, value in previews.items()}


def test_sample_has_varying_columns_before_constant_ones():
    rows = [{"cohort": "child", "subject": str(index), "attribute": "sex"} for index in range(9)]
    sample = preview_rows(SUBJECT_GROUPS, rows)["preview"]
    assert len(sample) == 5
    assert list(sample[0]) == ["subject", "attribute", "cohort"]


def test_verdict_summary_names_failed_contrasts_and_caveats():
    shared = {"model": "m", "attribute": "sex", "subgroup": "male", "reference": "female", "primary": True}
    shared |= {"unreliable": True, "unreliable_reason": "Rows are copied."}
    rows = [
        shared | {"metric": "sensitivity", "verdict": "not_equivalent"},
        shared | {"metric": "specificity", "verdict": "equivalent", "alternative_verdict": "inconclusive"},
        shared | {"metric": "auc", "verdict": "equivalent", "primary": False},
    ]
    assert preview_rows(FAIRNESS_VERDICTS, rows) == {
        "caveats": [{"caveat": "These results are unreliable. Rows are copied."}],
        "preview": [
            {
                "model": "m",
                "by sex": "1 not equivalent, 1 equivalent (inconclusive against another reference)",
                "not equivalent": "sensitivity of male against female",
            }
        ],
    }


def test_check_description_escapes_markdown():
    problem = r"# ![a](b) <c> \d _e_ f_g.csv"
    (result,) = iter_check_events("study", TableCheck("name", "", list), {"": [problem]})
    assert result.description == r"\# !\[a\](b) \<c\> \\d \_e\_ f_g.csv"
    assert unescape_markdown(result.description) == problem
