"""The figures of docs/accuracy.md, mostly on fewer seeds. Tuned settings are those that the benchmark finds."""

from functools import cache

import numpy as np
import pytest
from sklearn.model_selection import StratifiedKFold, cross_val_score

import rcsim
from rcsim import ESN, NVAR, Classifier, DelayLine, Identity, Kernel, RandomLayer, Regressor, Ridge, datasets

UNTUNED_ESN = ESN(200, spectral_radius=0.8, input_scaling=0.2, bias_scaling=0.5)
UNTUNED_NODE = DelayLine(200, feedback_gain=0.8, input_gain=0.1, phase=0.2)
LORENZ_ESN = ESN(200, spectral_radius=0.4, input_scaling=0.3, bias_scaling=1)

narma = cache(datasets.narma)


def models(layer, seeds, **settings):
    return [Regressor(layer, precision="float64", random_state=seed, **settings) for seed in range(seeds)]


def nmse(model, X, y, train):
    return 1 - model.fit(X[:train], y[:train]).score(X[train:], y[train:], warmup=X[:train])


@pytest.mark.parametrize(
    ("layer", "limit"),
    [
        (UNTUNED_ESN, 0.11),
        (UNTUNED_NODE, 0.085),
        (ESN(100, spectral_radius=0.951, input_scaling=0.00178, bias_scaling=0.909), 0.05),
        (ESN(100, topology="ring", spectral_radius=0.639, input_scaling=0.00116, bias_scaling=0.679), 0.08),
        (ESN(100, topology="jumps", spectral_radius=1.14, input_scaling=0.00111, bias_scaling=1.73), 0.072),
    ],
    ids=["untuned", "untuned-node", "random", "ring", "jumps"],
)
def test_narma10(layer, limit):
    errors = [nmse(model, *narma(10_000, random_state=model.random_state), 8000) for model in models(layer, 3)]
    assert np.median(errors) <= limit


@pytest.mark.parametrize(("layer", "limit"), [(UNTUNED_ESN, 0.004), (UNTUNED_NODE, 0.006)], ids=["esn", "node"])
def test_the_laser(layer, limit, laser):
    assert np.median([nmse(model, laser, laser, 8074) for model in models(layer, 10, horizon=1)]) <= limit


def forecast_errors(model, series, train, steps):
    """(starts, steps, channels) in standard deviations."""
    model.fit(series[:train], series[:train])
    starts = range(train, train + 4000, 200)
    errors = [model.forecast(series[at - 1000 : at], steps) - series[at : at + steps] for at in starts]
    return errors / series.std(axis=0)


def test_mackey_glass_84_steps_ahead():
    (model,) = models(ESN(400, leak=0.45, input_scaling=0.25), 1, horizon=1)
    errors = forecast_errors(model, datasets.mackey_glass(7200, random_state=0), 3200, 84)
    assert np.sqrt(np.mean(errors[:, -1] ** 2)) <= 1e-3


@pytest.mark.parametrize(
    ("layer", "alpha", "precision"),
    [(LORENZ_ESN, "auto", "float32"), (LORENZ_ESN, "auto", "float64"), (NVAR(2, order=3), 1e-6, "float64")],
    ids=["esn-float32", "esn-float64", "nvar"],
)
def test_most_lorenz_forecasts_are_valid_for_eight_lyapunov_times(layer, alpha, precision):
    model = Regressor(layer, Ridge(alpha), horizon=1, precision=precision, random_state=0)
    errors = forecast_errors(model, datasets.lorenz(9400, random_state=0), 5000, round(8 / 0.906 / 0.02))
    assert np.median(np.sqrt(np.mean(errors**2, axis=2)).max(axis=1)) <= 0.4


@pytest.mark.slow
def test_the_default_classifier_knows_the_japanese_speakers(vowels):
    train, test = vowels
    assert min(Classifier(pool="mean", random_state=seed).fit(*train).score(*test) for seed in range(3)) >= 0.975


def test_rvfl_elm_and_kernel_ridge_beat_a_linear_model_on_the_ionosphere(real_data):
    table = rcsim.read_table(real_data / "tables/ionosphere.csv")
    X, y, folds = table.iloc[:, :-1], table.iloc[:, -1], StratifiedKFold(3, shuffle=True, random_state=0)
    linear, *others = (
        cross_val_score(Classifier(layer, direct=direct, random_state=0), X, y, cv=folds).mean()
        for layer, direct in ((Identity(), False), (RandomLayer(), True), (RandomLayer(), False), (Kernel(), False))
    )
    assert min(others) > linear > 0.85
