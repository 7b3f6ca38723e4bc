"""The normalized waveform, for end-to-end models."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from asd_pd_assets.compute.task import Arrays
from asd_pd_assets.speech.data.audio import SAMPLE_RATE, load_audio


def extract_features(path: Path) -> Arrays:
    return {"samples": load_audio(path)}


def crop_waveform(
    samples: NDArray[np.float32], seconds: float, *, random_offset: bool = False
) -> NDArray[np.float32]:
    """Return `seconds` of `samples`, zero-padded on the right. The offset is 0 unless `random_offset`."""
    length = round(seconds * SAMPLE_RATE)
    start = np.random.randint(max(len(samples) - length, 0) + 1) if random_offset else 0
    cropped = samples[start : start + length]
    return np.pad(cropped, (0, length - len(cropped)))
