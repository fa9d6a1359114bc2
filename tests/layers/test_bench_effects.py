import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal, stats

import rcsim
from rcsim import ESN, DelayLine, Stack, Taps
from tests import reference
from tests.layers.test_delay_line import NODE, U, fit

BENCH = {"dac_bits": 6, "gain_drift": 0.05, "noise": 0.003, "scope_bits": 8}
Y = np.roll(U[:, 0], 1) * U[:, 1] + np.roll(U[:, 1], 2)


def states(u=U, **effects):
    return fit(DelayLine(11, **NODE, **effects)).transform(u)


def nearest_level(values, bits, low, high):
    levels = np.linspace(low, high, 2**bits, endpoint=False)
    return levels[np.abs(values[..., None] - levels).argmin(axis=-1)]


def on_bench(layer=None, precision="float32", **effects):
    layer = layer or DelayLine(11, **NODE, **effects)
    return rcsim.Regressor(layer, rcsim.Ridge(0.01), precision=precision, random_state=0).fit(U, Y)


@pytest.mark.parametrize("steps", [30, 1500])
def test_the_dac_rounds_and_clips_the_masked_drive(steps):
    model = fit(DelayLine(11, dac_bits=3, dac_range=(-0.8, 1.1), **NODE))
    drive = nearest_level(U[:steps] @ model.mask_.T, 3, -0.8, 1.1)
    expected = reference.instantaneous_node(drive, np.eye(11), np.sin, shift=1, **NODE)
    assert_allclose(model.transform(U[:steps]), expected, atol=1e-13)


def test_the_high_pass_is_a_first_order_filter_along_the_nodes():
    a = np.exp(-2 * np.pi * 0.02 / 11)
    assert_allclose(states(high_pass=0.02).ravel(), signal.lfilter([a, -a], [1, -a], states().ravel()), atol=1e-13)


def test_the_high_pass_halves_the_power_at_its_corner():
    wave = 1e-3 * np.sin(2 * np.pi * 0.005 * np.arange(2000))
    node = {"mask": np.ones(20), "feedback_gain": 0.1, "phase": 0}
    plain, passed = (fit(DelayLine(20, high_pass=f, **node), U[:, :1]).transform(wave)[1000:] for f in (0, 0.005))
    assert passed.var() / plain.var() == pytest.approx(0.5, rel=0.01)


def test_the_effects_act_in_their_order():
    gain = 1 - 0.3 * np.arange(1, 11 * len(U) + 1).reshape(-1, 11) / 11 / 1000
    effects = {"high_pass": 0.01, "gain_drift": -0.3}
    assert_allclose(states(**effects), gain * states(high_pass=0.01), atol=1e-14)
    noisy = states(noise=0.01, **effects)
    assert (noisy - states(**effects))[-300:].std() == pytest.approx(0.01, rel=0.05)
    converted = states(noise=0.01, scope_bits=4, scope_range=(-0.1, 0.15), **effects)
    assert_allclose(converted, nearest_level(noisy, 4, -0.1, 0.15), atol=1e-15)


def test_automatic_ranges_end_at_the_training_extremes():
    exact, levels = states(), np.unique(states(scope_bits=3))
    assert_allclose(levels, np.linspace(exact.min(), exact.max(), 8))
    model = fit(DelayLine(11, dac_bits=1))
    stage, drive = model.network_.stages[0], U @ model.mask_.T
    assert_allclose([stage.dac_low, (stage.dac_low + stage.dac_high) / 2], [drive.min(), drive.max()])


@pytest.mark.parametrize("u", [U, 0 * U], ids=["driven", "at rest"])
def test_the_noise_is_white_and_gaussian(u):
    noise = (states(u, noise=0.02) - states(u)).ravel() / 0.02
    assert stats.kstest(noise, "norm").pvalue > 1e-3
    spectrum = np.abs(np.fft.fft(noise)) ** 2 / len(noise) ** 2
    assert np.abs(np.fft.ifft(spectrum * len(noise))[1:]).max() < 5.5 / np.sqrt(len(noise))


def test_sequences_differ_in_their_noise_and_each_repeats():
    other = U.copy()
    other[0, 1] += 0.5
    first, again, second = np.subtract(states([U, U, other], noise=1), states([U, U, other]))
    assert_allclose(first, again, atol=1e-12)
    assert abs(np.corrcoef(first.ravel(), second.ravel())[0, 1]) < 0.04


@pytest.mark.parametrize("is_stacked", [False, True])
def test_chunks_steps_and_files_give_the_same_run(is_stacked, tmp_path):
    line = DelayLine(11, spacing=0.5, high_pass=0.05, **BENCH)
    model = on_bench(Stack([ESN(8), line]) if is_stacked else line, "float64")
    expected, stream = model.predict(U), model.stream()
    parts = [stream.run(U[:700]), [stream.step(row) for row in U[700:710]]]
    model.save(tmp_path / "model.h5")
    later = rcsim.load(tmp_path / "model.h5").stream()
    later.state = stream.state
    assert_allclose(np.concatenate([*parts, later.run(U[710:])]), expected, atol=1e-10)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(U), expected)


def test_a_float32_state_counts_past_its_own_digits():
    plain, drifting = (on_bench(gain_drift=drift).stream() for drift in (0, 1e-4))
    drifting.state = [*plain.state, 2**24 - 2, 3, 0, 0]
    drifting.run(U[:5])
    assert_array_equal(drifting.state[-4:-2], [3, 4])


@pytest.mark.parametrize("to", ["onnx", "onnx-int8", pytest.param("c", marks=pytest.mark.needs("cc"))])
def test_an_export_keeps_the_high_pass_and_says_what_it_leaves_out(to, tmp_path):
    model = on_bench(high_pass=0.05, **BENCH)
    report, change = model.export(tmp_path / "model", to, U), model.without_bench().predict(U) - model.predict(U)
    assert report.passed
    assert f"moves the outputs by {np.sqrt(np.mean(change[150:] ** 2)) / Y[150:].std():.2g}" in report.notes[0]


def test_without_its_bench_a_model_has_the_ideal_states():
    ideal, real = (on_bench(Stack([DelayLine(7, high_pass=0.1, **each), Taps(2)])) for each in ({}, BENCH))
    assert_array_equal(real.without_bench().transform(U), ideal.transform(U))
    assert repr(real.without_bench()) == repr(ideal) != repr(real)
    assert_array_equal(real.without_bench().coef_, real.coef_)


@pytest.mark.filterwarnings("ignore::rcsim.OverflowWarning")
def test_quantize_and_verify_warn_that_they_leave_the_bench_out():
    model = on_bench(high_pass=0.05, **BENCH)
    with pytest.warns(RuntimeWarning, match="are left out.*moves the outputs"):
        fixed = model.quantize(rcsim.Fixed(18), U)
    assert_allclose(fixed.predict(U)[150:], model.without_bench().predict(U)[150:], atol=0.01)
    for profile in ("onnxruntime", "simulator"):
        device = rcsim.devices.connect(profile, model.without_bench())
        with device, pytest.warns(RuntimeWarning, match="are left out"):
            assert rcsim.devices.verify(device, model, U[:200]).passed


@pytest.mark.parametrize("effect", ["dac_bits", "noise"])
def test_training_in_fixed_point_refuses_a_bench(effect):
    with pytest.raises(ValueError, match=r"Fixed point cannot hold.*Train in floats"):
        on_bench(precision=rcsim.Fixed(12), **{effect: BENCH[effect]})


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"noise": -1}, "noise=-1"),
        ({"gain_drift": np.nan}, "gain_drift=nan"),
        ({"dac_bits": 0}, "dac_bits=0"),
        ({"scope_bits": 25}, "scope_bits=25"),
        ({"scope_range": (0, 1)}, "needs scope_bits"),
        ({"dac_bits": 8, "dac_range": 1.0}, "dac_range must be"),
        ({"dac_bits": 8, "dac_range": (1, 1)}, "upper end of dac_range"),
        ({"dac_bits": 8, "mask": np.zeros((200, 2))}, "dac_range cannot be found"),
        ({"high_pass": 101}, "high_pass=101"),
        ({"high_pass": 0.1, "nodes": 20_000}, "at most 5,000 nodes"),
    ],
)
def test_a_bad_effect_is_named(settings, cause):
    with pytest.raises(ValueError, match=cause):
        fit(DelayLine(**settings))


@pytest.mark.needs("cc")
def test_a_device_that_builds_the_model_leaves_the_bench_out():
    model = rcsim.Regressor(rcsim.DelayLine(10, noise=0.01), random_state=0).fit(U, U)
    with rcsim.devices.connect("host-c", model) as device, pytest.warns(RuntimeWarning, match="left out"):
        assert rcsim.devices.verify(device, model, U[:200]).passed


@pytest.mark.parametrize("layer", [rcsim.DelayLine(10, noise=0.01), rcsim.ESN(10, noise=0.01)], ids=repr)
def test_a_study_refuses_noise_before_it_searches(layer, monkeypatch):
    monkeypatch.delattr("rcsim.studies.precision.word_lengths.run_searches")
    with pytest.raises(ValueError, match="noise"):
        rcsim.word_length_study(rcsim.Regressor(layer), U, U, verbose=False)


@pytest.mark.filterwarnings("error")
def test_a_high_pass_does_not_saturate_at_the_start(narma):
    u, y = (values[:2000] for values in narma)
    model = rcsim.Regressor(rcsim.DelayLine(50, high_pass=0.01), random_state=0).fit(u, y)
    fixed = model.quantize(rcsim.Fixed(16), u, y)
    assert not any(count for name, count in fixed.trace(u).overflows.items() if name != "outputs")
    assert fixed.score(u, y) > 0.7
