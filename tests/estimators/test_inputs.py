"""What a model makes of constant inputs, of its own target among them, and of inputs beyond their range."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rcsim
from rcsim import ESN, Fixed, Regressor, Ridge

RANDOM = np.random.default_rng(0)
U = RANDOM.uniform(-1, 1, 1200)
Y = U * np.roll(U, 1)


@pytest.mark.parametrize("precision", ["float32", "float64", Fixed(16)], ids=repr)
@pytest.mark.parametrize(
    ("level", "later"), [(101325.0, 101326.0), (np.resize([0.3, 0.1 + 0.2], 1200), np.float32(0.3)), (0.0, 1e6)]
)
def test_an_input_that_never_changed_changes_nothing(level, later, precision, tmp_path):
    frame = pd.DataFrame({"u": U, "pressure": level})
    with pytest.warns(UserWarning, match="never change.*'pressure'"):
        model = Regressor(ESN(40), precision=precision, random_state=0).fit(frame, Y)
    moved = frame.assign(pressure=later)
    assert_allclose(model.predict(moved), model.predict(frame), atol=1e-9)
    assert model.export(tmp_path / "model.onnx", data=moved).passed


def test_a_faint_signal_on_a_high_level_is_no_constant():
    with warnings.catch_warnings(action="error"):
        model = Regressor(ESN(40), random_state=0).fit(1e9 + 1e-3 * U, Y)
    assert model.score(1e9 + 1e-3 * U, Y) > 0.8


@pytest.mark.parametrize("precision", ["float32", Fixed(16)], ids=repr)
def test_an_input_that_moves_only_in_a_later_piece_is_learnt(precision):
    u, switch = RANDOM.uniform(-1, 1, 16_000), np.repeat([0.0, 0, 0, 1, 0, 1, 0, 1], 2000)
    X, y = np.column_stack([u, switch]), u + 0.1 * switch
    model = Regressor(rcsim.Identity(), Ridge(1e-3), precision=precision)
    for rows in np.split(np.arange(16_000), 8):
        model.partial_fit(X[rows], y[rows])
    assert np.abs(model.predict(X) - y).max() < 0.01


@pytest.fixture(scope="module")
def plant():
    control, z = np.repeat(RANDOM.uniform(-1, 1, 150), 10), np.zeros(1500)
    for step in range(1, 1500):
        z[step] = 0.9 * z[step - 1] + 0.3 * np.tanh(2 * control[step - 1])
    return control, z


@pytest.mark.parametrize("place", [0, 1])
@pytest.mark.parametrize("is_shifted", [False, True])
@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_forecast_finds_its_target_among_unnamed_inputs(plant, place, is_shifted, noise):
    control, z = plant
    X = np.insert(control[:, None], place, z + RANDOM.normal(0, noise, 1500), axis=1)
    model = Regressor(ESN(40), horizon=int(not is_shifted), random_state=0).fit(X[:1400], z[is_shifted:][:1400])
    assert rcsim.metrics.nmse(z[1400:], model.forecast(X[:1400], 100, future=control[1400:])) < 0.05


def test_targets_in_another_order_are_fed_back_to_their_own_inputs():
    x = rcsim.datasets.lorenz(1500)
    same, turned = (Regressor(horizon=1, random_state=0).fit(x, y).forecast(x, 20) for y in (x, x[:, ::-1]))
    assert_allclose(turned[:, ::-1], same, atol=1e-3)


def test_a_target_that_is_none_of_several_inputs_is_not_fed_back(plant):
    model = Regressor(ESN(10), horizon=1).fit(X := np.column_stack(plant), RANDOM.normal(size=1500))
    with pytest.raises(ValueError, match="like none of the inputs"):
        model.forecast(X, 5, future=np.zeros(5))


def test_long_words_hold_values_far_beyond_the_training_range():
    wave = np.sin(np.arange(1500) / 9) + RANDOM.normal(0, 0.05, 1500)
    wide, errors = 3 * wave, []
    for precision in ("float32", Fixed(16)):
        model = Regressor(rcsim.Taps(4), horizon=1, precision=precision).fit(wave, wave)
        with warnings.catch_warnings(action="error"):
            errors.append(1 - model.score(wide, wide))
    assert errors[1] < 1.05 * errors[0]


def test_short_words_spend_no_bit_on_that():
    auto, quarter = (Regressor(ESN(9), precision=Fixed(12, headroom=room), random_state=0) for room in ("auto", 0.25))
    assert_array_equal(auto.fit(U, Y).predict(U), quarter.fit(U, Y).predict(U))


@pytest.mark.parametrize("form", [list, np.array])
def test_several_sequences_become_a_frame_each(form):
    X = form([U[:200, None], U[200:400, None]])
    model = Regressor(ESN(3), random_state=0)
    plain = model.fit_transform(X, X)
    frames = model.set_output(transform="pandas").fit_transform(X, X)
    assert type(plain) is type(X) and [list(frame) for frame in frames] == [["unit0", "unit1", "unit2"]] * 2
    assert_array_equal(frames, plain)
    assert model.transform(pd.DataFrame(U[:5], index=list("abcde"))).index.tolist() == list("abcde")


@pytest.mark.parametrize("precision", ["float64", Fixed(16)], ids=repr)
def test_a_stream_of_a_model_that_fills_repeats_the_last_value(precision):
    model = Regressor(ESN(10), precision=precision, random_state=0).fit(U, Y)
    model.trained_ = replace(model.trained_, signature=replace(model.signature_, fill="previous"))
    gappy = np.array([np.nan, 0.5, np.nan, np.inf, -0.2, np.nan, np.nan, 0.1])
    expected, stream = model.predict([U.mean(), 0.5, 0.5, 0.5, -0.2, -0.2, -0.2, 0.1]), model.stream()
    answers = [*map(stream.step, gappy[:3]), *stream.run(gappy[3:5]), *stream.run(gappy[5:])]
    assert_allclose(answers, expected, atol=1e-9)


def test_headroom_gives_way_where_it_would_ruin_a_rounded_readout():
    u, y = rcsim.datasets.narma(2000, random_state=0)
    model = Regressor(ESN(50, input_scaling=0.003), Ridge(1e-11), precision="float64", random_state=0).fit(u, y)
    auto, tight, wide = (1 - model.rounded(Fixed(16, headroom=room), u).score(u, y) for room in ("auto", 0.25, 4))
    assert auto == tight < wide / 1.2
