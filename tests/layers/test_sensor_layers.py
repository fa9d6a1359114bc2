"""Resonators, thresholds and band levels against their equations."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal

from rcsim import Bands, Classifier, Regressor, Resonators, Stack, Thresholds

RANDOM = np.random.default_rng(0)
U = RANDOM.normal(size=(4000, 2)).cumsum(axis=0) / 30 + RANDOM.normal(size=(4000, 2))


def fitted(layer, u=U, **settings):
    return Regressor(layer, precision="float64", random_state=0, **settings).fit(u, np.sin(np.arange(len(u))))


def poles_of(model):
    loop = model.network_.hidden[-1].weights.toarray()
    return loop.diagonal()[::2] + 1j * loop.diagonal(-1)[::2]


def test_each_resonator_is_a_damped_complex_oscillator_of_unit_variance():
    model = fitted(Resonators(12, differences=0, longest=100, quality=(1, 2)))
    poles, states = poles_of(model), model.transform(U)
    drives = model.network_.input_scaling.apply(U) @ model.network_.hidden[-1].input_weights[::2].T
    for pole, drive, z in zip(poles, drives.T, (states[:, ::2] + 1j * states[:, 1::2]).T, strict=True):
        assert_allclose(z[1000:], signal.lfilter([1], [1, -pole], drive)[1000:], atol=0.1)
        assert z.var() == pytest.approx(1, rel=0.15)
    turns = np.angle(poles)
    assert 2 * np.pi / 100 <= turns.min() < 2 * np.pi / 70 and turns.max() > 2.2
    assert (np.abs(-turns / 2 / np.log(np.abs(poles)) - 1.5) <= 0.5).all()


def test_those_that_read_differences_ignore_a_level():
    model = fitted(Resonators(10, longest=20))
    is_blind = np.abs(model.transform(U + 50) - model.transform(U))[-1].reshape(10, 2).max(axis=1) < 1e-6
    assert is_blind.sum() == 5


@pytest.mark.parametrize("periods", [[24, 7], "auto"])
def test_resonators_lie_at_the_periods_and_their_harmonics(periods):
    time = np.arange(2000)
    u = np.sin(2 * np.pi * time / 24) + np.sin(2 * np.pi * time / 7) + RANDOM.normal(0, 0.5, 2000)
    found = 2 * np.pi / np.angle(poles_of(fitted(Resonators(6, periods=periods), u)))
    assert_allclose(found, [24, 7, 12, 3.5, 8, 7 / 3], rtol=0.01)


def test_thresholds_are_sparse_sums_that_pass_zero_at_spread_quantiles():
    model = fitted(Stack([Resonators(20), Thresholds(300)], read="last"))
    shares = (model.transform(U) > 0).mean(axis=0)
    assert (np.count_nonzero(model.network_.hidden[-1].weights, axis=1) == 3).all()
    assert_allclose(np.sort(shares), np.linspace(0.03, 0.97, 300), atol=0.1)


def test_a_tone_is_loudest_in_one_band_after_another_by_the_logarithm_of_its_level():
    time, noise = np.arange(4096), RANDOM.normal(size=4096)
    model = fitted(Bands(16, frame=256, floor=-100), noise, scale=False)
    tones = [np.sin(2 * np.pi * rate * time) for rate in np.geomspace(0.012, 0.48, 80)]
    levels = np.array([model.transform(tone)[-1] for tone in tones])
    assert model.transform(noise).shape == (16, 16)
    assert set(np.diff(levels.argmax(axis=1))) == {0, 1} and set(levels.argmax(axis=1)) == set(range(16))
    # A sine's mean size is 2 / pi, which it keeps at a band's centre. Between two bands it loses less than half.
    assert_allclose(levels.max(axis=0), np.log(2 / np.pi), atol=0.1)
    assert (levels.max(axis=1)[8:-2] > np.log(1 / np.pi)).all()
    assert_allclose(model.transform(10 * noise) - model.transform(noise), np.log(10), atol=1e-3)


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (Resonators(0), "units=0"),
        (Resonators(periods=[1]), "periods=1"),
        (Resonators(quality=(1, 2, 3)), "values in quality"),
        (Resonators(differences=2), "differences=2"),
        (Resonators(periods="auto"), "finds no period"),
        (Thresholds(terms=0), "terms=0"),
        (Bands(frame=1), "frame=1"),
        (Stack([Bands(), Bands(frame=2)], read="last"), "only one Bands"),
    ],
    ids=repr,
)
def test_what_is_refused(layer, message):
    with pytest.raises(ValueError, match=message):
        fitted(layer, np.random.default_rng(1).normal(size=(2000, 1)))


@pytest.mark.parametrize("window", [512, 4096, 40_000])
def test_bands_take_any_window_of_one_long_recording(window):
    sound = np.random.default_rng(0).normal(size=200_000)
    sound[100_000:] = np.diff(sound, prepend=0)[100_000:]
    labels = np.arange(len(sound)) >= 100_000
    model = Classifier(Bands(), window=window, pool="mean").fit(sound, labels)
    assert model.predict(sound[: 2 * window]).tolist() == [False, False]
    assert model.predict(sound[-2 * window :]).tolist() == [True, True]


def test_the_level_of_silence_comes_from_whole_words():
    random, time = np.random.default_rng(0), np.arange(1000)
    words = random.normal(0, 1e-3, (100, 8000, 1))
    for word, rate in zip(words, [0.3, 1.0] * 50, strict=True):
        word[(start := random.integers(6500)) : start + 1000, 0] += np.sin(rate * time)
    model = Classifier(Bands(), pool="mean").fit(words, [0, 1] * 50)
    longer = np.concatenate([words, random.normal(0, 1e-3, words.shape)], axis=1)
    assert_allclose(model.decision_function(longer), model.decision_function(words), atol=1e-4)
