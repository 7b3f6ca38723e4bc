import shutil

import polars as pl
import pytest

from asd_pd_assets.errors import InputError
from asd_pd_assets_tests.factories.corpora import (
    PC_GITA_EARLY,
    get_corpora_directory,
    read_speech_sources,
    write_neurovoz,
    write_noise,
    write_pc_gita,
)
from asd_pd_assets_tests.shared_data import require_shared_path


def count_files_by_task(files):
    return dict(files.filter(pl.col("reason").is_null())["task"].value_counts().rows())


def test_pc_gita_reads_distributed_layout(tmp_path_factory):
    speakers, files = read_speech_sources(get_corpora_directory(tmp_path_factory) / "gita")
    assert (len(speakers), speakers["label"].sum()) == (100, 50)
    assert speakers.filter("early")["speaker"].to_list() == [f"AVPEPUDEA{n:04}" for n in PC_GITA_EARLY]
    assert count_files_by_task(files) == {"vowel": 300, "ddk": 100, "sentence": 1000}
    paths = dict(files["item", "path"].rows())
    assert paths["PC-GITA/PD_SENTENCES_AVPEPUDEA0006_PREOCUPADO.wav"].endswith("0006_precupado.wav")
    assert paths["PC-GITA/PD_SUSTAINED-VOWELS_AVPEPUDEA0027_A1.wav"].endswith("A/AVPEPUDEA0027a1.wav")
    assert "sin normalizar/PD" in paths["PC-GITA/PD_SENTENCES_AVPEPUDEA0001_LAURA.wav"]
    assert files.drop_nulls("reason")["subject"].to_list() == ["PC-GITA/AVPEPUDEA0004"]


def test_neurovoz_reads_distributed_layout(tmp_path_factory):
    speakers, files = read_speech_sources(get_corpora_directory(tmp_path_factory) / "voz")
    assert (len(speakers), speakers["label"].sum(), speakers["early"].sum()) == (108, 53, 16)
    assert count_files_by_task(files) == {"vowel": 2 * 108 + 28 - 2, "ddk": 107, "sentence": 16 * 108 - 1}
    sexes = dict(speakers["speaker", "sex"].rows())
    assert (sexes["0004"], sexes["0005"], sexes["0114"]) == ("female", "male", None)
    assert "NeuroVoz/HC_SENTENCES_0083_PAN_VINO.wav" in files["item"]


def test_pc_gita_accepts_underscores_and_csv_metadata(tmp_path):
    root = write_pc_gita(tmp_path, [1, 6], [1])
    expected = read_speech_sources(root)
    (root / "DDK analysis").rename(root / "ddk_analysis")
    sheet = root / "Copia de PCGITA_metadata.xlsx"
    table = pl.read_excel(sheet).rename({"RECODING ORIGINAL NAME": "Recording original name"})
    table.write_csv(root / "PCGITA_metadata.csv", separator=";", decimal_comma=True)
    sheet.unlink()
    speakers, files = read_speech_sources(root)
    assert speakers.equals(expected[0])
    assert files.drop("path").equals(expected[1].drop("path"))


def test_pc_gita_rejects_two_files_for_one_item(tmp_path):
    write_noise(write_pc_gita(tmp_path, [1], [1]) / "Vowels/Control/copy/AVPEPUDEAC0001a1.wav")
    with pytest.raises(InputError, match="one file per item"):
        read_speech_sources(tmp_path)


def test_neurovoz_accepts_alternate_metadata_names_and_rejects_conflicts(tmp_path):
    root = write_neurovoz(tmp_path / "data", [4, 5], [60])
    for group in ("pd", "hc"):
        (root / f"metadata/metadata_{group}.csv").rename(root / f"metadata/data_{group}.csv")
    assert len(read_speech_sources(tmp_path)[0]) == 3
    mislabelled = write_noise(root / "audios/PD_A1_0060.wav")
    with pytest.raises(InputError, match="0060 in the other group"):
        read_speech_sources(tmp_path)
    mislabelled.unlink()
    shutil.copy(root / "metadata/data_pd.csv", root / "metadata/data_hc.csv")
    with pytest.raises(InputError, match="0004 is both"):
        read_speech_sources(tmp_path)


def test_unknown_directory_error_suggests_manifest(tmp_path):
    write_noise(tmp_path / "a.wav")
    with pytest.raises(InputError, match="give a manifest"):
        read_speech_sources(tmp_path)


def test_uams_reads_distributed_layout():
    speakers, files = read_speech_sources(require_shared_path("data/speech/uams"))
    assert (len(speakers), speakers["label"].sum(), count_files_by_task(files)) == (81, 40, {"vowel": 81})
    assert speakers["sex", "age"].null_count().row(0) == (0, 0)
