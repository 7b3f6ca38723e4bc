"""RECA-PD's 35 interpretable features: DisVoice's formulas applied to Praat's pitch, pulses and formants."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from asd_pd_assets.compute.task import Arrays
from asd_pd_assets.speech.data.audio import SAMPLE_RATE, load_audio
from asd_pd_assets.speech.features.contours import (
    HOP_SECONDS,
    PitchTrack,
    Signal,
    compute_energy_db,
    compute_mean,
    compute_std,
    extract_frames,
)
from asd_pd_assets.speech.features.glottal import compute_glottal_features
from asd_pd_assets.speech.features.names import FEATURE_NAMES

MAX_GAP_SECONDS = 0.14  # A longer unvoiced run is a pause.


def extract_features(path: Path) -> Arrays:
    """Return `values`, the features of the audio file `path` in the order of `FEATURE_NAMES`."""
    features = compute_acoustic_features(load_audio(path))
    return {"values": np.array([features[name] for name in FEATURE_NAMES], np.float32)}


def compute_acoustic_features(samples: NDArray[np.floating]) -> dict[str, float]:
    import parselmouth

    signal = samples.astype(np.float64) - samples.mean()
    signal /= max(np.abs(signal).max(), 1e-12)
    sound = parselmouth.Sound(signal, SAMPLE_RATE)
    pitch = sound.to_pitch_ac(time_step=HOP_SECONDS, pitch_floor=60, pitch_ceiling=350)
    track = PitchTrack(pitch.xs(), pitch.selected_array["frequency"])
    return {
        **_compute_articulation(sound),
        **compute_glottal_features(signal, track, _detect_pulses(sound, pitch)),
        **_compute_phonation(signal, track),
        **_compute_prosody(signal, track),
    }


def _detect_pulses(sound: Any, pitch: Any) -> Signal:
    """Return one time in seconds per glottal cycle, at the same phase of each cycle."""
    from parselmouth.praat import call

    pulses = call([sound, pitch], "To PointProcess (cc)")
    return call(pulses, "To Matrix").values[0] if call(pulses, "Get number of points") else np.empty(0)


def _compute_articulation(sound: Any) -> dict[str, float]:
    from parselmouth.praat import call

    formants = sound.to_formant_burg(
        time_step=0.02,
        max_number_of_formants=5,
        maximum_formant=5500,
        window_length=0.02,
        pre_emphasis_from=50,
    )
    f1, f2, f3 = (call(formants, "To Matrix", number).values[0] for number in (1, 2, 3))
    f1, f2 = f1[f3 > 0], f2[f3 > 0]
    return {
        "f1_mean": compute_mean(f1),
        "f2_mean": compute_mean(f2),
        "f1_std": compute_std(f1),
        "f2_std": compute_std(f2),
    }


def _compute_phonation(signal: Signal, track: PitchTrack) -> dict[str, float]:
    times, f0 = track.times[::2], track.frequencies[::2]
    frames = extract_frames(signal, times[f0 > 0], 0.04)
    f0 = f0[f0 > 0]
    peaks = np.abs(frames).max(axis=1)
    return {
        "f0_change_mean": compute_mean(np.diff(f0)),
        "jitter": _compute_local_perturbation(f0),
        "shimmer": _compute_local_perturbation(peaks),
        "apq": _compute_perturbation_quotient(peaks, 12)
        if len(peaks) > 12
        else _compute_local_perturbation(peaks),
        "ppq": _compute_perturbation_quotient(1 / f0, 6) if len(f0) > 6 else 0.0,
        "log_energy": compute_mean(compute_energy_db(frames)),
        "f0_change_std": compute_std(np.diff(f0)),
    }


def _compute_local_perturbation(values: Signal) -> float:
    """Return the mean absolute difference of `values`, as a percentage of their maximum.

    As in DisVoice, the mean includes a final difference of 0.
    """
    return float(100 * np.abs(np.diff(values)).sum() / values.max() / len(values)) if len(values) else 0.0


def _compute_perturbation_quotient(values: Signal, window_length: int) -> float:
    windows = sliding_window_view(values[:-1], window_length)
    deviations = np.abs(windows[:, :-1].mean(axis=1) - windows[:, window_length // 2 - 1])
    return compute_mean(100 * deviations / windows.mean(axis=1))


def _compute_prosody(signal: Signal, track: PitchTrack) -> dict[str, float]:
    # As in DisVoice, the last voiced and the last unvoiced run are dropped, and a statistic needs two runs.
    voiced, unvoiced = track.find_runs(voiced=True)[:-1], track.find_runs(voiced=False)[:-1]
    energies = _drop_single_run(
        [compute_energy_db(extract_frames(signal, run[1:-1], 0.02)) for run in voiced if len(run) > 3]
    )
    gaps = [_compute_duration(run) for run in unvoiced]
    pauses = _drop_single_run([gap for gap in gaps if gap > MAX_GAP_SECONDS])
    mean_pause = compute_mean(pauses)
    mean_voiced = compute_mean(_drop_single_run([_compute_duration(run) for run in voiced]))
    mean_gap = compute_mean(_drop_single_run([gap for gap in gaps if gap <= MAX_GAP_SECONDS]))
    inverse_duration = 1 / (mean_voiced + mean_gap) if mean_pause and mean_voiced and mean_gap else 0.0
    return {
        "f0_mean": compute_mean(track.frequencies[track.frequencies > 0]),
        "f0_std": compute_std(track.frequencies[track.frequencies > 0]),
        "voiced_energy_mean": compute_mean([contour.mean() for contour in energies]),
        "voiced_energy_std": compute_mean([contour.std() for contour in energies]),
        "voiced_rate": len(voiced) * SAMPLE_RATE / len(signal),
        "pause_mean": mean_pause,
        "pause_std": compute_std(pauses),
        "pvu": mean_pause * inverse_duration,
        "uvu": mean_gap * inverse_duration,
        "vvu": mean_voiced * inverse_duration,
    }


def _compute_duration(run: Signal) -> float:
    return round((len(run) - 1) * HOP_SECONDS, 6)


def _drop_single_run(runs: list[Any]) -> list[Any]:
    return runs if len(runs) > 1 else []
