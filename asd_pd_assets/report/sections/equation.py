"""The Model equation section: each cohort's final logistic model, written out."""

from collections.abc import Iterator

from asd_pd_assets.report.blocks import Block, DefinitionList, Heading, Table
from asd_pd_assets.report.equation import PENALTY_NOTE, describe_equation, list_odds_ratios
from asd_pd_assets.report.formatting import format_model_name
from asd_pd_assets.report.results import Results
from asd_pd_assets.study.benchmarks import SCREENING


def build_equations(results: Results) -> Iterator[Block]:
    for leaderboard in results.get_leaderboards(SCREENING):
        # The variant that `predict --model logistic` uses: the recommended one, otherwise the tuned one.
        rows = leaderboard.get_rows("coefficients", leaderboard.recommendation)
        is_recommended = bool(leaderboard.recommendation and rows.height)
        if not is_recommended:
            rows = leaderboard.get_rows("coefficients")
            rows = rows.filter(rows["variant"] == max(rows["variant"], default=""))
        if rows.is_empty():
            continue
        title = f"{leaderboard.title}: {format_model_name(rows.row(0, named=True))}"
        yield Heading(title, f"This is {'' if is_recommended else 'not '}the cohort's recommended model.")
        yield DefinitionList(
            name=f"equation {leaderboard['cohort']}",
            title=f"Equation, {title}",
            entries={**describe_equation(rows)},
        )
        yield Table(
            name=f"coefficients {leaderboard['cohort']}",
            title=f"Coefficients and odds ratios, {title}",
            rows=list_odds_ratios(rows),
            note=PENALTY_NOTE,
        )
