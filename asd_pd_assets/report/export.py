"""Export of the report's figures and tables as files. They suppress the same values as the page."""

import warnings
from collections.abc import Iterable, Iterator
from io import BytesIO

import polars as pl
from matplotlib import rc_context
from matplotlib.layout_engine import ConstrainedLayoutEngine
from xlsxwriter import Workbook

from asd_pd_assets.report.blocks import (
    TABLE_DECIMALS,
    DefinitionList,
    Exhibit,
    FlowDiagram,
    Heading,
    LineChart,
    RowChart,
    Table,
)
from asd_pd_assets.report.contents import SectionContent, build_sections
from asd_pd_assets.report.figures import draw_chart
from asd_pd_assets.report.findings import list_findings
from asd_pd_assets.report.latex import render_latex
from asd_pd_assets.report.names import create_slugs
from asd_pd_assets.report.overview import build_overview_table, list_overview_rows
from asd_pd_assets.report.results import Results


def export_files(results: Results) -> Iterator[tuple[str, bytes | pl.DataFrame]]:
    """Yield each file's relative path and content: a frame for a CSV file, and bytes for any other."""
    is_simulated = results.is_simulated
    prefix = "simulated-" if is_simulated else ""
    findings = results["findings"].select("benchmark", "severity", "sentence").to_dicts()
    opening_tables = [Table(name="findings", title="Findings", rows=findings)]
    if overview_rows := list_overview_rows(results, list_findings(results)):
        opening_tables.insert(0, build_overview_table(results, overview_rows))
    exhibits = list(_iter_exhibits([SectionContent("Findings", opening_tables), *build_sections(results)]))
    stems = [prefix + slug for slug in create_slugs(exhibit.name for exhibit, *_ in exhibits)]
    tables, captions = {}, []
    for stem, (exhibit, section_title, heading) in zip(stems, exhibits, strict=True):
        if isinstance(exhibit, LineChart | RowChart):
            yield from _render_figure_files(exhibit, stem, is_simulated).items()
            parts = (f"{heading.title or section_title}: {exhibit.title}.", heading.text, exhibit.note)
            captions.append({"Figure": stem, "Caption": " ".join(filter(None, parts))})
        else:
            tables[stem] = _convert_to_table(exhibit)
    if captions:
        tables[f"{prefix}figure-captions"] = Table(name="captions", title="Figure captions", rows=captions)
    frames = {}
    for stem, table in tables.items():
        # At full precision, a subgroup's rates would reveal its counts.
        frame = table.frame.with_columns(pl.col(pl.Float64).round(TABLE_DECIMALS))
        frames[stem] = frame.with_columns(Simulated=True) if is_simulated else frame
        yield f"tables/{stem}.csv", frames[stem]
        yield f"tables/{stem}.tex", render_latex(table, is_simulated).encode()
    yield f"{prefix}tables.xlsx", _render_workbook(frames)


def _iter_exhibits(sections: Iterable[SectionContent]) -> Iterator[tuple[Exhibit, str, Heading]]:
    """Yield each exhibit, with its section's title and the last heading before it in that section."""
    for section in sections:
        heading = Heading(None)
        for block in section.blocks:
            if isinstance(block, Heading):
                heading = block
            else:
                yield block, section.title, heading


def _convert_to_table(exhibit: Exhibit) -> Table:
    if isinstance(exhibit, Table):
        return exhibit
    assert isinstance(exhibit, DefinitionList | FlowDiagram)
    rows = [{"Item": term, "Detail": text} for term, text in exhibit.entries.items() if text]
    return Table(name=exhibit.name, title=exhibit.title, rows=rows, note=exhibit.note)


def _render_figure_files(chart: LineChart | RowChart, stem: str, is_simulated: bool) -> dict[str, bytes]:
    figure = draw_chart(chart)
    if is_simulated:
        figure.suptitle("Simulated", fontsize=8, color="#96290A")
    files = {}
    # Journals require editable text and reject Type 3 fonts.
    with rc_context({"svg.fonttype": "none", "pdf.fonttype": 42}), warnings.catch_warnings():
        # The SVG stores a label as text, even if the bundled font has no glyphs for its script.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        # With any layout engine, even "none", `savefig` draws the figure twice.
        ConstrainedLayoutEngine().execute(figure)
        figure.set_layout_engine(None)
        for suffix in ("png", "svg", "pdf"):
            figure.savefig(buffer := BytesIO(), format=suffix, dpi=300)
            files[f"figures/{stem}.{suffix}"] = buffer.getvalue()
    return files


def _render_workbook(frames: dict[str, pl.DataFrame]) -> bytes:
    """Return an XLSX file with an index sheet and one sheet per frame.

    The sheets are numbered because the keys of `frames` can exceed the length limit of a sheet name.
    """
    numbered_frames = {str(number): frame for number, frame in enumerate(frames.values(), 1)}
    index_frame = pl.DataFrame({"Sheet": list(numbered_frames), "Table": list(frames)})
    buffer = BytesIO()
    with Workbook(buffer, {"in_memory": True}) as workbook:
        for sheet_name, frame in ({"Contents": index_frame} | numbered_frames).items():
            sheet = workbook.add_worksheet(sheet_name)
            for row_index, values in enumerate((frame.columns, *frame.iter_rows())):
                for column_index, value in enumerate(values):
                    # `write` would parse "=1+1" or "{=A1}" as a formula.
                    if isinstance(value, str) or value == float("inf"):
                        sheet.write_string(row_index, column_index, str(value))
                    else:
                        sheet.write(row_index, column_index, value)
            sheet.freeze_panes(1, 0)
            sheet.autofit(400)
    return buffer.getvalue()
