"""The findings and the report."""

from asd_pd_assets.lake.schema import INTEGER, TEXT, Column, Table

FINDINGS = Table(
    "findings",
    "One row per finding: a sentence computed from the other tables.",
    (
        Column("position", INTEGER, "The reading order, from 1."),
        Column("benchmark", TEXT, "`screening`, `speech` or `imported`; null for the whole study."),
        Column("topic", TEXT, "Such as `model`, `fairness`, `calibration` or the name of an audit."),
        Column("severity", TEXT, "`critical` where it changes what the results mean, `warning` or `note`."),
        Column("sentence", TEXT, "The finding."),
    ),
    key=("position",),
)

REPORT = Table(
    "report",
    "One row: the HTML report.",
    (
        Column("path", TEXT, "The file, relative to the lake."),
        Column("bytes", INTEGER, "Its size in bytes."),
    ),
    key=("path",),
)
REPORT_FILE = "report/report.html"
