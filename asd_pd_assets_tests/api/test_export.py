import json
import shutil

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from asd_pd_assets import InputError, Lake, add_speech, export_predictions, refresh
from asd_pd_assets.study.file import add_sources, set_value
from asd_pd_assets.study.sections.imports import ImportSource
from asd_pd_assets_tests.factories.corpora import write_manifest, write_neurovoz
from asd_pd_assets_tests.factories.lakes import shrink_study
from asd_pd_assets_tests.shared_data import require_shared_path

pytestmark = pytest.mark.slow


def import_directory(lake, directory):
    add_sources(lake, "imports", [ImportSource(name="external", path=directory)])
    refresh(lake)


def test_export_predictions_round_trips_through_import(tmp_path):
    lake, output_directory, model = tmp_path / "lake", tmp_path / "out", "recording_conditions"
    add_speech(lake, write_neurovoz(tmp_path / "voz", range(16, 23), range(110, 115)))
    add_speech(
        lake, write_manifest(tmp_path / "clinic.csv", 6, 6, later=2, tasks=("vowel", "sentence")), name="=1+1"
    )
    shrink_study(lake)
    set_value(lake, "speech.seeds", [7, 3])
    set_value(lake, "speech.settings", ["early_pd", "all_stage"])
    refresh(lake)
    result = export_predictions(lake, output_directory, model=model)
    assert result.prediction_count == Lake(lake).table("predictions").filter(model=model, split="test").height
    import_directory(lake, output_directory)

    for name in ("predictions", "speech_summary", "subject_groups"):
        table = Lake(lake).table(name)
        original = table.filter(benchmark="speech", **({} if name == "subject_groups" else {"model": model}))
        if name == "subject_groups":  # Training-only speakers are not exported.
            original = original.join(Lake(lake).table("predictions"), ["task", "subject"], how="semi")
        imported = table.filter(benchmark="imported")
        frames = (frame.drop("benchmark", "cohort", "model", strict=False) for frame in (original, imported))
        assert_frame_equal(*frames, check_row_order=False, check_exact=name != "speech_summary")
    strata = Lake(lake).table("speech_summary").filter(benchmark="imported")["stratum"]
    assert set(strata) == {"all", "NeuroVoz", "=1+1", "female", "male"}

    fold_directory = output_directory / "run_5seeds_allPDval/folds_tsv_SENTENCES/run_1/fold_1"
    written = "".join(
        path.read_text()
        for path in sorted(fold_directory.parent.glob("*/Neurovoz_and_PC_GITA_detailed_results.tsv"))
    )
    assert written.startswith("ID\tAUDIOFILE\tDIAGNOSIS\tprobability\ttrue_label\tpredicted_label\n'=1+1/s")
    assert "\tneurovoz_data/audios_fortrain/PD_SENTENCES_00" in written
    assert json.loads((fold_directory / "tuned_thresholds.json").read_text())["seed"] == 3
    assert (fold_directory.parents[1] / "average_subjectlevel_sentences_k3.tsv").exists()

    with pytest.raises(InputError, match="--overwrite"):
        export_predictions(lake, output_directory, model=model)
    with pytest.raises(InputError, match="no speech predictions of 'other'"):
        export_predictions(lake, output_directory, model="other")
    notes = fold_directory.parents[1] / "average_notes.txt"
    notes.write_text("user content")
    set_value(lake, "speech.seeds", [7])
    refresh(lake)
    export_predictions(lake, output_directory, model=model, overwrite=True)
    assert fold_directory.exists()
    assert not fold_directory.parent.with_name("run_2").exists()
    assert notes.read_text() == "user content"
    unowned_run = shutil.copytree(fold_directory.parent, fold_directory.parent.with_name("run_3"))
    with pytest.raises(InputError, match=r"run_3.* is not from an earlier export"):
        export_predictions(lake, output_directory, model=model, overwrite=True)
    assert unowned_run.exists()


def test_export_predictions_reproduces_published_summaries(tmp_path, run_cli):
    archive = require_shared_path("data/speech/reca_pd_predictions")
    import_directory(tmp_path / "lake", archive)
    stdout = run_cli("export", tmp_path / "out", "--model", "external")
    assert "test predictions of external" in stdout
    summaries = list(archive.rglob("average_*"))
    assert len(summaries) == 4
    for published in summaries:
        exported = tmp_path / "out" / published.relative_to(archive)
        if published.suffix == ".txt":
            assert exported.read_text().splitlines()[5:] == published.read_text().splitlines()[5:]
        else:
            # The archive lacks most thresholds, which speaker-level F1 needs.
            actual, expected = (
                pl.read_csv(path, separator="\t").drop("Mean_F1", "Delta_F1")
                for path in (exported, published)
            )
            assert actual.equals(expected)
