"""Folds and online rules on rows that are in the order of time, or sorted."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal
from scipy.signal import lfilter
from sklearn.base import clone
from sklearn.datasets import load_digits

import rcsim
from rcsim import BPDC, ESN, LMS, RLS, Classifier, Identity, RandomLayer, Regressor, Ridge


def slow(seed, steps=1000):
    return lfilter([1], [1, -1.9, 0.9025], np.random.default_rng(seed).normal(size=steps))


def by_shuffle(model, X, y):
    return [clone(model).set_params(readout=Ridge(shuffle=each)).fit(X, y) for each in ("auto", False, True)]


def test_windows_of_a_series_are_held_out_in_blocks_unless_the_user_shuffles():
    X, y = sliding_window_view(slow(0, 2000), 20), slow(1, 1981)
    auto, blocks, shuffled = by_shuffle(Regressor(RandomLayer(200), random_state=0), X[:500], y[:500])
    assert_array_equal(auto.coef_, blocks.coef_)
    assert auto.score(X[500:], y[500:]) > -0.3 > shuffled.score(X[500:], y[500:])


def test_overlapping_pooled_windows_are_held_out_in_blocks_of_each_class():
    X = np.vstack([sliding_window_view(slow(seed, 400), 30)[::3] for seed in (0, 1)])[..., None]
    auto, blocks, shuffled = by_shuffle(Classifier(ESN(60), pool="mean", random_state=0), X, np.arange(248) // 124)
    assert auto.alpha_ == blocks.alpha_ > shuffled.alpha_


@pytest.mark.parametrize("kind", [Regressor, Classifier])
def test_a_sorted_table_is_still_held_out_at_random(kind):
    X = np.random.default_rng(0).normal(size=(400, 3))
    X = X[np.argsort(y := X[:, 0] + X[:, 1] ** 2)]
    y = np.sort(y) if kind is Regressor else np.arange(400) // 100
    auto, _, shuffled = by_shuffle(kind(RandomLayer(30), random_state=0), X, y)
    assert auto.trained_.held_out == shuffled.trained_.held_out


@pytest.mark.parametrize("readout", [LMS(), BPDC(), RLS(forgetting=0.99)], ids=repr)
@pytest.mark.filterwarnings("ignore:The model ignores")
@pytest.mark.parametrize("held", [2**24, 40_000])
def test_an_online_rule_learns_a_table_that_is_sorted_by_class(readout, held, monkeypatch):
    monkeypatch.setattr("rcsim.readouts.online._SHUFFLED_VALUES", held)
    X, y = load_digits(return_X_y=True)
    order = np.argsort(y[:1400], kind="stable")
    model = Classifier(RandomLayer(40), readout, random_state=0).fit(X[order], y[order])
    assert model.trained_.learner.seen == 1400 and model.score(X[1400:], y[1400:]) > 0.75


def test_an_online_rule_learns_sorted_sequences_and_sorted_targets(tones):
    assert (
        Classifier(ESN(30, input_scaling=1), RLS(forgetting=0.95), pool="mean", random_state=0)
        .fit(*tones)
        .score(*tones)
        > 0.9
    )
    X = np.random.default_rng(0).normal(size=(2000, 3))
    X = X[np.argsort(y := X[:, 0] + np.random.default_rng(1).normal(size=2000))]
    assert Regressor(Identity(), LMS(0.02)).fit(X, np.sort(y)).score(X, np.sort(y)) > 0.45


@pytest.mark.parametrize("kind", [Regressor, Classifier])
def test_a_layer_without_state_still_tracks_a_drift(kind):
    X, angle = np.random.default_rng(0).normal(size=(3200, 2)), np.linspace(0, np.pi, 3200)
    y = X[:, 0] * np.cos(angle) + X[:, 1] * np.sin(angle)
    y = y > 0 if kind is Classifier else y
    assert kind(Identity(), LMS(0.05)).fit(X[:3000], y[:3000]).score(X[3000:], y[3000:]) > 0.88


def test_a_stub_of_a_sequence_changes_nothing(narma):
    X, y = np.split(narma[0][:5000, None], 5), np.split(narma[1][:5000], 5)
    for model, targets in [
        (Regressor(ESN(20), horizon=[0, 12], random_state=0), y),
        (Classifier(ESN(20), random_state=0), [part > 0.4 for part in y]),
    ]:
        more = [*X[:2], 50 * X[0][:9], *X[2:]], [*targets[:2], targets[0][:9], *targets[2:]]
        with_stub, score = clone(model).fit(*more), model.fit(X, targets).score(X, targets)
        assert with_stub.washout_ == 100
        assert_array_equal(with_stub.coef_, model.coef_)
        assert with_stub.score(*more) == pytest.approx(score, abs=1e-3)


@pytest.mark.parametrize(("lengths", "washout"), [([70, 200, 290], 7), ([9] * 100 + [500], 0), ([9, 9, 9, 900], 90)])
def test_short_sequences_that_are_much_of_the_data_still_set_the_washout(lengths, washout):
    X = [np.sin(np.arange(length))[:, None] for length in lengths]
    assert rcsim.Regressor(ESN(5)).fit(X, X).washout_ == washout
