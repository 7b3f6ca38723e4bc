"""The 35 acoustic features by group, in the order in which they are stored."""

GLOTTAL_MEASURES = ("gci_std", "naq_mean", "naq_std", "qoq_mean", "qoq_std", "hrf_mean", "hrf_std")

FEATURE_GROUPS = {
    "articulation": ("f1_mean", "f2_mean", "f1_std", "f2_std"),
    # Each measure is computed per window, then aggregated by mean and standard deviation.
    "glottal": tuple(
        f"{statistic}_of_{measure}" for statistic in ("mean", "std") for measure in GLOTTAL_MEASURES
    ),
    "phonation": ("f0_change_mean", "jitter", "shimmer", "apq", "ppq", "log_energy", "f0_change_std"),
    "prosody": (
        *("f0_mean", "f0_std", "voiced_energy_mean", "voiced_energy_std", "voiced_rate"),
        *("pause_mean", "pause_std", "pvu", "uvu", "vvu"),
    ),
}
FEATURE_NAMES = tuple(name for names in FEATURE_GROUPS.values() for name in names)
