from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from asd_pd_assets.sources.simulated.speech import write_corpora
from asd_pd_assets.speech.data.audio import SAMPLE_RATE, load_audio
from asd_pd_assets.speech.folds.assignment import assign_folds
from asd_pd_assets.study.sections.speech import SpeechSettings
from asd_pd_assets.study.simulated import SIMULATED_SETTINGS
from asd_pd_assets_tests.factories.corpora import read_speech_sources, select_recordings


def measure_periodicity(path):
    samples = load_audio(Path(path))
    lags = np.fft.irfft(np.abs(np.fft.rfft(samples)) ** 2)
    return lags[SAMPLE_RATE // 250 : SAMPLE_RATE // 80].max() / lags[0]


def test_simulated_corpora_allow_every_setting_and_differ_only_by_voice(tmp_path):
    write_corpora(tmp_path / "simulated")
    settings = SpeechSettings.model_validate(SIMULATED_SETTINGS["speech"], context={"lake": tmp_path})
    speakers, files = read_speech_sources(*settings.sources)
    for task, count in {"ddk": 5, "vowel": 5, "sentence": 4}.items():
        folds = assign_folds(
            task, speakers, select_recordings(files, task), settings=settings.settings, seed=0
        )
        assert (folds.speakers["setting"].n_unique(), folds.notes) == (count, [])
    vowels = files.filter(task="vowel").join(speakers.filter(private=False), "subject")
    assert roc_auc_score(vowels["label"], [-measure_periodicity(path) for path in vowels["path"]]) > 0.85
    assert abs(roc_auc_score(vowels["label"], vowels["age"]) - 0.5) < 0.1
