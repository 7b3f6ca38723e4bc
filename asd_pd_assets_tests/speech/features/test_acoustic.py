import numpy as np
import pytest
from pytest import approx

from asd_pd_assets.speech.features.acoustic import compute_acoustic_features
from asd_pd_assets.speech.features.names import FEATURE_GROUPS, FEATURE_NAMES
from asd_pd_assets_tests.factories.voices import FORMANTS, RATE, compute_glottal_pulse, generate_voice

MODULATION_HZ = 3
PHASE_STEP = 2 * np.pi * MODULATION_HZ * 0.02  # Radians between phonation frames.


def create_modulation(center, depth):
    return lambda time: center * (1 + depth * np.sin(2 * np.pi * MODULATION_HZ * time))


def compute_expected_perturbation(depth):
    return 100 * depth * 2 * np.sin(PHASE_STEP / 2) * 2 / np.pi / (1 + depth)


def compute_expected_quotient(depth, window_length):
    """Return the mean absolute deviation of a sinusoid from its moving average, as a percentage."""
    return (
        100
        * depth
        * (1 - np.cos(PHASE_STEP * (np.arange(window_length) - window_length // 2)).mean())
        * 2
        / np.pi
    )


def test_feature_names_match_paper_groups():
    assert [len(names) for names in FEATURE_GROUPS.values()] == [4, 14, 7, 10]
    assert tuple(compute_acoustic_features(generate_voice(0.3))) == FEATURE_NAMES


@pytest.mark.parametrize("pitch", [90, 200])
def test_steady_vowel_has_no_perturbation(pitch):
    samples = generate_voice(pitch=pitch)
    features = compute_acoustic_features(samples)
    assert features["f0_mean"] == approx(pitch, abs=0.2)
    assert features["log_energy"] == approx(
        10 * np.log10(np.mean((samples / abs(samples).max()) ** 2)), abs=0.3
    )
    assert (
        max(features[name] for name in ("f0_std", "jitter", "shimmer", "apq", "ppq", "f0_change_std")) < 0.3
    )
    assert features["mean_of_gci_std"] < 1 / RATE
    assert [features[name] for name in FEATURE_GROUPS["prosody"][2:]] == [0] * 8


def test_formant_mean_and_std_match_synthesis():
    first, second = generate_voice(pitch=100), generate_voice(pitch=100, formants=(400, 2000, *FORMANTS[2:]))
    steady, changing = (
        compute_acoustic_features(first),
        compute_acoustic_features(np.concatenate([first, second])),
    )
    assert (steady["f1_mean"], steady["f2_mean"]) == approx((700, 1200), rel=0.04)
    assert (changing["f1_mean"], changing["f2_mean"]) == approx((550, 1600), rel=0.04)
    assert (changing["f1_std"], changing["f2_std"]) == approx((150, 400), rel=0.1)


def test_pitch_modulation_determines_jitter():
    features = compute_acoustic_features(generate_voice(2, pitch=create_modulation(150, 0.05)))
    assert features["f0_std"] == approx(150 * 0.05 / np.sqrt(2), rel=0.05)
    assert features["jitter"] == approx(compute_expected_perturbation(0.05), rel=0.07)
    assert features["ppq"] == approx(compute_expected_quotient(0.05, 5), rel=0.1)
    assert features["f0_change_std"] == approx(150 * 0.05 * np.sqrt(2) * np.sin(PHASE_STEP / 2), rel=0.05)
    assert features["mean_of_gci_std"] == approx(0.05 / 150 * 0.62, rel=0.2)  # A window spans 0.6 periods.


def test_pitch_slope_determines_f0_change():
    features = compute_acoustic_features(generate_voice(pitch=lambda time: 200 - 40 * time))
    assert features["f0_change_mean"] == approx(-0.8, abs=0.02)


def test_amplitude_modulation_determines_shimmer():
    features = compute_acoustic_features(generate_voice(2, pitch=200, loudness=create_modulation(1, 0.2)))
    assert features["shimmer"] == approx(compute_expected_perturbation(0.2), rel=0.1)
    assert features["apq"] == approx(compute_expected_quotient(0.2, 11), rel=0.15)
    assert features["jitter"] < 0.05


def test_prosody_matches_pause_and_voiced_durations():
    gaps = [0.3, 0.1, 0.5, 0.1, 0.3, 0.1, 0.5, 0.1, 0.2]  # The last run is dropped.
    syllable = generate_voice(0.4, pitch=150)
    samples = np.concatenate([part for gap in gaps for part in (syllable, np.zeros(round(gap * RATE)))])
    features = compute_acoustic_features(samples)
    assert features["voiced_rate"] == approx(8 / (len(samples) / RATE))
    assert (features["pause_mean"], features["pause_std"]) == approx((0.39, 0.1), abs=0.025)
    assert (features["pvu"], features["uvu"], features["vvu"]) == approx((0.8, 0.17, 0.83), abs=0.04)
    level = 10 * np.log10(np.mean((syllable / abs(syllable).max()) ** 2))
    assert features["voiced_energy_mean"] == approx(level, abs=1)


def test_voiced_energy_std_matches_decay():
    syllable = generate_voice(1, pitch=150, loudness=lambda time: 10 ** (-15 * time / 20))
    features = compute_acoustic_features(np.tile(np.concatenate([syllable, np.zeros(RATE // 5)]), 3))
    assert features["voiced_energy_std"] == approx(15 / np.sqrt(12), rel=0.1)  # Uniform over 15 dB.


@pytest.mark.parametrize("open_quotient", [0.4, 0.6, 0.8])
@pytest.mark.parametrize(("pitch", "polarity"), [(100, 1), (160, -1)])
def test_open_quotient_is_recovered(open_quotient, pitch, polarity):
    features = compute_acoustic_features(
        polarity * generate_voice(0.6, pitch=pitch, open_quotient=open_quotient)
    )
    pulse = compute_glottal_pulse(np.linspace(0, 1, 10_000), open_quotient)
    assert features["mean_of_qoq_mean"] == approx(np.mean(pulse > 0.5), abs=0.03)
    assert features["mean_of_qoq_std"] < 0.02
    # DisVoice's quotient: the pulse's height over the centred flow's peak, per sample of the cycle.
    assert features["mean_of_naq_mean"] == approx(pitch / RATE / (1 - pulse.mean()), rel=0.2)


def test_glottal_source_change_determines_std_over_windows():
    pressed, breathy = (generate_voice(0.8, pitch=100, open_quotient=quotient) for quotient in (0.4, 0.8))
    separate = [compute_acoustic_features(samples) for samples in (pressed, breathy)]
    concatenated = compute_acoustic_features(np.concatenate([pressed, breathy]))
    assert (
        separate[0]["mean_of_hrf_mean"] > separate[1]["mean_of_hrf_mean"]
    )  # A short pulse is rich in harmonics.
    for measure in ("qoq", "hrf"):
        half_difference = (
            abs(separate[0][f"mean_of_{measure}_mean"] - separate[1][f"mean_of_{measure}_mean"]) / 2
        )
        assert concatenated[f"std_of_{measure}_mean"] == approx(half_difference, rel=0.25)


@pytest.mark.parametrize(
    "samples", [np.random.default_rng(0).normal(0, 0.1, RATE), np.eye(1, RATE, 500)[0], generate_voice(0.1)]
)
def test_features_are_finite_for_noise_impulse_and_minimum_length(samples):
    assert np.isfinite(list(compute_acoustic_features(samples).values())).all()
