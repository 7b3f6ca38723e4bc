"""Shared by the acoustic features: the pitch track, framing, and statistics that are 0 for empty input."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from asd_pd_assets.speech.data.audio import SAMPLE_RATE

Signal = NDArray[np.float64]
HOP_SECONDS = 0.01  # Between pitch frames.


@dataclass(frozen=True)
class PitchTrack:
    times: Signal  # Each frame's centre, in seconds.
    frequencies: Signal  # In hertz; 0 where unvoiced.

    def find_runs(self, *, voiced: bool) -> list[Signal]:
        """Return the frame times of each contiguous run whose voicing equals `voiced`."""
        is_voiced = self.frequencies > 0
        boundaries = np.flatnonzero(np.diff(is_voiced)) + 1
        starts = np.concatenate([[0], boundaries])
        runs = zip(np.split(self.times, boundaries), is_voiced[starts], strict=True)
        return [times for times, is_run_voiced in runs if is_run_voiced == voiced]


def extract_frames(signal: Signal, times: Signal, seconds: float) -> Signal:
    """Return one row per element of `times`: `seconds` of `signal`, centred on that time."""
    half_length = round(seconds * SAMPLE_RATE / 2)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(signal, half_length), 2 * half_length)
    return windows[np.round(times * SAMPLE_RATE).astype(int)]


def compute_energy_db(frames: Signal) -> Signal:
    return 10 * np.log10(np.maximum(np.mean(frames**2, axis=1), 1e-20))


def compute_mean(values: ArrayLike) -> float:
    return float(np.mean(np.asarray(values))) if np.size(values) else 0.0


def compute_std(values: ArrayLike) -> float:
    return float(np.std(np.asarray(values))) if np.size(values) else 0.0
