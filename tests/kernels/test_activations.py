import numpy as np
import pytest

from rcsim.kernels import activations
from rcsim.kernels.vector import padded
from tests.reference import FUNCTIONS

PRECISIONS = [np.float32, np.float64]


def activate(name, values, exponent=1.0):
    work = np.zeros(padded(len(values), values.dtype), values.dtype)
    work[: len(values)] = values
    activations.activate(activations.NAMES.index(name), exponent, work, 0, len(values))
    return work[: len(values)]


@pytest.mark.parametrize("dtype", PRECISIONS)
@pytest.mark.parametrize("name", ["tanh", "sigmoid", "sine", "sine-squared", "relu", "sign", "identity"])
def test_accurate_to_a_few_units_in_the_last_place_over_the_whole_range(name, dtype):
    random = np.random.default_rng(0)
    sizes = np.concatenate([10 ** random.uniform(-18, 30, 100_000), random.uniform(0, 100, 100_000), [0]])
    x = (sizes * random.choice([-1, 1], len(sizes))).astype(dtype)
    with np.errstate(over="ignore"):
        exact = FUNCTIONS[name](x.astype(np.longdouble))
    info = np.finfo(dtype)
    allowed = (6 if name == "sine-squared" else 3) * info.eps * np.abs(exact) + 2 * info.tiny
    assert (np.abs(activate(name, x) - exact) <= allowed).all()


@pytest.mark.parametrize("dtype", PRECISIONS)
@pytest.mark.parametrize("name", activations.NAMES)
def test_nan_stays_nan(name, dtype):
    assert np.isnan(activate(name, np.array([np.nan, 0.5], dtype))).tolist() == [True, False]


@pytest.mark.parametrize("exponent", [1.0, 2.0, 7.0, 9.65])
def test_mackey_glass(exponent):
    z = np.linspace(0, 3, 50)
    np.testing.assert_allclose(activate("mackey-glass", z, exponent), z / (1 + z**exponent), rtol=1e-14)


def test_mackey_glass_has_no_value_at_or_beyond_its_pole():
    assert np.isnan(activate("mackey-glass", np.array([-0.9, -1.0, -1.1]))).tolist() == [False, True, True]
