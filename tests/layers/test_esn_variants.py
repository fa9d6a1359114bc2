"""Noise, lateral inhibition and intrinsic plasticity."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import rcsim
from rcsim import ESN, Regressor, Ridge, simulate
from tests import reference

U, Y = rcsim.datasets.narma(3000, random_state=0)


def stage_of(layer, u=U, **settings):
    return Regressor(layer, Ridge(1), random_state=0, **settings).fit(u, u).network_.stages[0]


@pytest.mark.parametrize("in_lanes", [True, False])
@pytest.mark.parametrize("density", [0.1, 1])
def test_noise_is_uniform_in_the_argument_of_f(density, in_lanes):
    layer = ESN(20, density=density, noise=0.01)
    model = Regressor(layer, precision="float64", scale=False, random_state=0).fit(U, Y)
    network, stage = model.network_, model.network_.stages[0]
    state, bounds = network.start_state(), np.array([0, len(U)])
    with rcsim.options(parallel_in_time=in_lanes):
        ((_, (x, _)),) = simulate.features(network, U[:, None], bounds, state, None, noise=simulate.Noise(1))
    noise = np.arctanh(x[1:]) - x[:-1] @ stage.weights.T - U[1:, None] @ stage.input_weights.T - stage.bias
    assert stats.kstest(noise.ravel(), stats.uniform(-0.01, 0.02).cdf).pvalue > 0.01
    assert np.abs(np.corrcoef(noise.T) - np.eye(20)).max() < 0.1


def test_noise_is_for_training_only_and_acts_like_a_penalty():
    quiet, noisy = (Regressor(ESN(50, noise=noise), Ridge(1e-9), random_state=0).fit(U, Y) for noise in (0, 1e-3))
    assert_array_equal(noisy.transform(U), quiet.transform(U))
    assert np.linalg.norm(noisy.coef_) < np.linalg.norm(quiet.coef_) / 3


def test_pieces_and_a_loaded_model_meet_the_same_noise(tmp_path):
    settings = {"washout": 50, "scale": False, "precision": "float64", "random_state": 0}
    whole, pieces = (Regressor(ESN(30, noise=0.01), Ridge(1e-4), **settings) for _ in range(2))
    whole.fit(U, Y).save(tmp_path / "model.h5")
    for rows in np.array_split(np.arange(len(U)), 7):
        pieces.partial_fit(U[rows], Y[rows])
    assert_allclose(pieces.coef_, whole.coef_, atol=1e-7)
    assert_allclose(rcsim.load(tmp_path / "model.h5").refit(U, Y).coef_, whole.coef_, atol=1e-7)


def test_a_model_with_noise_is_quantized_after_training():
    with pytest.raises(ValueError, match="train in floats and call quantize"):
        Regressor(ESN(20, noise=0.01), precision=rcsim.Fixed(16)).fit(U, Y)
    model = Regressor(ESN(20, noise=0.01), random_state=0).fit(U, Y)
    assert model.quantize(rcsim.Fixed(16), U).score(U, Y) == pytest.approx(model.score(U, Y), abs=0.01)


@pytest.mark.parametrize("topology", ["random", "ring", "orthogonal"])
@pytest.mark.parametrize("groups", [2, 3])
def test_each_group_is_inhibited_by_the_others_own_sums(groups, topology):
    weights = stage_of(ESN(60, inhibition=0.4, groups=groups, topology=topology)).weights.toarray()
    blocks = weights.reshape(groups, 60 // groups, groups, -1).transpose(0, 2, 1, 3)
    for target, source in np.argwhere(1 - np.eye(groups)):
        assert_allclose(blocks[target, source], -0.4 / (groups - 1) * blocks[source, source])
    assert np.abs(np.linalg.eigvals(weights)).max() == pytest.approx(0.9, abs=1e-6)


@pytest.mark.parametrize(("mean", "spread"), [(0, 0.2), (0.3, 0.1), (-0.1, 0.35)])
def test_plasticity_moves_the_states_toward_the_asked_gaussian(mean, spread):
    def states(passes):
        layer = ESN(50, input_scaling=0.3, plasticity=passes, state_mean=mean, state_spread=spread)
        return Regressor(layer, random_state=0).fit(U, Y).transform(U)[100:]

    before, after = states(0), states(10)
    distances = [np.median(stats.kstest(x, stats.norm(mean, spread).cdf).statistic) for x in (before, after)]
    assert distances[1] < distances[0] / 4
    assert (np.median(after.mean(axis=0)), np.median(after.std(axis=0))) == pytest.approx((mean, spread), abs=0.04)


def test_plasticity_follows_the_published_rule_and_folds_into_the_weights():
    matrices, rate, mean, variance, leak = reference.random_matrices(8), 1e-3, 0.1, 0.04, 0.7
    sequences = [U[:150, None], U[150:200, None]]
    gain, bias = np.ones(8), matrices["bias"].copy()
    for sequence in sequences * 2:
        x = np.zeros(8)
        for u in sequence:
            s = matrices["weights"] @ x + matrices["input_weights"] @ u
            y = np.tanh(gain * s + bias)
            x = (1 - leak) * x + leak * y
            step = -rate * (-mean / variance + y / variance * (2 * variance + 1 - y**2 + mean * y))
            gain, bias = gain + rate / gain + step * s, bias + step
    layer = ESN(8, leak=leak, plasticity=2, plasticity_rate=rate, state_mean=mean, **matrices)
    stage = stage_of(layer, sequences, scale=False, precision="float64")
    assert_allclose(stage.weights.toarray(), gain[:, None] * matrices["weights"])
    assert_allclose(stage.input_weights, gain[:, None] * matrices["input_weights"])
    assert_allclose(stage.bias, bias)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"noise": -1}, "noise=-1"),
        ({"inhibition": 0.5, "groups": 3}, "divide into groups=3"),
        ({"inhibition": 0.5, "weights": np.eye(20)}, "weights=None"),
        ({"plasticity": 1, "activation": "relu"}, "activation='tanh'"),
        ({"plasticity": 1, "feedback_scaling": 0.1}, "no output feedback"),
        ({"plasticity": 1, "plasticity_rate": 1, "state_spread": 0.01}, "did not settle"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(ValueError, match=message):
        stage_of(ESN(20, **settings))
