"""The figures that a correct model, and a sound default, must reach."""

import numpy as np
import pytest
from scipy.signal import lfilter

import rcsim
from rcsim import ESN, DelayLine, Regressor, Ridge, Taps


def nmse(model, X, y, train):
    return 1 - model.fit(X[:train], y[:train]).score(X[train:], y[train:], warmup=X[:train])


def on_narma(model, seeds):
    tasks = ((seed, rcsim.datasets.narma(5200, random_state=seed)) for seed in range(seeds))
    return [nmse(model.set_params(random_state=seed), u, y, 3200) for seed, (u, y) in tasks]


def test_appeltants_electronic_node():
    node = DelayLine(400, nonlinearity="mackey-glass", spacing=0.2, shift=0, mask="binary")
    node.set_params(feedback_gain=0.5, input_gain=0.001, phase=0)
    model = Regressor(node, Ridge(0), direct=False, scale=False, precision="float64")
    assert np.sqrt(np.median(on_narma(model, 7))) <= 0.18
    assert np.sqrt(on_narma(model.set_params(readout=Ridge()), 1)) <= 0.2


def test_paquots_optoelectronic_node():
    node = DelayLine(50, nonlinearity="sine", spacing=np.inf, shift=1, feedback_gain=0.7, input_gain=0.2, phase=0)
    assert np.median(on_narma(Regressor(node, direct=False, scale=False), 7)) <= 0.17


@pytest.mark.parametrize("layer", [ESN(200), DelayLine(200)], ids=repr)
class TestDefaults:
    def test_narma10_takes_more_than_a_linear_filter(self, layer):
        assert max(on_narma(Regressor(layer), 5)) < 0.1

    def test_the_square_is_learnt(self, layer):
        u = np.random.default_rng(0).uniform(-1, 1, 1500)
        assert nmse(Regressor(layer, random_state=0), u, u**2, 1000) < 0.01

    @pytest.mark.parametrize("kind", ["short", "noisy", "trend", "walk"])
    def test_not_far_behind_a_linear_filter_where_that_is_hard_to_beat(self, layer, kind):
        ratios = []
        for seed in range(50, 55):
            t, noise = np.arange(1200), np.random.default_rng(seed).normal(size=1200)
            x = {
                "short": lfilter([1], [1, -0.8], noise[:150]),
                "noisy": np.sin(t / 6) + noise,
                "trend": t / 200 + np.sin(t / 3) + 0.3 * noise,
                "walk": np.cumsum(noise + 0.05),
            }[kind]
            train = len(x) * 4 // 5
            models = (Regressor(each, horizon=1, random_state=seed) for each in (layer, Taps(min(40, train // 10))))
            ratios.append(np.divide(*(nmse(model, x, x, train) for model in models)))
        assert np.median(ratios) < 1.5

    def test_the_laser(self, layer, real_data):
        x = rcsim.read_table(real_data / "series/laser.csv")["intensity"].to_numpy()
        assert max(nmse(Regressor(layer, horizon=1, random_state=seed), x, x, 8074) for seed in range(3)) <= 0.01


def test_a_lorenz_forecast_stays_valid_for_lyapunov_times():
    z = rcsim.datasets.lorenz(8000)
    layer = ESN(200, spectral_radius=0.4, input_scaling=0.3, bias_scaling=1)
    model = Regressor(layer, horizon=1, random_state=0).fit(z[:5000], z[:5000])
    valid = []
    for start in range(5200, 7000, 200):
        error = (model.forecast(z[:start], 1000) - z[start : start + 1000]) / z.std(axis=0)
        valid.append(np.argmax(np.sqrt((error**2).mean(axis=1)) > 0.4) * 0.02 * 0.906)
    assert np.median(valid) > 7
