"""Two small corpora and a private cohort of synthetic voices. Patients have tremor and breathiness."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from asd_pd_assets.study.simulated import PRIVATE_CORPUS, SPEECH_MANIFESTS

_SAMPLE_RATE = 16_000
# The counts of early patients, later-stage patients and controls in each corpus.
_SPEAKER_COUNTS = {"north": (5, 3, 6), "south": (5, 3, 6), PRIVATE_CORPUS: (4, 0, 0)}
_RECORDINGS_PER_SPEAKER = {"ddk": 1, "vowel": 2, "sentence": 2}
_FORMANTS = {"a": (750, 1250, 2600), "i": (320, 2200, 2900), "o": (480, 900, 2500), "e": (480, 1850, 2600)}


def write_corpora(directory: Path) -> None:
    import soundfile

    rng = np.random.default_rng(0)
    for corpus, (early_count, later_count, control_count) in _SPEAKER_COUNTS.items():
        manifest_path = directory / SPEECH_MANIFESTS[corpus]
        (manifest_path.parent / corpus).mkdir(parents=True, exist_ok=True)
        rows = ["path,speaker,label,task,sex,age,stage,years"]
        clinical_fields = ["1.5,2"] * early_count + ["3,9"] * later_count + [","] * control_count
        severities = [0.6] * early_count + [1.0] * later_count + [0.1] * control_count
        for index, (stage_and_years, severity) in enumerate(zip(clinical_fields, severities, strict=True)):
            speaker, label = f"s{index + 1:02}", "PD" if index < early_count + later_count else "HC"
            sex = "FM"[(index + (corpus == "south")) % 2]
            # Both classes have the same mean age, so that only the voice separates them.
            age = 56 + 3 * ((3 * index + 1) % 8 if label == "PD" else index - 7)
            pitch = rng.normal(200 if sex == "F" else 120, 10)
            impairment = max(0.0, rng.normal(severity, 0.17))
            for task, recording_count in _RECORDINGS_PER_SPEAKER.items():
                if corpus == PRIVATE_CORPUS and task == "sentence":
                    continue
                for number in range(1, recording_count + 1):
                    path = f"{corpus}/{speaker}_{task}{number}.wav"
                    samples = _simulate_recording(task, pitch, impairment, rng)
                    soundfile.write(manifest_path.parent / path, samples, _SAMPLE_RATE)
                    rows.append(f"{path},{speaker},{label},{task},{sex},{age},{stage_and_years}")
        manifest_path.write_text("\n".join(rows) + "\n", encoding="utf-8")


def _simulate_recording(
    task: str, pitch: float, impairment: float, rng: np.random.Generator
) -> NDArray[np.float64]:
    if task == "vowel":
        segments = [_simulate_vowel("a", rng.uniform(0.8, 1.0), pitch, impairment, rng)]
    else:
        segments = []
        for index, vowel in enumerate("aaaaa" if task == "ddk" else "oeai"):
            intonation = 1 if task == "ddk" else 1 + 0.15 * (1 - 0.7 * impairment) * np.sin(2 * index)
            pause_seconds = 0.18 if task == "sentence" and index in (1, 2) else 0.04
            segments += [
                np.zeros(int(_SAMPLE_RATE * pause_seconds)),
                rng.normal(0, 0.2, _SAMPLE_RATE // 80),
                _simulate_vowel(vowel, rng.uniform(0.11, 0.15), pitch * intonation, impairment, rng),
            ]
    voice = np.concatenate(segments)
    background_noise = rng.normal(0, rng.uniform(0.001, 0.003), len(voice))
    return np.asarray(voice * rng.uniform(0.04, 0.12) + background_noise)


def _simulate_vowel(
    vowel: str, seconds: float, pitch: float, impairment: float, rng: np.random.Generator
) -> NDArray[np.float64]:
    """Return glottal pulses and aspiration noise, filtered by the formants of `vowel`, at unit power."""
    time = np.arange(int(_SAMPLE_RATE * seconds)) / _SAMPLE_RATE
    tremor = np.sin(2 * np.pi * 5.5 * time + rng.uniform(0, 2 * np.pi))
    jitter = np.interp(time, time[::80], rng.normal(0, 0.003 + 0.02 * impairment, len(time[::80])))
    phase = np.cumsum(pitch * (1 + 0.04 * impairment * tremor + jitter)) / _SAMPLE_RATE % 1
    flow = np.where(phase < 0.6, np.sin(np.pi * (phase / 0.6) ** 2), 0) * (1 + 0.3 * impairment * tremor)
    pulses = np.diff(flow, prepend=0)
    source = pulses / pulses.std() + rng.normal(0, 0.02 + 0.35 * impairment, len(time))
    frequency = np.fft.rfftfreq(len(time), 1 / _SAMPLE_RATE)
    response = np.prod([f**2 / (f**2 - frequency**2 + 110j * frequency) for f in _FORMANTS[vowel]], axis=0)
    voice = np.fft.irfft(np.fft.rfft(source) * response, len(time))
    return np.asarray(voice / voice.std() * np.minimum(1, np.minimum(time, time[::-1]) / 0.01))
