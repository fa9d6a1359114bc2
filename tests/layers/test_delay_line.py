import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rcsim
from rcsim import DelayLine
from tests import reference

NODE = {"feedback_gain": 0.6, "input_gain": 0.15, "phase": 0.3}
SYSTEMS = ["mackey-glass", "sine", "sine-squared", "tanh"]
U = np.random.default_rng(0).uniform(-1, 1, (1500, 2))


def fit(layer, u=U):
    return rcsim.Regressor(layer, rcsim.Ridge(1.0), scale=False, precision="float64", random_state=0).fit(u, u[:, 0])


@pytest.mark.parametrize("nonlinearity", SYSTEMS)
@pytest.mark.parametrize(("nodes", "shift"), [(1, 0), (7, 0), (20, 1), (70, 3), (5, 11)])
def test_the_instantaneous_limit(nonlinearity, nodes, shift):
    model = fit(DelayLine(nodes, nonlinearity=nonlinearity, shift=shift, **NODE))
    expected = reference.instantaneous_node(U, model.mask_, reference.FUNCTIONS[nonlinearity], shift=shift, **NODE)
    assert_allclose(model.transform(U), expected, atol=1e-13)


@pytest.mark.parametrize("nonlinearity", SYSTEMS)
@pytest.mark.parametrize(("spacing", "shift"), [(0.2, 0), (0.8, 2)])
def test_the_error_falls_fourfold_when_the_substeps_double(nonlinearity, spacing, shift):
    node = NODE | {"spacing": spacing, "shift": shift}
    models = [fit(DelayLine(8, nonlinearity=nonlinearity, substeps=count, **node)) for count in (2, 4, 8, "auto")]
    exact = reference.continuous_node(U[:12], models[0].mask_, reference.FUNCTIONS[nonlinearity], **node)
    errors = np.array([np.abs(model.transform(U)[:12] - exact).max() for model in models])
    assert_allclose(errors[:2] / errors[1:3], 4, rtol=0.1)
    assert errors[3] < 3e-4


def test_a_fast_node_approaches_the_instantaneous_one():
    slow, instant = (fit(DelayLine(10, spacing=spacing, **NODE)).transform(U) for spacing in (200.0, np.inf))
    assert_allclose(slow, instant, atol=1e-9)


def test_masks():
    assert set(fit(DelayLine(mask="binary")).mask_.ravel()) == {-1, 1}
    uniform = fit(DelayLine(500, mask="uniform")).mask_
    assert uniform.shape == (500, 2)
    assert_allclose([uniform.min(), uniform.max(), uniform.var()], [-1, 1, 1 / 3], atol=0.03)
    assert_array_equal(fit(DelayLine(3, mask=[1, 2, 3]), U[:, :1]).mask_, [[1], [2], [3]])


def test_the_pole_is_reported_as_such():
    with pytest.raises(ValueError, match=r"step \d+.*pole at z = -1"):
        fit(DelayLine(nonlinearity="mackey-glass", input_gain=2))


@pytest.mark.parametrize(
    "setting",
    [{"nodes": 0}, {"spacing": 0}, {"shift": -1}, {"substeps": 0}, {"mask": "gold"}, {"nonlinearity": "cubic"}],
)
def test_a_bad_parameter_is_named(setting):
    with pytest.raises(ValueError, match=f"{next(iter(setting))}=.* must be"):
        fit(DelayLine(**setting))


def test_a_line_past_the_limit_is_refused():
    with pytest.raises(ValueError, match="over the limit"):
        fit(DelayLine(shift=10**12))
