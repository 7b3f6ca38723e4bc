"""The predictions of external models, with one dynamic partition per import."""

import json
from collections.abc import Sequence
from functools import partial

import dagster as dg
import polars as pl

from asd_pd_assets.defs.context import PartitionContext
from asd_pd_assets.defs.decorators import table_asset
from asd_pd_assets.defs.partitions import IMPORT_PARTITIONS
from asd_pd_assets.defs.source_assets import select_source_keys
from asd_pd_assets.errors import InputError
from asd_pd_assets.lake.layout import LakeLayout
from asd_pd_assets.lake.tables.core import MODELS, PREDICTIONS, SUBJECT_GROUPS
from asd_pd_assets.sources.imported import read_import
from asd_pd_assets.sources.inbox import to_inbox_message
from asd_pd_assets.speech.official.reader import find_speaker_files, read_prediction_directory
from asd_pd_assets.study.sections.imports import ImportSource
from asd_pd_assets.study.study import Study

_NOTE = "Trained elsewhere: how it was trained, and on whom, cannot be checked here."


def build_import_assets(study: Study, upstream: Sequence[str]) -> list[dg.AssetsDefinition]:
    @table_asset(
        PREDICTIONS,
        SUBJECT_GROUPS,
        MODELS,
        key_prefix="imported",
        group_name="imported",
        partitions_def=IMPORT_PARTITIONS,
        source_keys=select_source_keys(study, study.imports),
        settings={"sources": study.imports},
        get_external_state=partial(find_speaker_files, study.imports),
        summarize=lambda predictions: {"people": predictions["subject"].n_unique()},
    )
    def imported_predictions(
        context: PartitionContext, sources: Sequence[ImportSource]
    ) -> tuple[pl.DataFrame, ...]:
        source = next(source for source in sources if source.name == context.partition["cohort"])
        if source.path.is_dir():
            predictions, groups = read_prediction_directory(source.path)
            models = predictions.select("task", "setting", "fold", "seed").unique(maintain_order=True)
        else:
            predictions, groups = _read_file(source, LakeLayout(context.lake_root))
            columns = source.model_dump(exclude={"name", "path"}, exclude_none=True)
            models = pl.DataFrame({"parameters": [json.dumps(columns)]})
        model = pl.lit(source.name)
        models = models.with_columns(model=model, status=pl.lit("ok"), control=False, note=pl.lit(_NOTE))
        return predictions.with_columns(model=model), groups, models

    return [imported_predictions]


def _read_file(source: ImportSource, lake: LakeLayout) -> tuple[pl.DataFrame, pl.DataFrame]:
    try:
        return read_import(source)
    except InputError as error:
        if source.path.parent == lake.inbox:
            raise InputError(to_inbox_message(str(error))) from None
        raise
