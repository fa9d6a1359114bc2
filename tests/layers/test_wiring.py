import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import rcsim
from rcsim import ESN, Identity, Parallel, RandomLayer, Stack, Taps
from tests import reference

U = np.random.default_rng(0).uniform(-1, 1, (1001, 2))


def fit(layer):
    return rcsim.Regressor(layer, scale=False, precision="float64", random_state=0).fit(U, U[:, 0])


@pytest.mark.parametrize("activation", ["sigmoid", "tanh", "relu", "sine", "sign"])
def test_a_random_layer(activation):
    model = fit(RandomLayer(41, activation=activation, scaling=0.7))
    stage = model.network_.stages[0]
    assert 0.6 < np.abs(stage.weights).max() <= 0.7
    assert_allclose(model.transform(U), reference.FUNCTIONS[activation](U @ stage.weights.T + stage.bias), atol=1e-14)
    assert model.washout_ == 0


@pytest.mark.parametrize(("delays", "stride"), [(1, 1), (5, 1), (3, 7), (3, 900)])
def test_taps(delays, stride):
    assert_array_equal(fit(Taps(delays, stride=stride)).transform(U), reference.taps(U, delays, stride))


def test_stacks_and_parallels():
    first, second = reference.random_matrices(20, 2), reference.random_matrices(9, 20, seed=1)
    x = reference.esn(U, **first)
    z = reference.esn(x, **second)
    layers = [ESN(20, **first), ESN(9, **second)]
    assert_allclose(fit(Stack(layers)).transform(U), np.hstack([x, z]), atol=1e-12)
    nested = Parallel([Identity(), Stack(layers, read="last")])
    assert_allclose(fit(nested).transform(U), np.hstack([U, z]), atol=1e-12)


def test_equal_members_draw_different_weights():
    left, right = np.hsplit(fit(Parallel([ESN(10)] * 2)).transform(U), 2)
    assert not np.allclose(left, right)


def test_members_are_addressed_by_position():
    model = rcsim.Regressor(Stack([ESN(), Parallel([ESN(), ESN()])]))
    changed = clone(model).set_params(layer__1__0__leak=0.5, layer__0=Taps(2), layer__0__stride=3)
    assert (changed.get_params()["layer__1__0__leak"], changed.layer.layers[0].stride) == (0.5, 3)
    assert model.get_params()["layer__1__0__leak"] == 1
    with pytest.raises(ValueError, match="no parameter '2'"):
        model.set_params(layer__2__leak=1)


@pytest.mark.parametrize(
    "layer", [Stack([]), Parallel(ESN()), Stack([ESN(), "ESN"]), Stack([ESN()], read="first"), ESN]
)
def test_what_is_no_layer_is_refused(layer):
    with pytest.raises(ValueError, match=r"layer|read="):
        fit(layer)
