"""The Sample size section: each screening cohort against Riley's criteria."""

from collections.abc import Iterator, Sequence

from asd_pd_assets.report.blocks import Block, DefinitionList, Table
from asd_pd_assets.report.formatting import format_list
from asd_pd_assets.report.protocol import is_nested
from asd_pd_assets.report.results import Leaderboard, Results
from asd_pd_assets.report.size_findings import SizeAssessment, list_assessments
from asd_pd_assets.study.benchmarks import SCREENING


def build_sample_size(results: Results) -> Iterator[Block]:
    for leaderboard in results.get_leaderboards(SCREENING):
        if not (assessments := list_assessments(leaderboard)):
            continue
        verdicts = {item.title[0].upper() + item.title[1:]: _describe_verdict(item) for item in assessments}
        yield DefinitionList(
            name=f"sample size {leaderboard['cohort']}",
            title=f"Sample size: {leaderboard.title}",
            entries={**verdicts, "Basis": _describe_basis(leaderboard, assessments)},
        )
        yield Table(
            name=f"sample size criteria {leaderboard['cohort']}",
            title=f"People needed for each criterion: {leaderboard.title}",
            note="Needed is at the worse of the test AUC and its lower limit. An empty cell means that "
            "no size is shown to suffice.",
            rows=[
                {
                    "Sample": assessment.title,
                    "Criterion": row["target"],
                    "People": row["people"],
                    "Needed": row["n"],
                    "At the estimated AUC": row["n_at_estimate"],
                    "Met": row["met"],
                }
                for assessment in assessments
                for row in assessment.rows.to_dicts()
            ],
        )


def _describe_verdict(assessment: SizeAssessment) -> str:
    unmet_targets = format_list(assessment.rows.remove("met")["target"])
    verdict = f"{assessment.verdict.capitalize()}: {assessment.describe_sizes()}."
    return f"{verdict} Not met: {unmet_targets}." if unmet_targets else verdict


def _describe_basis(leaderboard: Leaderboard, assessments: Sequence[SizeAssessment]) -> str:
    row = assessments[0].rows.row(0, named=True)
    sentences = [
        "Riley and others' criteria, applied after the data were collected. They use each sample's "
        f"prevalence, and the lower limit ({row['auc_low']:.2f}) of the AUC on people that the model was not "
        f"fitted on ({row['auc']:.2f}), never the apparent fit.",
        row["parameters"] and f"There are {row['parameters']:,} candidate parameters.",
        is_nested(leaderboard.results)
        and "The sizes for internal validation are doubled, because outer folds share training data.",
        leaderboard.primary_model["model"] != "logistic"
        and f"The criteria are for a regression model; {leaderboard.primary_model['model']} may need more.",
        leaderboard["unreliable"] and "The data audits invalidate this AUC, so it justifies no size.",
    ]
    return " ".join(sentence for sentence in sentences if sentence)
