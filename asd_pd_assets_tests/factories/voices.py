"""Source-filter voices whose pitch, loudness, formants and open quotient are known."""

import numpy as np
import soundfile
from scipy.signal import lfilter

RATE = 16_000
FORMANTS = (700, 1200, 2600, 3500, 4500)


def compute_glottal_pulse(phase, open_quotient):
    """Return Rosenberg's pulse, which rises for two thirds of the open phase and falls in the rest."""
    rise, fall = open_quotient * 2 / 3, open_quotient / 3
    opening, closing = (1 - np.cos(np.pi * phase / rise)) / 2, np.cos(np.pi * (phase - rise) / (2 * fall))
    return np.select([phase < rise, phase < open_quotient], [opening, closing])


def generate_voice(seconds=1.5, *, pitch=120.0, loudness=1.0, formants=FORMANTS, open_quotient=0.6, seed=0):
    """Return the samples of a vowel. `pitch` and `loudness` are numbers or functions of time."""
    time = np.arange(round(seconds * RATE)) / RATE
    frequency = pitch(time) if callable(pitch) else np.full(len(time), pitch)
    signal = np.diff(compute_glottal_pulse(np.cumsum(frequency) / RATE % 1, open_quotient), prepend=0)
    for formant in formants:
        radius = np.exp(-np.pi * 90 / RATE)
        signal = lfilter([1], [1, -2 * radius * np.cos(2 * np.pi * formant / RATE), radius**2], signal)
    signal = signal / np.abs(signal).max() * (loudness(time) if callable(loudness) else loudness)
    return (0.5 * signal + np.random.default_rng(seed).normal(0, 1e-5, len(time))).astype(np.float32)


def write_corpus(directory, speakers, *, takes=1, seconds=(0.4, 0.6), corpora=("north",)):
    """Write vowels and a manifest, and return its path. Patients are older and have breathier voices."""
    directory.mkdir(parents=True, exist_ok=True)
    rng, lines = np.random.default_rng(0), ["path,speaker,label,task,sex,age,corpus"]
    for speaker in range(speakers):
        label, sex, corpus = speaker % 2, "FM"[speaker // 2 % 2], corpora[speaker // 4 % len(corpora)]
        age = rng.integers(45, 70) + 8 * label
        for take in range(takes):
            samples = generate_voice(rng.uniform(*seconds), pitch=rng.uniform(100, 220))
            breath = rng.normal(0, rng.uniform(0.002, 0.02) + 0.012 * label, len(samples))
            soundfile.write(directory / f"{speaker}_{take}.wav", samples + breath, RATE)
            lines.append(f"{speaker}_{take}.wav,s{speaker},{label},vowel,{sex},{age},{corpus}")
    (directory / "manifest.csv").write_text("\n".join(lines))
    return directory / "manifest.csv"
