"""The Data section: flow diagrams of the records, and the data audits."""

from collections import Counter
from collections.abc import Iterator

import polars as pl

from asd_pd_assets.disclosure import MIN_CELL_COUNT, is_small_count
from asd_pd_assets.report.blocks import Block, FlowDiagram, Heading, Table
from asd_pd_assets.report.formatting import format_identifier
from asd_pd_assets.report.privacy import format_count, format_rounded_count, merge_small_counts
from asd_pd_assets.report.results import Results
from asd_pd_assets.study.benchmarks import BENCHMARKS


def build_data(results: Results) -> Iterator[Block]:
    if results["screening_records"].height or results["screening_rejects"].height:
        yield _build_screening_flow(results)
    if results["recordings"].height or results["speech_rejects"].height:
        yield _build_speech_flow(results)
    if notes := " ".join(results["fold_notes"]["public_note"].unique(maintain_order=True)):
        yield Heading(None, notes)
    for benchmark in BENCHMARKS.values():
        audits = results.public_audits.filter(benchmark=benchmark.name).sort("audit", maintain_order=True)
        for is_flagged, outcome in ((True, "raised a flag"), (False, "found nothing")):
            rows = audits.filter(flagged=is_flagged).select("audit", "detail").rows()
            yield Table(
                name=f"audits that {outcome} {benchmark.name}",
                title=f"{benchmark.title} audits that {outcome} ({len(rows)})",
                rows=[{"Audit": format_identifier(audit), "Finding": detail} for audit, detail in rows],
                is_collapsed=not is_flagged,
                is_printed=is_flagged,
            )


def _build_flow(
    name: str,
    unit: str,
    counts_by_reason: Counter[str],
    output_counts: list[int],
    outputs: dict[str, list[str]],
) -> FlowDiagram:
    excluded_count = counts_by_reason.total()
    input_count = excluded_count + sum(output_counts)
    # A small count could be derived from an exact total by subtraction.
    if any(map(is_small_count, (excluded_count, *output_counts))):
        total = format_rounded_count(input_count).capitalize()
    else:
        total = format_count(input_count)
    return FlowDiagram(
        name=f"flow {name}",
        title=f"Flow of {name}",
        input_label=f"{total} {unit} read",
        exclusions=[
            f"{format_count(count)} left out: {reason}"
            for reason, count in merge_small_counts(counts_by_reason, "other reasons").items()
        ],
        outputs=outputs,
    )


def _describe_split(folds: pl.DataFrame) -> str:
    if folds.is_empty():
        return "too small to score"
    counts = Counter(folds["split"])
    if not counts["train"]:
        return f"each tested once, in {folds['fold'].n_unique()} folds"
    return f"{format_count(counts['train'])} to train, {format_count(counts['test'])} to test"


def _build_screening_flow(results: Results) -> FlowDiagram:
    outputs, output_counts = {}, []
    records = results["screening_records"]
    records_by_cohort = records.partition_by("cohort", as_dict=True)
    for cohort in results.public_cohorts:
        if (rows := records_by_cohort.get((cohort,))) is None or cohort in results.small_cohorts:
            continue
        subject_count = rows["subject"].n_unique()
        lines = [f"{rows.height:,} records" + f" of {subject_count:,} people" * (subject_count < rows.height)]
        if min(rows.filter(label=label)["subject"].n_unique() for label in (0, 1)) >= MIN_CELL_COUNT:
            lines.append(f"{rows['label'].sum():,} positive")
        lines.append(_describe_split(results["screening_folds"].filter(cohort=cohort)))
        outputs[results.format_cohort(cohort)] = lines
        output_counts.append(rows.height)
    if other_count := int(records["cohort"].is_in(list(results.small_cohorts)).sum()):
        outputs["other cohorts"] = [f"{format_count(other_count)} records", "too small to score"]
        output_counts.append(other_count)
    counts_by_reason = Counter(map(format_identifier, results["screening_rejects"]["reason"]))
    return _build_flow("screening records", "rows", counts_by_reason, output_counts, outputs)


def _build_speech_flow(results: Results) -> FlowDiagram:
    outputs, output_counts = {}, []
    for rows in results["recordings"].partition_by("task"):
        control_count, patient_count = (rows.filter(label=label)["subject"].n_unique() for label in (0, 1))
        has_small_class = min(control_count, patient_count) < MIN_CELL_COUNT
        format_total = format_rounded_count if has_small_class else format_count
        outputs[rows["task"][0]] = [
            f"{format_total(rows.height)} recordings",
            f"{format_count(patient_count)} patients",
            f"{format_count(control_count)} controls",
        ]
        output_counts.append(rows.height)
    # `speech_rejects.reason` is not published, because it may name a file or a speaker.
    counts_by_reason = Counter(["unusable; see speech_rejects"] * results["speech_rejects"].height)
    return _build_flow("recordings", "audio files", counts_by_reason, output_counts, outputs)
