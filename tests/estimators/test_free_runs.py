"""Closed loops that hold: the choice of alpha, the limits of a forecast, and generators."""

import json
import warnings

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import rcsim
from rcsim import ESN, NVAR, Fixed, Identity, Regressor, Ridge, Taps
from rcsim.trained.ranges import limits_of

LORENZ, GLASS = rcsim.datasets.lorenz(4000, random_state=3), rcsim.datasets.mackey_glass(3000, random_state=3)
STEPS, NOISE = np.arange(1000), np.random.default_rng(3).normal(size=1000)
ONES = np.ones(3000)
unsteady = pytest.mark.filterwarnings("ignore:The closed loop reaches", "ignore::rcsim.OverflowWarning")


def valid_steps(model, x, start, steps):
    errors = (model.forecast(x[:start], steps) - x[start : start + steps]) / x.std(axis=0)
    return np.argmax(np.append(np.square(errors).reshape(steps, -1).mean(axis=1), 1) > 0.4**2)


def reach(values, series):
    """The least share of the series' range, about its middle, that holds the values."""
    return np.max(2 * np.abs(values - (series.min(axis=0) + series.max(axis=0)) / 2) / np.ptp(series, axis=0))


def test_without_a_setting_lorenz_is_followed_for_lyapunov_times_and_keeps_its_swing():
    model = Regressor(horizon=1, random_state=0).fit(LORENZ[:2500], LORENZ[:2500])
    assert np.median([valid_steps(model, LORENZ, start, 800) for start in (2500, 2800, 3100)]) > 7 * 55
    assert_allclose(model.forecast(LORENZ, 3000)[1000:].std(axis=0), LORENZ.std(axis=0), rtol=0.15)
    assert model.search_["valid_steps"][0] > 300


@unsteady
@pytest.mark.parametrize("way", ["horizon", "shifted", "pieces"])
def test_a_given_layer_gets_the_alpha_that_its_loop_needs(way):
    x, settings = LORENZ[:2500], {"precision": "float64", "direct": False}
    model = Regressor(NVAR(2, order=3), horizon=int(way != "shifted"), **settings)
    (model.partial_fit if way == "pieces" else model.fit)(*((x[:-1], x[1:]) if way == "shifted" else (x, x)))
    # With another target beside them, the inputs are no loop, and alpha is that for one step.
    plain = Regressor(NVAR(2, order=3), horizon=[1, 2], **settings).fit(x, x)
    assert model.alpha_ > plain.alpha_ and valid_steps(model, LORENZ, 2500, 800) > 5 * 55
    assert 1 - model.score(*((x[:-1], x[1:]) if way == "shifted" else (x, x))) < 1e-4


@unsteady
@pytest.mark.parametrize("precision", ["float32", Fixed(16)], ids=str)
@pytest.mark.parametrize("direct", [True, False])
def test_a_loop_that_would_run_away_stays_in_the_range_of_its_series(direct, precision, tmp_path):
    x = LORENZ[:, 0]
    model = Regressor(ESN(100), Ridge(1e-6), horizon=1, direct=direct, precision=precision, random_state=0).fit(x, x)
    model.save(tmp_path / "m.h5")
    coming = rcsim.load(tmp_path / "m.h5").forecast(x, 5000)
    assert reach(coming, x) < 1.25 and coming[0] == model.predict(x)[-1]
    assert_array_equal(coming[:300], model.forecast(x, 300))


@unsteady
def test_the_caller_of_a_graph_can_hold_its_loop_as_forecast_does(tmp_path):
    x = np.sin(STEPS / 5)
    model = Regressor(Taps(2), Ridge(1e-9), horizon=1, direct=False).fit(x, 1.02 * x)
    coming = model.forecast(x, 200)
    assert coming.max() == pytest.approx(model.signature_.limits[0][1])
    model.export(tmp_path / "m.onnx")
    metadata = {each.key: json.loads(each.value) for each in onnx.load(tmp_path / "m.onnx").metadata_props}
    session, state, found = onnxruntime.InferenceSession(tmp_path / "m.onnx"), np.zeros((1, 1), np.float32), []
    for value in [*x, *[None] * 199]:
        output, state = session.run(
            None, {"input": np.float32([[found[-1] if value is None else value]]), "state": state}
        )
        found.append(np.clip(output.item(), *metadata["forecast_limits"][0]))
    assert_allclose(found[999:], coming, atol=1e-3)


@pytest.mark.parametrize(
    "course",
    [
        lambda t: t / 100 + np.sin(t / 4),
        lambda t: -t / 2000 + np.sin(t / 4),
        lambda t: np.exp(t / 400) + 0.1 * np.sin(t / 4),
        lambda t: (1 + t / 500) * np.sin(t / 4),
    ],
    ids=["rising", "barely falling", "exponential", "swelling"],
)
def test_a_trend_is_followed_beyond_the_range(course):
    x, truth = course(STEPS) + 1e-3 * NOISE, course(np.arange(1000, 1400))
    coming = Regressor(horizon=1, random_state=0).fit(x, x).forecast(x, 400)
    assert reach(truth, x) > 1.1 and np.abs(coming - truth).max() < 0.03 * np.ptp(x)


def test_which_series_are_bounded():
    columns = {
        True: [np.sin(STEPS / 30), NOISE, GLASS[:1000], LORENZ[:1000, 0], np.where(STEPS % 7, NOISE, np.nan)],
        False: [
            STEPS + 100 * NOISE,
            np.cumsum(NOISE + 0.3),
            np.maximum(STEPS - 800, 0) + NOISE,
            ONES[:1000],
            STEPS + 1300.0 * (STEPS == 50),
        ],
    }
    for is_bounded, some in columns.items():
        for column, limits in zip(some, limits_of(np.column_stack(some), np.array([0, 1000])), strict=True):
            assert (limits is not None) == is_bounded
            assert not limits or (limits[0] < np.nanmin(column) and np.nanmax(column) < limits[1])


@pytest.mark.parametrize("way", ["past", "pieces", "refit"])
def test_the_limits_follow_a_series_that_has_grown_since(way):
    x, model = np.sin(STEPS / 5), Regressor(Taps(2), Ridge(1e-9), horizon=1, precision="float64")
    model.fit(x, x)
    model = {"past": lambda *_: model, "pieces": model.partial_fit, "refit": model.refit}[way](3 * x, 3 * x)
    past = 3 * x if way == "past" else 3 * x[:944]  # That ends near zero.
    assert model.forecast(past if way == "past" else past[-3:], 20).max() > 2


def test_an_input_may_drive_a_forecast_beyond_its_range_but_not_away():
    frame = pd.DataFrame({"u": NOISE[::-1], "y": lfilter([0, 1], [1, -0.95], NOISE[::-1])})
    model = Regressor(Identity(), horizon=1).fit(frame, frame["y"])
    assert model.forecast(frame, 200, 3 * ONES)[-1] == pytest.approx(60, rel=0.01)
    with pytest.warns(RuntimeWarning, match="is held there"):
        wild = Regressor(Identity(), horizon=1).fit(frame, 1.5 * frame["y"]).forecast(frame, 3000, ONES)
    assert reach(wild, 1.5 * frame["y"].to_numpy()) < 1.25


@pytest.mark.parametrize("seed", range(4))
def test_output_feedback_does_not_latch_from_any_cold_start(seed):
    u, y = lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=4000)), np.zeros(4000)
    for n in range(2, 4000):  # Duffing's oscillator.
        y[n] = 1.5 * y[n - 1] - 0.85 * y[n - 2] - 0.05 * y[n - 1] ** 3 + 0.1 * u[n]
    model = Regressor(ESN(100, feedback_scaling=0.1), random_state=seed).fit(u[:2500], y[:2500])
    for start in range(2500, 3700, 200):
        assert rcsim.metrics.nmse(y[start : start + 300][150:], model.predict(u[start : start + 300])[150:]) < 0.05


@unsteady
@pytest.mark.parametrize(
    "model",
    [
        Regressor(ESN(feedback_scaling=0.1), random_state=0),
        Regressor(ESN(feedback_scaling=0.1), scale=False, random_state=1),
        Regressor(ESN(feedback_scaling=0.3, leak=0.3), precision=Fixed(16), random_state=0),
        Regressor(random_state=0),
    ],
    ids=["plain", "raw", "fixed", "chosen"],
)
def test_a_generator_generates_from_its_first_step(model):
    made = model.fit(ONES, GLASS).predict(ONES)
    assert_allclose([made[:300].std(), made[-1000:].std()], GLASS.std(), rtol=0.25)
    turns = [np.count_nonzero(np.diff(each > GLASS.mean())) for each in (made, GLASS)]
    assert reach(made, GLASS) < 1.25 and turns[0] == pytest.approx(turns[1], rel=0.25)


@pytest.mark.parametrize(
    ("to", "device"),
    [
        ("onnx", "onnxruntime"),
        pytest.param("c", "host-c", marks=pytest.mark.needs("cc")),
        pytest.param("firmware", "cortex-m4-qemu", marks=pytest.mark.needs("arm-none-eabi-gcc", "qemu-system-arm")),
    ],
)
def test_an_exported_generator_is_held_like_the_simulated_one(to, device, tmp_path):
    with warnings.catch_warnings(action="ignore"):
        model = Regressor(ESN(20, feedback_scaling=2.0), Ridge(1e-6), random_state=0).fit(ONES, GLASS)
    assert model.export(tmp_path / "model", to, tolerance=10).passed
    with rcsim.devices.connect(device, model, address=tmp_path / "model") as exported:
        runs = [model.predict(ONES[:500]), exported.run(ONES[:500])[:, 0]]
    (lowest, highest), *_ = model.signature_.limits
    for run in runs:
        assert lowest - 1e-5 < run.min() and run.max() < highest + 1e-5
        assert np.isclose(run[:, None], [lowest, highest], atol=1e-5).any()


def test_a_chaotic_generator_exports(tmp_path):
    model = Regressor(ESN(feedback_scaling=0.1), random_state=0).fit(ONES, GLASS)
    assert model.export(tmp_path / "model.onnx", data=ONES).passed


def test_sequences_that_are_too_short_to_show_a_trend_have_no_limits():
    rising = (NOISE[:100, None] + 0.5 * np.arange(7))[..., None]
    coming = Regressor(Identity(), horizon=1).fit(rising, rising).forecast(rising[0], 50)
    assert coming[-1] > rising.max() + 5


@unsteady
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("way", ["with y", "without y", "int8"])
@pytest.mark.slow
def test_in_eight_bits_a_generator_generates_or_is_refused(way, seed, tmp_path):
    ones, wave = ONES[:1000], np.sin(STEPS / 4)
    model = Regressor(random_state=seed).fit(ones, wave)
    assert model.score(ones, wave) > 0.99
    try:
        if way == "int8":
            model.export(tmp_path / "m.onnx", "onnx-int8", (ones, wave))
            with rcsim.devices.connect("onnxruntime", address=tmp_path / "m.onnx") as graph:
                made = graph.run(ones)
        else:
            made = model.quantize(Fixed(8), ones, wave if way == "with y" else None).predict(ones)
    except ValueError as error:
        assert way == "without y" and "no longer generates" in str(error)
    else:
        assert made[500:].std() == pytest.approx(wave.std(), rel=0.5)
