import numpy as np
import pytest

from asd_pd_assets.screening.analysis.perturbations import STRENGTHS, _iter_perturbations
from asd_pd_assets.screening.training.encoding import ColumnEncoder


def test_ordinal_perturbations_stay_on_the_scale():
    rows = np.tile([[0.0], [1], [2], [3], [4], [np.nan]], (2000, 1))
    perturbed = list(_iter_perturbations(rows, rows, ["ordinal"], np.array([0]), 1, np.random.default_rng(0)))
    is_observed = ~np.isnan(rows)
    for matrix in perturbed[:6]:
        assert set(matrix[is_observed]) == {0, 1, 2, 3, 4} and np.isnan(matrix[~is_observed]).all()
    # Rounded noise with a deviation of 4 * strength moves the middle level if it exceeds half a level.
    for strength, flipped, noisy, move_probability in zip(
        STRENGTHS, perturbed[:3], perturbed[3:6], (0.211, 0.532, 0.677), strict=True
    ):
        steps = np.abs(flipped - rows)[is_observed]
        assert set(steps) == {0, 1} and steps.mean() == pytest.approx(strength, abs=0.015)
        assert (noisy[rows == 2] != 2).mean() == pytest.approx(move_probability, abs=0.035)
    assert (perturbed[6] == 2).all()


def test_ordinal_encoding_keeps_the_spacing_of_levels_and_fills_with_a_level():
    values = np.array([0.0, 1, 2, 3, np.nan])
    encoded, _ = ColumnEncoder.fit(values, "ordinal").transform(values)
    assert encoded.tolist() == [-1.5, -0.5, 0.5, 1.5, -0.5]
