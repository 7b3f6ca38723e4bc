"""The report's sections, in display order, and the tables that they read."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from asd_pd_assets.report.blocks import Block, DefinitionList, LineChart, RowChart, Table
from asd_pd_assets.report.names import capitalize_title, describe_abbreviations
from asd_pd_assets.report.overview import OVERVIEW_TABLES
from asd_pd_assets.report.results import COHORT_TABLES, LEADERBOARD_TABLES, Results
from asd_pd_assets.report.sections import (
    cards,
    checklist,
    curves,
    data,
    equation,
    external,
    fairness,
    leaderboards,
    methods,
    net_benefit,
    participants,
    sample_size,
    screening,
    speech,
    transfer,
    voice,
)


@dataclass(frozen=True)
class Section:
    """The declaration of one section of the report.

    Attributes:
        title: Its heading, from which its HTML anchor is derived.
        tables: The names of the lake tables that `build` reads. Reading any other table raises
            `UndeclaredTableError`.
        build: Returns or yields its blocks. A table block without rows is omitted, and so is a section
            without blocks.
    """

    title: str
    tables: Sequence[str]
    build: Callable[[Results], Iterable[Block]]


class SectionContent(NamedTuple):
    title: str
    blocks: Sequence[Block]


SECTIONS = (
    Section(
        "Leaderboards",
        (*LEADERBOARD_TABLES, "models", "comparisons", "recalibration", "data_audits"),
        leaderboards.build_leaderboards,
    ),
    Section("Curves", curves.SECTION_TABLES, curves.build_curves),
    Section("Net benefit", (*LEADERBOARD_TABLES, "net_benefit"), net_benefit.build_net_benefit),
    Section("External validation", external.SECTION_TABLES, external.build_external),
    Section("Model equation", (*LEADERBOARD_TABLES, "coefficients"), equation.build_equations),
    Section(
        "Importance", (*LEADERBOARD_TABLES, "importance", "importance_consensus"), screening.build_importance
    ),
    Section("Robustness", (*LEADERBOARD_TABLES, "robustness"), screening.build_robustness),
    Section("HAP sensitivity", (*LEADERBOARD_TABLES, "hap_sensitivity"), screening.build_hap_sensitivity),
    Section(
        "Speech",
        (*LEADERBOARD_TABLES, "speech_summary", "speech_contrasts", "models", "attention"),
        speech.build_speech,
    ),
    Section("Voice evidence", (*LEADERBOARD_TABLES, *voice.VOICE_TABLES), voice.build_voice),
    Section("Transfer", ("transfer", "recommendation"), transfer.build_transfer),
    Section(
        "Fairness",
        (*LEADERBOARD_TABLES, "fairness_overall", "fairness_verdicts", "fairness_power"),
        fairness.build_fairness,
    ),
    Section("Participants", participants.SECTION_TABLES, participants.build_participants),
    Section("Sample size", (*LEADERBOARD_TABLES, "sample_size"), sample_size.build_sample_size),
    Section(
        "Data",
        (
            *COHORT_TABLES,
            "screening_rejects",
            "screening_folds",
            "recordings",
            "speech_rejects",
            "fold_notes",
            "data_audits",
        ),
        data.build_data,
    ),
    Section("Model cards", cards.SECTION_TABLES, cards.build_model_cards),
    Section(
        "Methods",
        (
            *COHORT_TABLES,
            "models",
            "leaderboard",
            "metrics",
            "comparisons",
            "recalibration",
            "fairness_overall",
            "fairness_verdicts",
            "external_validation",
            "sample_size",
        ),
        methods.build_methods,
    ),
    Section("Checklist", checklist.SECTION_TABLES, checklist.build_checklist),
)
REPORT_TABLES = tuple(
    dict.fromkeys([*OVERVIEW_TABLES, "findings", *(name for section in SECTIONS for name in section.tables)])
)


def build_sections(results: Results) -> list[SectionContent]:
    """Return the content of each of `SECTIONS` that has at least one block."""
    contents = (_build_section(section, results) for section in SECTIONS)
    return [content for content in contents if content.blocks]


def _build_section(section: Section, results: Results) -> SectionContent:
    declared_results = results.select_tables(section.tables, f"Section({section.title!r}).tables")
    blocks = (
        block for block in section.build(declared_results) if not isinstance(block, Table) or block.rows
    )
    return SectionContent(
        section.title, [_append_abbreviations(_capitalize_block(block)) for block in blocks]
    )


def _capitalize_block(block: Block) -> Block:
    return replace(block, title=capitalize_title(block.title)) if block.title else block


def _append_abbreviations(block: Block) -> Block:
    """Expand the abbreviations of an exhibit in its note, so that it can be read alone."""
    match block:
        case Table():
            texts = [header for row in block.rows for header, value in row.items() if value is not None]
        case DefinitionList():
            texts = list(filter(None, block.entries.values()))
        case LineChart():
            texts = [block.x.label, block.y.label, *(line.label or "" for line in block.lines)]
        case RowChart():
            texts = [block.x.label]
        case _:
            return block
    abbreviations = describe_abbreviations([block.title, block.note or "", *texts])
    return replace(block, note=" ".join(filter(None, (block.note, abbreviations))) or None)
