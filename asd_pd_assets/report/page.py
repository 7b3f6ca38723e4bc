"""Rendering of the report as one self-contained HTML file, without scripts or external resources."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from asd_pd_assets.disclosure import MIN_CELL_COUNT
from asd_pd_assets.report.blocks import BAND_COLOUR, GREY, LIGHT_GREY, Axis, Block, Line, LineChart
from asd_pd_assets.report.caveats import get_evidence_name
from asd_pd_assets.report.contents import build_sections
from asd_pd_assets.report.finding import Finding
from asd_pd_assets.report.findings import list_findings
from asd_pd_assets.report.names import create_slugs, describe_abbreviations
from asd_pd_assets.report.overview import build_overview_table, get_run_date, list_overview_rows
from asd_pd_assets.report.results import Results

if TYPE_CHECKING:
    from jinja2 import Template

# A part ends where a table cell may wrap a long word: after an underscore, or else after 12 characters.
_WORD_PART = re.compile(r".*?(?:[^\s_]{6}_(?=\S{6})|[^\s_]{12}(?=[^\s_]{4}))|.+", re.DOTALL)


def render_page(results: Results) -> str:
    """Return the HTML of the report. `results` must hold `REPORT_TABLES`."""
    findings, sections = list_findings(results), build_sections(results)
    overview_rows = list_overview_rows(results, findings)
    anchors = _create_anchors([block for section in sections for block in section.blocks])
    return _load_template().render(
        is_simulated=results.is_simulated,
        run_date=get_run_date(results),
        overview_rows=overview_rows,
        overview_table=build_overview_table(results, overview_rows),
        # These concern no row of the overview.
        notices=[
            finding
            for finding in findings
            if finding.severity != "note" and (finding.benchmark is None or finding.topic == "too_small")
        ],
        findings=[(finding, anchors.get(_find_evidence(finding, results))) for finding in findings],
        abbreviations=describe_abbreviations(finding.sentence for finding in findings),
        sections=sections,
        anchors=anchors,
        expanded_names={caveat.evidence for row in overview_rows for caveat in row.caveats},
        min_cell_count=MIN_CELL_COUNT,
    )


@cache
def _load_template() -> Template:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "get_class_name": lambda block: type(block).__name__,
        "format_tick": lambda value: f"{value / 1000:g}k" if value >= 10_000 else f"{value:,g}",
        "split_long_words": _WORD_PART.findall,
        "format_points": _format_points,
        "compute_percentage": _compute_percentage,
    }
    environment.globals |= {"GREY": GREY, "LIGHT_GREY": LIGHT_GREY, "BAND_COLOUR": BAND_COLOUR}
    return environment.get_template("report.html")


def _create_anchors(blocks: Sequence[Block]) -> dict[str, str]:
    """Return the HTML anchor of each block name. The prefix separates them from those of sections."""
    names = list(dict.fromkeys(block.name for block in blocks if block.name))
    return {name: f"see-{slug}" for name, slug in zip(names, create_slugs(names), strict=True)}


def _find_evidence(finding: Finding, results: Results) -> str:
    """Return the name of the block that supports `finding` in the first leaderboard that it concerns."""
    leaderboards = filter(finding.applies_to, results.main_leaderboards)
    return next((get_evidence_name(finding, leaderboard) for leaderboard in leaderboards), "")


def _format_points(line: Line, chart: LineChart, width: int, height: int) -> str:
    """Return the SVG `points` of `line` in a plot area of `width` by `height`."""
    return " ".join(
        f"{width * chart.x.normalize_value(x):.1f},{height * (1 - chart.y.normalize_value(y)):.1f}"
        for x, y in zip(line.x, line.y, strict=True)
    )


def _compute_percentage(value: float, axis: Axis) -> float:
    """Return the position of `value` on `axis` as a percentage, clipped to the range 0 to 100."""
    return round(100 * min(max(axis.normalize_value(value), 0), 1), 1)
