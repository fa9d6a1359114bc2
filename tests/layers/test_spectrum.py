import numpy as np
import pytest
from scipy import sparse

import rcsim
from rcsim import analysis
from rcsim.layers.spectrum import spectral_radius


def chain(units, forward, back):
    return sparse.diags_array([np.full(units - 1, forward), np.full(units - 1, back)], offsets=[-1, 1]).tocsr()


def model_with(weights):
    u = np.random.default_rng(0).normal(size=9)
    return rcsim.Regressor(rcsim.ESN(weights.shape[0], weights=weights), rcsim.Ridge(1.0)).fit(u, u)


@pytest.mark.parametrize("units", [8, 100, 400])
@pytest.mark.parametrize(("forward", "back"), [(0.9, 0.05), (0.9, -0.05), (-0.9, -0.05), (1.0, 1e-12)])
@pytest.mark.matrix
def test_a_lopsided_chain_has_the_radius_of_its_formula(units, forward, back):
    weights = chain(units, forward, back)
    expected = pytest.approx(2 * np.sqrt(abs(forward * back)) * np.cos(np.pi / (units + 1)), rel=1e-6)
    assert analysis.spectral_radius(model_with(weights)) == expected
    assert spectral_radius(weights) == expected


def test_a_radius_that_rounding_decides_is_refused():
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(100, 100)))[0]
    with pytest.raises(ValueError, match="rounding decides"):
        analysis.spectral_radius(model_with(turn @ chain(100, 0.9, 0.05) @ turn.T))
    assert analysis.spectral_radius(model_with(turn @ chain(100, 0.2, 0.2) @ turn.T)) == pytest.approx(0.4, abs=1e-3)
