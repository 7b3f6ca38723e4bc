"""Exporting the final screening models as one self-contained file."""

import logging
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import polars as pl

from asd_pd_assets.api.model_card import (
    SIMULATED_NOTICE,
    describe_training_rows,
    format_card,
    select_model_rows,
)
from asd_pd_assets.defs.stored_models import create_scorer, find_stored_models
from asd_pd_assets.errors import InputError
from asd_pd_assets.files import replace_file, restrict_to_owner
from asd_pd_assets.lake.layout import FORMAT_VERSION
from asd_pd_assets.lake.store import LakeLike, to_lake
from asd_pd_assets.python_hints import add_python_hints
from asd_pd_assets.report.equation import describe_equation
from asd_pd_assets.report.results import Results
from asd_pd_assets.report.sections import cards
from asd_pd_assets.screening.final import archive
from asd_pd_assets.screening.final.scorer import CohortModel
from asd_pd_assets.screening.models.registry import MODEL_SPECS
from asd_pd_assets.screening.training.model_selection import select_model_specs
from asd_pd_assets.study.file import read_study

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ModelExport:
    """The result of `export_model`.

    Attributes:
        path: The file.
        models: The description of each cohort's model: its `model`, `variant`, `threshold`, `equation` and
            `holds_training_rows`.
        card: The model card, as text.
        simulated: Whether the models are those of the simulated study.
    """

    path: Path
    models: dict[str, archive.CohortEntry]
    card: str
    simulated: bool


@add_python_hints()
def export_model(
    lake: LakeLike,
    path: Path | str,
    *,
    model: str | None = None,
    cohort: str | None = None,
    variant: str | None = None,
    overwrite: bool = False,
) -> ModelExport:
    """Write the final screening models to one file for `load_model`, as `asd-pd export-model` does.

    A warning is logged if a model is simulated, or holds training rows.

    Args:
        lake: The lake or its directory.
        path: The file to write, a ZIP archive.
        model: A screening model of the `models` table. Default: each cohort's recommended one.
        cohort: The only cohort to export, whose model then scores every record. Default: all cohorts.
        variant: `default` or `tuned`. Default: the recommended one, otherwise `tuned`.
        overwrite: Whether to replace an exported model at `path`. No other file is ever replaced.

    Returns:
        The file's `path`, its `models` by cohort, its `card`, and whether it is `simulated`.

    Raises:
        InputError: If no stored model matches, the last run did not finish, or `path` is in use.
    """
    lake, path = to_lake(lake), Path(path).expanduser()
    if path.exists() and not archive.is_model_archive(path):
        raise InputError(f"{path} exists and is not an exported model. Choose another path.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} holds an exported model. Choose another path, or pass --overwrite.")
    lake.require_existing()
    if lake.read_format() < FORMAT_VERSION:
        raise InputError(f"{lake.root} was built by an earlier release. Run `asd-pd run` first.")
    results = Results(lake.read_finished_run((*cards.SECTION_TABLES, "coefficients")))
    keys = {"model": model, "benchmark": "screening", "cohort": cohort, "variant": variant}
    settings = read_study(lake.root).screening
    scorer = create_scorer(lake, settings, find_stored_models(lake, keys))
    models, specs = (
        {name: scorer.load_cohort_model(name) for name in scorer.cohorts},
        select_model_specs(settings),
    )
    contents = {
        name: archive.serialize_model(item.trained, specs[item.name]) for name, item in models.items()
    }
    manifest = archive.Manifest(
        simulated=scorer.is_simulated,
        study=archive.select_reading_settings(scorer.study, models),
        cohort=cohort,
        models={name: _describe_model(name, item, results) for name, item in models.items()},
        provenance=_collect_provenance(results, [source.name for source in scorer.study.sources]),
    )
    card = format_card(manifest, results)
    row_notices = dict.fromkeys(filter(None, map(describe_training_rows, manifest.models.values())))
    if row_notices:
        restrict_to_owner(path)
    content = archive.serialize_archive(archive.ModelArchive(manifest, card, contents))
    replace_file(path, content, private=bool(row_notices))
    for notice in [*row_notices, *([SIMULATED_NOTICE] if manifest.simulated else [])]:
        log.warning("%s: %s", path, notice)
    return ModelExport(path, manifest.models, card, manifest.simulated)


def _describe_model(cohort: str, model: CohortModel, results: Results) -> archive.CohortEntry:
    coefficients = select_model_rows(results["coefficients"], cohort, model.name, model.variant)
    return archive.CohortEntry(
        model=model.name,
        variant=model.variant,
        is_plugin=model.name not in MODEL_SPECS,
        packages=tuple(sorted(model.trained.model.required_packages)),
        threshold=model.trained.decision.threshold,
        holds_training_rows=model.trained.model.holds_training_rows,
        domains=dict(model.domains),
        source_names=tuple(sorted(model.source_names)),
        example_score=archive.score_example(model),
        equation=describe_equation(coefficients) if coefficients.height else {},
    )


def _collect_provenance(results: Results, source_names: list[str]) -> dict[str, dict[str, str]]:
    protocol_keys = [
        f"screening.{name}"
        for name in (
            "protocol",
            "seed",
            "validation",
            "holdout",
            "split",
            "folds",
            "threshold",
            "recalibrate",
        )
    ]
    rows = results["study"].filter(
        pl.col("section").is_in(["code", "library"]) | pl.col("key").is_in([*protocol_keys, *source_names])
    )
    sections = rows.partition_by("section", as_dict=True, include_key=False)
    return {
        "product": {"asd-pd": metadata.version("asd-pd")},
        **{str(section): dict(entries["key", "value"].rows()) for (section,), entries in sections.items()},
    }
