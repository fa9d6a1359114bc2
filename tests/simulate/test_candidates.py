from itertools import pairwise

import numpy as np
import pytest

import rcsim
from rcsim import ESN, DelayLine, Regressor, simulate
from rcsim.training import drawing


def drawn(layers, X, precision="float64"):
    models = [Regressor(layer, precision=precision, washout=0, random_state=3) for layer in layers]
    examples = models[0].plan().examples(X, X)
    return [drawing.drawn(model.plan(), examples).network for model in models], examples.inputs


def by_equation(network, inputs):
    stage, scaled = network.stages[0], network.input_scaling.apply(inputs.values)
    states, weights = np.zeros((len(scaled), stage.width)), stage.weights.toarray()
    for start, stop in pairwise(inputs.bounds):
        x = network.start_state()
        for row in range(start, stop):
            new = np.tanh(weights @ x + stage.input_weights @ scaled[row] + stage.bias)
            states[row] = x = (1 - stage.leak) * x + stage.leak * new
    return states


@pytest.fixture(params=[[1500], [700, 3, 411]], ids=["one", "several"])
def X(request):
    random = np.random.default_rng(0)
    return [random.normal(size=(length, 2)) for length in request.param]


@pytest.mark.parametrize("splits", [True, False])
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 2e-5), ("float64", 1e-12)])
def test_each_reservoir_follows_its_own_equation(X, precision, tolerance, splits):
    layers = [
        ESN(25, spectral_radius=0.9, input_scaling=0.5, bias_scaling=0.0),
        ESN(25, spectral_radius=0.3, input_scaling=2.0, bias_scaling=1.0, leak=0.5),
        ESN(25, spectral_radius=0.99, input_scaling=0.01, bias_scaling=0.1, leak=0.02),  # It forgets too slowly.
    ]
    networks, inputs = drawn(layers, X, precision)
    with rcsim.options(parallel_in_time=splits):
        found = simulate.features_together(networks, inputs.values, inputs.bounds)
    for network, (states, direct) in zip(networks, found, strict=True):
        assert np.abs(states - by_equation(network, inputs)).max() < tolerance
        assert np.allclose(direct, network.input_scaling.apply(inputs.values), atol=1e-6)


def test_each_delay_line_equals_its_run_alone(X):
    settings = [(0.8, 0.1, 0.2), (0.3, 1.5, 0.0), (0.6, 0.01, 1.2)]
    layers = [DelayLine(20, feedback_gain=a, input_gain=b, phase=c, spacing=0.5) for a, b, c in settings]
    networks, inputs = drawn(layers, X)
    for network, found in zip(
        networks, simulate.features_together(networks, inputs.values, inputs.bounds), strict=True
    ):
        assert np.allclose(found[0], simulate.signals(network, inputs.values, inputs.bounds, 1), atol=1e-12)


@pytest.mark.parametrize(
    "odd",
    [
        ESN(26),
        ESN(25, topology="ring"),
        ESN(25, activation="relu"),
        ESN(25, input_scaling=[1.0, 2.0]),
        ESN(25, spectral_radius=0),
        ESN(25, noise=0.1),
        ESN(25, feedback_scaling=0.1),
        DelayLine(25),
        rcsim.RandomLayer(25),
    ],
    ids=repr,
)
def test_another_reservoir_is_left_to_run_alone(X, odd):
    networks, inputs = drawn([ESN(25, leak=0.5), odd, ESN(25, spectral_radius=0.5)], X)
    found = simulate.features_together(networks, inputs.values, inputs.bounds)
    assert [each is None for each in found] == [False, True, False]


def test_a_candidate_that_diverges_spoils_no_other(X):
    layers = [ESN(10, activation="identity", spectral_radius=radius) for radius in (0.5, 5.0, 0.7)]
    networks, inputs = drawn(layers, X, "float32")
    first, diverged, last = simulate.features_together(networks, inputs.values, inputs.bounds)
    assert diverged is None and first is not None
    for network, found in ((networks[0], first), (networks[2], last)):
        assert found is None or np.allclose(
            found[0], simulate.signals(network, inputs.values, inputs.bounds, 1), atol=1e-4
        )
