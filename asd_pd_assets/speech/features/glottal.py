"""The glottal flow by iterative adaptive inverse filtering, and 14 features of its cycles."""

from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from asd_pd_assets.speech.data.audio import SAMPLE_RATE
from asd_pd_assets.speech.features.contours import PitchTrack, Signal, compute_mean, compute_std
from asd_pd_assets.speech.features.names import FEATURE_GROUPS, GLOTTAL_MEASURES

FRAME_LENGTH, FRAME_HOP = 400, 80  # In samples: 25 ms and 5 ms.
TRACT_ORDER, SOURCE_ORDER = 18, 4
WINDOW_SECONDS, WINDOW_HOP_SECONDS = 0.2, 0.05
MIN_CYCLE_LENGTH, MAX_CYCLE_LENGTH = SAMPLE_RATE // 500, SAMPLE_RATE // 50
FFT_SIZE = 4096
FRAME_BATCH_SIZE = 1000  # Bounds the memory for long recordings.


def compute_glottal_features(signal: Signal, track: PitchTrack, pulses: Signal) -> dict[str, float]:
    flow = estimate_glottal_flow(signal)
    cycles = np.array(_find_cycles(flow, pulses), int).reshape(-1, 2)
    measures = np.array([_measure_cycle(flow, start, end) for start, end in cycles]).reshape(-1, 4)
    cycle_starts, voiced_times = cycles[:, 0] / SAMPLE_RATE, track.times[track.frequencies > 0]
    windows = []
    last_start = max(len(signal) / SAMPLE_RATE - WINDOW_SECONDS, WINDOW_HOP_SECONDS)
    for window_start in np.arange(0, last_start, WINDOW_HOP_SECONDS):
        span = (window_start, window_start + WINDOW_SECONDS)
        window_measures = measures[slice(*np.searchsorted(cycle_starts, span))]
        if len(window_measures) and np.ptp(np.searchsorted(voiced_times, span)) >= 5:
            _, naq, qoq, hrf = window_measures.mean(axis=0)
            gci_std, naq_std, qoq_std, hrf_std = window_measures.std(axis=0)
            windows.append((gci_std, naq, naq_std, qoq, qoq_std, hrf, hrf_std))
    by_measure = np.array(windows).reshape(-1, len(GLOTTAL_MEASURES)).T
    values = [*map(compute_mean, by_measure), *map(compute_std, by_measure)]
    return dict(zip(FEATURE_GROUPS["glottal"], values, strict=True))


def estimate_glottal_flow(signal: Signal) -> Signal:
    """Return the flow with unit peak, signed so that glottal closure is its steep falling edge."""
    from scipy.signal import butter, sosfiltfilt

    padded = np.pad(signal, (FRAME_LENGTH + TRACT_ORDER, FRAME_LENGTH))
    frames = sliding_window_view(padded, FRAME_LENGTH + TRACT_ORDER)[::FRAME_HOP]
    derivative, taper = np.zeros(len(padded)), np.hanning(FRAME_LENGTH + 1)[:-1]
    for start in range(0, len(frames), FRAME_BATCH_SIZE):
        batch = _remove_vocal_tract(frames[start : start + FRAME_BATCH_SIZE]) * taper
        for index, frame in enumerate(batch, start):
            derivative[index * FRAME_HOP : index * FRAME_HOP + FRAME_LENGTH] += frame
    derivative = derivative[FRAME_LENGTH : FRAME_LENGTH + len(signal)]
    # Zero-phase filtering removes the integral's drift without skewing the pulses.
    flow = sosfiltfilt(butter(2, 30, "highpass", fs=SAMPLE_RATE, output="sos"), np.cumsum(derivative))
    polarity = -1 if np.sum(np.diff(flow) ** 3) > 0 else 1
    return polarity * flow / max(np.abs(flow).max(), 1e-12)


def _remove_vocal_tract(frames: Signal) -> Signal:
    """Return the flow derivative per frame. Each row of `frames` starts with TRACT_ORDER past samples."""
    from scipy.signal import lfilter

    def apply_inverse_filter(reference: Signal, order: int) -> Signal:
        history = sliding_window_view(frames[:, TRACT_ORDER - order :], order + 1, axis=1)
        return np.einsum("ftk,fk->ft", history, _fit_prediction_filter(reference, order)[:, ::-1])

    def integrate_leaky(derivative: Signal) -> Signal:
        return lfilter([1], [1, -0.99], derivative)

    without_tilt = apply_inverse_filter(frames[:, TRACT_ORDER:], 1)
    initial_flow = integrate_leaky(apply_inverse_filter(without_tilt, TRACT_ORDER))
    without_source = integrate_leaky(apply_inverse_filter(initial_flow, SOURCE_ORDER))
    return apply_inverse_filter(without_source, TRACT_ORDER)


def _fit_prediction_filter(frames: Signal, order: int) -> Signal:
    """Return each frame's linear-prediction error filter of `order`, by the autocorrelation method."""
    windowed = frames * np.hanning(FRAME_LENGTH)
    autocorrelation = np.stack(
        [np.vecdot(windowed[:, lag:], windowed[:, : FRAME_LENGTH - lag]) for lag in range(order + 1)], 1
    )
    # Regularization, without which silence and band-limited audio give a singular matrix.
    autocorrelation[:, 0] = autocorrelation[:, 0] * (1 + 1e-9) + 1e-20
    toeplitz_indices = np.abs(np.subtract.outer(np.arange(order), np.arange(order)))
    solution = np.linalg.solve(autocorrelation[:, toeplitz_indices], -autocorrelation[:, 1:, None])[..., 0]
    return np.hstack([np.ones((len(frames), 1)), solution])


def _find_cycles(flow: Signal, pulses: Signal) -> list[tuple[int, int]]:
    """Return the `(start, end)` sample indices of each cycle, from one glottal closure to the next.

    Praat's pulses have a constant phase within a voiced run, so one offset per run shifts them to the
    minimum derivative of its mean cycle.
    """
    pulse_indices: NDArray[np.int_] = np.round(pulses * SAMPLE_RATE).astype(int)
    derivative, cycles = np.diff(flow), []
    for run in np.split(pulse_indices, np.flatnonzero(np.diff(pulse_indices) > MAX_CYCLE_LENGTH) + 1):
        if len(run) > 2:
            offsets = np.arange(int(np.median(np.diff(run))))
            closures = run + derivative.take(run[:-1, None] + offsets, mode="clip").mean(axis=0).argmin()
            cycles += [
                (start, end)
                for start, end in pairwise(closures)
                if end - start >= MIN_CYCLE_LENGTH and end < len(flow)
            ]
    return cycles


def _measure_cycle(flow: Signal, start: int, end: int) -> tuple[float, float, float, float]:
    """Return a cycle's period in seconds, amplitude quotient, quasi-open quotient and harmonic richness."""
    period = end - start
    pulse = flow[start : end + 1] - np.linspace(flow[start], flow[end], period + 1)
    peak = int(pulse.argmax())
    below_half = np.flatnonzero(pulse <= pulse[peak] / 2)
    open_width = (
        below_half[below_half >= peak][0] - below_half[below_half <= peak][-1] - 1 if pulse[peak] > 0 else 0
    )
    # DisVoice divides by the peak of the flow, whereas the standard NAQ uses the peak of its derivative.
    magnitude = max(np.abs(flow[start : end + SAMPLE_RATE // 2000]).max(), 1e-12)
    segment = flow[max(start - period, 0) : end + period]
    # Richness is a ratio of decibels. Normalizing the amplitude keeps its divisor away from 0 in weak cycles.
    segment = (segment - segment.mean()) / max(np.ptp(segment), 1e-12)
    spectrum = np.abs(np.fft.rfft(segment * np.hamming(len(segment)), FFT_SIZE))
    harmonics = np.arange(1, 5000 * period / SAMPLE_RATE) * FFT_SIZE / period
    levels = 20 * np.log10(spectrum[np.round(harmonics).astype(int)] + 1e-12)
    richness = levels[1:].sum() / levels[0]
    return period / SAMPLE_RATE, pulse[peak] / (magnitude * period), open_width / period, richness
