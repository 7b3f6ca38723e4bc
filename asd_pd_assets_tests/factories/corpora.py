"""PC-GITA and NeuroVoz trees with the real speaker counts and irregularities, and noise as audio."""

import csv
import io
import zlib

import numpy as np
import polars as pl
import soundfile

from asd_pd_assets.speech.corpora.sources import combine_sources, detect_source, read_source
from asd_pd_assets.study.sections.speech import EarlyStage, SpeechSource

PC_GITA_PATIENTS = [n for n in range(1, 60) if n not in (4, 12, 18, 19, 28, 33, 36, 40, 44)]
PC_GITA_CONTROLS = [n for n in range(1, 58) if n not in (2, 9, 32, 36, 38, 55, 56)]
PC_GITA_EARLY = (1, 2, 6, 15, 22, 23, 26, 27, 47, 49, 50, 51, 53, 56)
NEUROVOZ_PATIENTS, NEUROVOZ_CONTROLS = range(4, 57), range(60, 115)
NEUROVOZ_EARLY = range(4, 20)
NEUROVOZ_SENTENCES = (
    *("ABLANDADA", "ACAMPADA", "BARBAS", "BURRO", "CALLE", "CARMEN", "DIABLO", "GANGA", "MANGA", "PAN_VINO"),
    *("PATATA_BLANDA", "PERRO", "PETACA_BLANCA", "PIDIO", "SOMBRA", "TOMAS"),
)
TASK_DIRECTORIES = {
    "ddk": "folds_tsv_DDK_ANALYSIS_PATAKA",
    "vowel": "folds_tsv_SUSTAINED-VOWELS_onlyA123",
    "sentence": "folds_tsv_SENTENCES",
}


def write_noise(path, seconds=0.11, rate=8000):
    """Write Gaussian noise seeded by `path`, so that every file differs, and return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(zlib.crc32("/".join(path.parts[-3:]).encode()))
    content = io.BytesIO()
    soundfile.write(content, rng.normal(0, 0.1, int(seconds * rate)), rate, format=path.suffix[1:])
    path.write_bytes(content.getvalue())
    return path


def write_pc_gita(root, patients=PC_GITA_PATIENTS, controls=PC_GITA_CONTROLS):
    rows = []
    for is_patient, numbers in ((True, patients), (False, controls)):
        group = "PD" if is_patient else "HC"
        for number in numbers:
            name = f"AVPEPUDEA{'' if is_patient else 'C'}{number:04}"
            stage, years = (2, 5) if number in PC_GITA_EARLY else ((2.5, 0.4), (2, 5.5), (3, 43))[number % 3]
            clinical = (30, 1, stage) if is_patient else (None,) * 3
            rows.append(
                (f"{name} ", *clinical, "MF"[number % 2], 40 + number % 30, years if is_patient else None)
            )
            for take in "123":
                write_noise(
                    root
                    / "Vowels"
                    / ("Patologicas" if is_patient else "Control")
                    / "A"
                    / f"{name}a{take}.wav"
                )
            write_noise(root / "DDK analysis/pataka/sin normalizar" / group / f"{name}_pataka.wav")
            for item in ("laura", "loslibros", "luisa", "micasa", "omar", "rosita"):
                write_noise(root / "sentences" / item / "sin normalizar" / group / f"{name}_{item}.wav")
            for index, item in enumerate(("viste", "juan", "triste", "preocupado"), 1):
                spelled_item = item.replace("preo", "pre") if number in (6, 18, 20) else item
                write_noise(
                    root
                    / f"sentences2/{index}_{item}/non-normalized"
                    / group.lower()
                    / f"{name}_{spelled_item}.wav"
                )
    for ignored_path in (
        "Vowels/Control/E/AVPEPUDEAC0001e1.wav",
        "modulated vowels/hc/A/AVPEPUDEAC0001_a.wav",
        "Words/Control/petaka/AVPEPUDEAC0001petaka.wav",
        "DDK analysis/petaka/sin normalizar/pd/AVPEPUDEA0001_petaka.wav",
        "DDK analysis/ta-ta-ta/sin normalizar/pd/AVPEPUDEA0001-ta.wav",
        "read text/ayerfuialmedico/sin normalizar/pd/AVPEPUDEA0001readtext.wav",
        "DDK analysis/pataka/sin normalizar/las que sobraron/AVPEPUDEA0001_pataka.wav",
        "sentences/laura/sin normalizar/Los_que_sobraron/AVPEPUDEA0001_laura.wav",
        "sentences/laura/normalizado/PD/AVPEPUDEA0001_laura.wav",
        "DDK analysis/pataka/sin normalizar/NO UPDRS/AVPEPUDEA0004_pataka.wav",
    ):
        write_noise(root / ignored_path)
    header = [
        "RECODING ORIGINAL NAME",
        "UPDRS",
        "UPDRS-speech",
        "H/Y",
        "SEX",
        " AGE",
        "time after diagnosis ",
    ]
    sheet = pl.DataFrame(rows, header, orient="row", infer_schema_length=None)
    sheet.write_excel(root / "Copia de PCGITA_metadata.xlsx", worksheet="PD+HC")
    return root


def write_neurovoz(root, patients=NEUROVOZ_PATIENTS, controls=NEUROVOZ_CONTROLS):
    (root / "metadata").mkdir(parents=True)
    for group, numbers in (("PD", patients), ("HC", controls)):
        rows = [
            ["Observations", " ID", "Group", "Sex", "Age", "Diagnosis", "H-Y Stadium", "Time Disease (years)"]
        ]
        for number in numbers:
            items = [*("A1", "A2", "A3")[: 2 + (number % 4 == 0)], "PATAKA", "FREE", *NEUROVOZ_SENTENCES]
            missing = {82: ["CARMEN"], 64: ["A2", "A3"], 90: ["PATAKA"]}.get(number, [])
            clinical = (
                (1.5, 3) if number in NEUROVOZ_EARLY else {20: ("", 2), 21: (2, "")}.get(number, (3, 8))
            )
            sex, age = "" if number == 114 else f"{number % 2}.0", "" if number == 70 else 50.0 + number % 25
            for item in items:
                if item not in missing:
                    write_noise(root / "audios" / f"{group}_{item}_{number:04}.wav")
                    rows.append(
                        [
                            'hoarse, "tired"',
                            number,
                            group,
                            sex,
                            age,
                            "x",
                            *(clinical if group == "PD" else ("", "")),
                        ]
                    )
        with (root / "metadata" / f"metadata_{group.lower()}.csv").open("w", newline="") as file:
            csv.writer(file).writerows(rows)
    (root / "audios" / "._HC_A1_0060.wav").write_bytes(b"\0\5\26\7")
    (root / "grbas").mkdir()
    return root


def get_corpora_directory(tmp_path_factory):
    """Return a directory with `gita/` and `voz/`. All tests share it, so it must not be modified."""
    root = tmp_path_factory.getbasetemp() / "corpora"
    if not root.exists():
        write_pc_gita(root / "gita" / "PC-GITA_per_task_44100Hz")
        write_neurovoz(root / "voz" / "zenodo_upload")
    return root


def write_manifest(path, patients=6, controls=6, *, later=0, tasks=("vowel",), stages=True):
    """Write `patients` early patients, `later` later-stage ones and `controls`, as s01, s02 and so on."""
    rows = ["path,speaker,label,task,sex,age,stage,years"]
    kinds = [("PD", "2,1.5")] * patients + [("PD", "3,9")] * later + [("HC", ",")] * controls
    for number, (label, clinical) in enumerate(kinds, 1):
        for task in tasks:
            file = f"{path.stem}/s{number:02}_{task}.wav"
            write_noise(path.parent / file)
            demographics = f"{'FM'[number % 2]},{60 + number % 7}"
            rows.append(f"{file},s{number:02},{label},{task},{demographics},{clinical if stages else ','}")
    path.write_text("\n".join(rows) + "\n")
    return path


def create_speech_source(path, **fields):
    kind, root = detect_source(path)
    return SpeechSource(name=path.stem, path=root, kind=kind, **fields)


def read_speech_sources(*sources):
    """Return the `speakers` and `speech_files` rows of `sources`, each a SpeechSource or a path."""
    sources = [
        source if isinstance(source, SpeechSource) else create_speech_source(source) for source in sources
    ]
    return combine_sources([(source, read_source(source)) for source in sources], EarlyStage())


def select_recordings(files, task):
    """Return the usable `files` of `task` as recordings with distinct digests, without decoding them."""
    return files.filter(pl.col("reason").is_null(), task=task).select("subject", "item", digest="item")


def write_official_splits(root, task, members, speakers, subdirectory="train_and_val"):
    """Write the `recording_folds` rows `members` as official lists."""
    rows = members.join(speakers["subject", "speaker", "label"], "subject").select(
        "fold",
        "setting",
        "split",
        ID="speaker",
        AUDIOFILE="/server/pcgita_data/audios_fortrain/" + pl.col("item").str.split("/").list.last(),
        DIAGNOSIS=pl.col("label").replace_strict({1: "Parkinson", 0: "Healthy"}),
    )
    lists = {
        f"{subdirectory}/train": ("all_pd", "train"),
        f"{subdirectory}/train_allPDsubset": ("all_pd_subset", "train"),
        f"{subdirectory}/train_earlybalance": ("early_pd", "train"),
        f"{subdirectory}/val_early6PD6HC": ("all_pd", "validation"),
        f"{subdirectory}/val_all6PD6HC": ("all_stage", "validation"),
        "test_early6PD6HC": ("all_pd", "test"),
        "test_all6PD6HC": ("all_stage", "test"),
    }
    for fold in range(1, 6):
        for name, (setting, split) in lists.items():
            list_rows = rows.filter(fold=fold, setting=setting, split=split)["ID", "AUDIOFILE", "DIAGNOSIS"]
            list_rows.write_csv(
                _create_parent_directory(root / TASK_DIRECTORIES[task] / f"fold_{fold}/{name}.tsv"),
                separator="\t",
            )
            if "early6" in name:
                list_rows["ID", "DIAGNOSIS"].unique().write_csv(
                    _create_parent_directory(root / f"folds_csv/fold_{fold}/{name}.csv")
                )
    (root / TASK_DIRECTORIES[task] / "fold_1/bak4HC.tsv").write_text("stray")
    return root


def _create_parent_directory(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
