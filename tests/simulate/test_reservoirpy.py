import numpy as np
import pytest
from numpy.testing import assert_allclose
from reservoirpy.nodes import Reservoir, Ridge

import rcsim
from tests import reference


@pytest.mark.parametrize(("precision", "tolerance"), [("float64", 1e-10), ("float32", 1e-5)])
@pytest.mark.parametrize("leak", [1.0, 0.3])
def test_states_and_predictions_equal_reservoirpys(leak, precision, tolerance, narma):
    u, y = np.column_stack([narma[0], np.cos(np.arange(5000))]), narma[1][:, None]
    matrices = reference.random_matrices(120, inputs=2, density=0.1)
    peer = Reservoir(W=matrices["weights"], Win=matrices["input_weights"], bias=matrices["bias"], lr=leak)
    states = peer.run(u)
    # ReservoirPy's sums are not centred, and with a smaller alpha its own error passes 1e-10.
    predictions = Ridge(1.0).fit(states[:4000], y[:4000], warmup=100).run(states)

    layer = rcsim.ESN(120, leak=leak, **matrices)
    model = rcsim.Regressor(layer, rcsim.Ridge(1.0), washout=100, direct=False, scale=False, precision=precision)
    model.fit(u[:4000], y[:4000])
    assert_allclose(model.transform(u), states, atol=tolerance, rtol=0)
    assert_allclose(model.predict(u), predictions, atol=tolerance, rtol=0)
