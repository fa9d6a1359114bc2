import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rcsim
from rcsim import ESN, Classifier, Fixed, Hardware, Regressor, Ridge
from rcsim.layers import Kernel
from rcsim.readouts import BPDC, LMS, RLS
from tests import reference

ONLINE = [RLS(1e-3, forgetting=0.995), LMS(), BPDC()]


@pytest.fixture(scope="module")
def series(narma):
    u, y = narma[0][:700], narma[1][:700]
    return u, np.column_stack([y, 5 + u * np.roll(u, 1)])


def trained(series, readout=ONLINE[0], layer=None, **settings):
    u, y = series
    model = Regressor(layer or ESN(15, input_scaling=0.5), readout, precision="float64", random_state=0, **settings)
    return model.fit(u[:300], y[:300])


@pytest.mark.parametrize("horizon", [0, 1, 7])
def test_each_answer_is_that_of_a_ridge_on_the_targets_known_by_then(horizon, series):
    u, y = series
    model = trained(series, RLS(0.1), horizon=horizon, scale=False, direct=False, washout=200)
    stream, H = model.stream(), model.transform(u)
    stream.run(u[:300])
    answers = stream.run(u[300:], y[300:])
    for now in (300, 301, 320, 699):
        rows = np.arange(model.washout_, now - horizon + (horizon > 0))
        weights, intercept = reference.ridge(H[rows], y[rows + horizon], 0.1)
        assert_allclose(answers[now - 300], weights @ H[now] + intercept, atol=1e-9)


@pytest.mark.parametrize("readout", ONLINE, ids=repr)
@pytest.mark.parametrize(("horizon", "feedback"), [(0, 0), ([0, 1, 5], 0), (0, 0.05)])
def test_steps_and_blocks_agree_and_leave_the_model_alone(readout, horizon, feedback, series):
    u, y = series
    model = trained(series, readout, ESN(15, input_scaling=0.5, feedback_scaling=feedback), horizon=horizon)
    before, by_step, by_block = model.predict(u), model.stream(), model.stream()
    for number, rows in enumerate(np.split(np.arange(400), [1, 8, 90, 93, 200, 230])):
        is_told = number % 2 == 0
        steps = [by_step.step(u[row], y[row] if is_told else None) for row in rows]
        assert_allclose(steps, by_block.run(u[rows], y[rows] if is_told else None), atol=1e-8)
    assert_array_equal(model.predict(u), before)
    assert not np.allclose(by_step.adapted().coef_, model.coef_)


@pytest.mark.parametrize("readout", ONLINE, ids=repr)
def test_a_stream_learns_what_partial_fit_would(readout, series):
    u, y = series
    model = trained(series, readout, horizon=[1, 4])
    stream = model.stream()
    stream.run(u[:296])
    stream.state = stream.state  # The steps before are learnt already, and now wait for no target.
    stream.run(u[296:], y[296:])
    assert_allclose(stream.adapted().coef_, model.partial_fit(u[300:], y[300:]).coef_, atol=1e-8)


@pytest.mark.parametrize("readout", ONLINE, ids=repr)
def test_a_loaded_model_and_a_pickled_stream_go_on_learning(readout, series, tmp_path):
    u, y = series
    stream = trained(series, readout).stream()
    stream.run(u[:500], y[:500])
    stream.adapted().save(tmp_path / "model.h5")
    loaded, copied = rcsim.load(tmp_path / "model.h5").stream(), pickle.loads(pickle.dumps(stream))
    loaded.state = stream.state
    expected = stream.run(u[500:], y[500:])
    # A file holds no row, so BPDC's first step has none before it.
    assert_allclose(loaded.run(u[500:], y[500:]), expected, 0, 0.005 if isinstance(readout, BPDC) else 0)
    assert_allclose([copied.step(*pair) for pair in zip(u[500:], y[500:], strict=True)], expected, atol=1e-8)


def test_a_reset_keeps_the_weights_and_the_washout_is_not_learnt(series):
    u, y = series
    model = trained(series)
    stream = model.stream()
    stream.run(u, y)
    learnt = stream.adapted().coef_
    stream.reset()
    stream.run(u[: model.washout_], y[: model.washout_] + 100)
    assert_array_equal(stream.adapted().coef_, learnt)
    stream.step(u[0], y[0])
    assert not np.array_equal(stream.adapted().coef_, learnt)


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e200])
def test_a_refused_value_changes_nothing(bad, series):
    u, y = series
    stream, untouched = (trained(series, horizon=2).stream() for _ in range(2))
    for each in (stream, untouched):
        each.run(u[:100], y[:100])
    spoilt = np.arange(100) == 60
    for call, *arguments in [
        (stream.run, u[:100], np.where(spoilt[:, None], bad, y[:100])),
        (stream.run, np.where(spoilt, bad, u[:100]), y[:100]),
        (stream.step, u[0], np.array([0, bad])),
        (stream.step, bad, y[0]),
    ]:
        with pytest.raises(ValueError, match=r"NaN|infinity|too large"):
            call(*arguments)
    assert_array_equal(stream.run(u[100:], y[100:]), untouched.run(u[100:], y[100:]))


def test_targets_are_matched_by_name(series):
    u, y = series
    model = trained((u, pd.DataFrame(y, columns=["a", "b"])), horizon=3)
    named = model.stream()
    steps = [named.step(value, {"b": b, "a": a}) for value, (a, b) in zip(u[:60], y[:60], strict=True)]
    assert_allclose(steps, model.stream().run(u[:60], y[:60]), atol=1e-8)


def test_a_classifier_follows_labels_that_swap(narma):
    u = narma[0][:1200]
    labels, swapped = (np.where(u > 0.25, *names) for names in (("up", "down"), ("down", "up")))
    stream = Classifier(ESN(10), RLS(1e-2, forgetting=0.98), random_state=0).fit(u, labels).stream()
    is_right = np.array([stream.step(*pair) for pair in zip(u, swapped, strict=True)]) == swapped
    assert is_right[:120].mean() < 0.2 and is_right[-500:].mean() > 0.9
    with pytest.raises(ValueError, match="not among"):
        stream.step(0.1, "sideways")
    with pytest.raises(ValueError, match="row 1 of y is missing"):
        stream.run(u[:2], ["up", None])


def test_a_file_whose_learner_does_not_fit_is_refused(series, tmp_path):
    model = trained(series)
    model.trained_ = replace(model.trained_, learner=trained(series, layer=ESN(3)).trained_.learner)
    model.save(tmp_path / "model.h5")
    with pytest.raises(ValueError, match="online readout does not fit"):
        rcsim.load(tmp_path / "model.h5")


def test_a_stream_that_cannot_learn_says_why(series, tones):
    u, y = series
    for model, message in [
        (trained(series, Ridge()), "does not learn online"),
        (trained(series).quantize(Fixed(), u, y), "fixed point"),
        (trained(series, layer=Kernel()), "exact Kernel"),
        (Classifier(ESN(10), RLS(1.0), pool="mean").fit(*tones), "whole sequences"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.stream().run(u, y)
        with pytest.raises(ValueError, match=message):
            model.stream().adapted()


@pytest.mark.filterwarnings("ignore::rcsim.bench.BenchWarning")
@pytest.mark.slow
def test_forgetting_tracks_a_bench_whose_gain_drifts(narma):
    u, y = narma[0][:2500], narma[1][:2500]

    def error(readout):
        with rcsim.devices.connect("virtual-bench", gain_drift=0.2, recalibrate=False) as device:
            stream = Regressor(Hardware(device), readout).fit(u[:1000], y[:1000]).stream()
            answers = stream.run(u[1000:], y[1000:] if isinstance(readout, RLS) else None)
        return rcsim.metrics.nmse(y[1500:], answers[500:])

    assert error(RLS(forgetting=0.997)) < 0.8 * error(Ridge())
