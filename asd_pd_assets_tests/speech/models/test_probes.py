import numpy as np
import pytest

from asd_pd_assets.speech.models.base import Examples
from asd_pd_assets.speech.models.probes import LayerProbe, Probe
from asd_pd_assets_tests.factories.speech_examples import create_examples


@pytest.mark.filterwarnings("error")
def test_probe_imputes_missing_values_with_training_mean():
    def create_recordings(*ages):
        return [{"demographics": {"values": np.array([age, np.nan])}} for age in ages]

    train = Examples(create_recordings(40, 50, np.nan, 70, 80), np.array([0, 0, 1, 1, 1]))
    weights = Probe().fit(train, train, 0).weights
    young, missing, average, old = Probe().score(weights, create_recordings(40, np.nan, 60, 80))
    assert young < missing == average < old


def test_layer_probe_selects_informative_block():
    assert LayerProbe().fit(create_examples(48), create_examples(16, seed=1), 0).choices["layer"] == 2
