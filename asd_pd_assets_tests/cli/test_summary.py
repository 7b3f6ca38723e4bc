import polars as pl

from asd_pd_assets.cli.options import OutputFormat
from asd_pd_assets.cli.summary import print_summary
from asd_pd_assets.lake.store import Lake
from asd_pd_assets.report.contents import REPORT_TABLES
from asd_pd_assets.report.findings import compute_findings
from asd_pd_assets.report.results import Results


def test_summary_ends_with_findings_and_selected_models_and_omits_excluded_ones(finished_lake, capsys):
    lake = Lake(finished_lake)
    tables = {name: lake.table(name) for name in REPORT_TABLES}
    untrained = pl.DataFrame(
        {
            "model": ["tabnet", "tabpfn"],
            "status": ["skipped", "unavailable"],
            "reason": ["Left out.", "No weights."],
        }
    ).with_columns(benchmark=pl.lit("screening"), control=False)
    tables["models"] = pl.concat([tables["models"], untrained], how="diagonal")
    tables["findings"] = compute_findings(Results(tables))
    lake.table = tables.get

    print_summary(lake, OutputFormat.TABLE, include_changes=True, model_names=["logistic", "tabpfn"])

    output = capsys.readouterr().out
    findings, leaderboard = output.split("\nFindings\n")[1].split("\nLeaderboard: screening")
    assert "tabnet" not in output and "1 model (skipped)" in findings
    assert "tabpfn: unavailable. No weights." in output
    assert all(sentence in findings for sentence in tables["findings"]["sentence"])
    recommended_lines = [line for line in leaderboard.splitlines() if "recommended" in line]
    for line, cohort in zip(recommended_lines, ("child", "adult"), strict=True):
        row = tables["recommendation"].filter(cohort=cohort).row(0, named=True)
        assert f"{row['model']} ({row['variant']})" in line and f"{row['log_loss']:.3f} [" in line
    assert leaderboard.count(" [") <= 8 < tables["leaderboard"].height
