"""A run starts from the state that the mean training input settles to."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import cross_val_score

import rcsim
from rcsim import ESN, DelayLine, Fixed, Regressor, Ridge, Stack, Taps
from tests import reference

X = 50 + 20 * rcsim.datasets.mackey_glass(2400)
LAYERS = [
    ESN(60),
    ESN(30, leak=0.02),
    DelayLine(40, spacing=0.5, high_pass=0.05),
    Stack([Taps(3, stride=2), ESN(20), DelayLine(10)]),
]


def trained(layer=None, **settings):
    return Regressor(layer, horizon=1, random_state=0, **settings).fit(X[:2000], X[:2000])


@pytest.mark.parametrize("layer", LAYERS, ids=repr)
def test_the_mean_input_moves_nothing(layer):
    states = trained(layer, precision="float64").transform(np.full(50, X[:2000].mean()))
    assert np.ptp(states, axis=0).max() < 1e-9


def test_the_start_solves_the_reservoirs_equation():
    network = trained(ESN(40, leak=0.3), precision="float64").network_
    assert_allclose(network.start, np.tanh(network.stages[0].weights @ network.start + network.stages[0].bias))


@pytest.mark.parametrize("settings", [{}, {"precision": Fixed(16)}, {"scale": False}], ids=repr)
def test_the_first_predictions_are_near_the_data(settings):
    x = (X - 68) / 4 if "scale" in settings else X
    noisy = x + np.random.default_rng(0).normal(0, 0.02 * x.std(), len(x))
    model = Regressor(horizon=1, random_state=0, **settings).fit(noisy[:2000], noisy[:2000])
    errors = [model.predict(noisy[at : at + 20]) - noisy[at + 1 : at + 21] for at in range(2000, 2300, 30)]
    assert np.mean(np.square(errors)) < x.var()


def test_a_scorer_of_scikit_learn_sees_a_good_model(narma):
    assert cross_val_score(Regressor(random_state=0), *narma, scoring="r2", cv=2).min() > 0.85


@pytest.mark.parametrize("precision", ["float64", Fixed(16)], ids=repr)
@pytest.mark.parametrize("layer", [*LAYERS[2:], ESN(20, feedback_scaling=0.05)], ids=repr)
def test_every_sequence_and_every_stream_begins_there(layer, precision):
    model = trained(layer, readout=Ridge(1e-3), precision=precision)
    sequences = [X[at : at + length, None] for at, length in zip(range(0, 1500, 50), [1, 3, 150] * 10, strict=True)]
    stream = model.stream()
    assert not stream.state.any()
    for sequence, prediction in zip(sequences, model.predict(sequences), strict=True):
        assert_allclose([stream.step(row) for row in sequence], prediction, atol=1e-8)
        stream.state = np.zeros_like(stream.state)


def test_given_weights_start_at_zero():
    matrices = reference.random_matrices(12)
    model = trained(rcsim.Parallel([ESN(12, **matrices), ESN(5)]), precision="float64")
    scaled = (X[:30, None] - X[:2000].mean()) / X[:2000].std()
    assert_allclose(model.transform(X[:30])[:, :12], reference.esn(scaled, **matrices), atol=1e-12)
    assert model.network_.start[12:].all()


def test_a_reservoir_that_never_rests_starts_at_zero():
    assert trained(ESN(100, spectral_radius=4.0, bias_scaling=0.1)).network_.start is None


def test_an_average_starts_as_its_members_do():
    members = [Regressor(ESN(20), horizon=1, random_state=seed).fit(X[seed:900], X[seed:900]) for seed in (0, 300)]
    expected = np.mean([each.predict(X[:20]) for each in members], axis=0)
    assert_allclose(rcsim.average(members).predict(X[:20]), expected, rtol=1e-3)


def test_a_new_readout_keeps_the_start():
    model = trained(ESN(20))
    assert_array_equal(model.refit(X[:500] + 3, X[:500]).network_.start, model.network_.start)
