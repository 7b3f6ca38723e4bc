"""Recording conditions, measured on the samples before normalization."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from asd_pd_assets.speech.data.audio import Samples, decode_audio

CONDITIONS = ("duration", "loudness", "clipping", "bandwidth", "treble", "dc_offset")
_MIN_POWER = 1e-14  # -140 dB, below the resolution of 24-bit audio.


def read_conditions(path: Path) -> dict[str, float]:
    return measure_conditions(*decode_audio(path))


def measure_conditions(samples: Samples, sample_rate: int) -> dict[str, float]:
    """Return the value of each of CONDITIONS, in that order."""
    frequencies, power = _compute_power_spectrum(samples, sample_rate)
    return {
        "duration": len(samples) / sample_rate,
        "loudness": _to_decibels(np.mean(np.square(samples), dtype=np.float64)),
        "clipping": float(np.mean(np.abs(samples) >= 0.99)),
        "bandwidth": float(frequencies[power >= power.max() * 1e-6][-1]),
        # Telephone audio is band-limited to 4 kHz, but lines differ in attenuation near that limit.
        "treble": _to_decibels(power[frequencies > 3000].sum() / max(power.sum(), _MIN_POWER)),
        "dc_offset": _to_decibels(np.mean(samples, dtype=np.float64) ** 2),
    }


def _to_decibels(power: float) -> float:
    return float(10 * np.log10(max(power, _MIN_POWER)))


def _compute_power_spectrum(
    samples: Samples, sample_rate: int
) -> tuple[NDArray[np.floating], NDArray[np.float64]]:
    """Return frequencies and their power, summed over 64 ms frames in batches to bound memory use."""
    frame_length = int(0.064 * sample_rate)
    frames = samples[: len(samples) // frame_length * frame_length].reshape(-1, frame_length)
    power = np.zeros(frame_length // 2 + 1)
    for start in range(0, len(frames), 256):
        batch = frames[start : start + 256]
        centred = batch - batch.mean(axis=1, keepdims=True)
        power += (np.abs(np.fft.rfft(centred * np.hanning(frame_length))) ** 2).sum(axis=0)
    return np.fft.rfftfreq(frame_length, 1 / sample_rate), power
