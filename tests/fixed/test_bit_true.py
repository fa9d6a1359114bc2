"""Whole runs against APyTypes and ONNX, in every mode and in odd formats, on inputs that reach the extremes."""

import warnings

import numpy as np
import onnxruntime
import pytest
from hypothesis import HealthCheck, given, reject, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import rcsim
from rcsim import ESN, NVAR, AdditiveChi2, DelayLine, Fixed, Format, Identity, Parallel, RandomLayer, Stack, Taps
from rcsim.export.onnx.model import too_wide
from rcsim.network.formats import OVERFLOWS, ROUNDINGS
from rcsim.simulate import IntegerStepper
from tests import oracle
from tests.bit_true import (
    EVERY_CHECK,
    assert_equals_apytypes,
    assert_graph_is_exact,
    assert_sources_are_exact,
    with_extremes,
)

pytestmark = pytest.mark.filterwarnings("ignore::rcsim.OverflowWarning")

U = np.random.default_rng(0).uniform(-1, 1, (400, 2))
Y = np.column_stack([np.roll(U[:, 0], 1) * U[:, 1], U[:, 0] ** 2])
LAYERS = [
    ESN(40, leak=0.3, input_scaling=0.8, density=1.0),
    ESN(9, activation="relu", input_scaling=0.5, feedback_scaling=0.1, spectral_radius=0.5),
    ESN(70, topology="ring", activation="identity", input_scaling=0.5),
    DelayLine(6, spacing=0.4, substeps=2, input_gain=0.7),
    Stack([RandomLayer(7), Taps(2), DelayLine(5, nonlinearity="mackey-glass", exponent=2, input_gain=0.3)]),
    Stack([Parallel([Identity(), RandomLayer(1)]), NVAR(1, order=3)], read="last"),
    Stack([RandomLayer(2), AdditiveChi2()], read="last"),
]
MODELS = [rcsim.Regressor(layer, rcsim.Ridge(0.1), random_state=0) for layer in LAYERS]
SEEDED = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))


@pytest.fixture(scope="module")
def models():
    return [model.fit(U, Y) for model in MODELS]


@pytest.mark.parametrize("overflow", OVERFLOWS)
@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("which", [0, 3, 4])
@pytest.mark.matrix
def test_a_whole_run_in_every_mode(models, which, rounding, overflow):
    model, u = narrow_model(models[which], rounding, overflow), with_extremes(U[:150])
    assert sum(count > 0 for count in model.trace(u).overflows.values()) >= 3
    assert_equals_apytypes(model, u)
    assert_graph_is_exact(model, u, "onnx-sequence", [onnxruntime.InferenceSession])


def narrow_model(model, rounding, overflow):
    """In formats so narrow that the signals overflow, and so coarse that ties are common."""
    narrow = {"states": Format(6, 6), "preactivation": Format(7, 6), "outputs": Format(6, 4)}
    fixed = Fixed(6, inputs=Format(6, 3, overflow=overflow), rounding=rounding, overflow=overflow, **narrow)
    with warnings.catch_warnings(action="ignore"):
        return model.rounded(fixed, U)


@st.composite
def signal(draw, whole_bits):
    """Nothing, a word length, or a format with about so many bits before the point."""
    word = draw(st.sampled_from([2, 3, 5, 8, 9, 15, 16, 17, 23, 24, 31, 32]))
    modes = {
        "rounding": draw(st.sampled_from([None, *ROUNDINGS])),
        "overflow": draw(st.sampled_from([None, *OVERFLOWS])),
    }
    signed = whole_bits > 3 or draw(st.sampled_from([True, True, False]))
    given = Format(word, word - whole_bits + draw(st.integers(-2, 1)), signed, **modes)
    return draw(st.sampled_from([None, word, given]))


ARITHMETIC = st.builds(
    Fixed,
    st.integers(2, 32),
    inputs=signal(2),
    weights=signal(4),
    states=signal(1),
    readout=signal(6),
    outputs=signal(3),
    preactivation=signal(3),
    table=signal(4),
    rounding=st.sampled_from(ROUNDINGS),
    overflow=st.sampled_from(OVERFLOWS),
    table_size=st.sampled_from(["auto", 4, 64, 2**16]),
    interpolate=st.booleans(),
    headroom=st.sampled_from([0, 0.25, 3]),
    centre=st.booleans(),
)


@pytest.mark.slow
@pytest.mark.needs("gcc", "iverilog", "verilator")
@settings(SEEDED, max_examples=30)
@given(fixed=ARITHMETIC, which=st.integers(0, len(LAYERS) - 1), multipliers=st.sampled_from([1, 2, 3, 16]))
def test_any_formats_are_exact_in_c_and_verilog(models, fixed, which, multipliers):
    try:
        model = models[which].quantize(fixed, U, Y)
    except ValueError:
        reject()
    assert_sources_are_exact(model, with_extremes(U[:40]), multipliers)


@pytest.mark.slow
@pytest.mark.needs("gcc", "iverilog", "verilator")
@pytest.mark.parametrize("overflow", OVERFLOWS)
@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_c_and_verilog_in_every_mode(models, rounding, overflow):
    for which in (0, 3, 4):
        assert_sources_are_exact(narrow_model(models[which], rounding, overflow), with_extremes(U[:100]))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("examples", [30, pytest.param(120, marks=pytest.mark.slow)])
def test_any_formats_are_exact_or_refused_with_a_way_out(models, examples):
    drawn = given(fixed=ARITHMETIC, which=st.integers(0, len(LAYERS) - 1), is_refitted=st.booleans())
    settings(SEEDED, max_examples=examples)(drawn(assert_exact_or_refused))(models)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_sum_that_wraps_away_entirely(models):
    fixed = Fixed(2, inputs=15, outputs=Format(2, -1, overflow="wrap"), rounding="floor", headroom=0, centre=False)
    assert_exact_or_refused(models, fixed, 5, is_refitted=False)


def assert_exact_or_refused(models, fixed, which, is_refitted):
    try:
        model = models[which].quantize(fixed, U, Y) if is_refitted else models[which].rounded(fixed, U)
    except ValueError as error:
        assert any(
            advice in str(error)
            for advice in ("Give ", " can", "Shorten", "to one code", "too coarse", "than a constant")
        ), error
        reject()
    u = with_extremes(U[:24])
    assert_equals_apytypes(model, u)
    if not too_wide(model.network_):
        assert_graph_is_exact(model, u[8:20])


@pytest.mark.parametrize("overflow", OVERFLOWS)
@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_inputs_on_and_beside_ties_and_limits(rounding, overflow):
    held_in = Format(5, 2, rounding=rounding, overflow=overflow)
    model = rcsim.Regressor(rcsim.Identity(), scale=False, precision=Fixed(8, inputs=held_in)).fit(U[:, 0], Y)
    ties = np.arange(-40, 41) / 8
    u = np.concatenate([ties, np.nextafter(ties, 9), np.nextafter(ties, -9), [-1e-300, 2.0**40 + 0.375, -(2.0**50)]])
    u = u[np.abs(u) != 5e-324]
    expected, overflows = oracle.encode(4 * u, held_in)
    assert_array_equal(model.encode(u)[:, 0], expected)
    assert_array_equal(model.trace(u)["inputs"][:, 0], expected)
    assert model.trace(u).overflows["inputs"] == overflows


@pytest.mark.needs("cc")
@pytest.mark.parametrize("overflow", OVERFLOWS)
@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.matrix
def test_c_encodes_ties_and_limits_as_the_simulator_does(rounding, overflow, tmp_path):
    fixed = Fixed(16, inputs=Format(5, 2, rounding=rounding, overflow=overflow))
    model = rcsim.Regressor(rcsim.Identity(), scale=False, precision=fixed).fit(*[np.linspace(-4, 3.75, 32)] * 2)
    ties = np.arange(-40, 41) / 8
    u = np.concatenate([ties, np.nextafter(ties, 9), np.nextafter(ties, -9), [1e300, -1e300, 2.0**40 + 0.375]])
    assert len(set(model.predict(u))) == 32
    assert model.export(tmp_path / "c", "c", u).exact


@pytest.mark.parametrize("overflow", OVERFLOWS)
@pytest.mark.parametrize("word", [2, 8, 16, 24])
@pytest.mark.parametrize("check", EVERY_CHECK)
@pytest.mark.matrix
def test_the_most_negative_code_negated_and_squared_with_a_shift_of_zero(word, overflow, check):
    unit = Format(word, word - 1)
    layer = ESN(2, activation="identity", weights=-np.eye(2), input_weights=[[-1.0], [0.0]], bias=[0, -1.0])
    exact = rcsim.Regressor(layer, scale=False, washout=0).fit(U[:6, 0], Y[:6])
    # Weights that are themselves the most negative code, and weights without a fraction.
    for weights, shift in ((unit, word - 1), (Format(2, 0), 0)):
        fixed = Fixed(word, inputs=unit, weights=weights, states=unit, preactivation=unit, overflow=overflow)
        model, u = exact.quantize(fixed, U[:6, 0]), np.array([[-1.0], [0], [-1], [-1], [1], [-1]])
        assert model.network_.stages[0].sum.cast.shift == shift
        # -(-1) does not fit.
        assert model.trace(u)["states"][0, 0] == (unit.highest if overflow == "saturate" else unit.lowest)
        check(model, u)


@pytest.mark.parametrize("bits", [8, 16])
def test_a_thousand_dense_units_at_their_worst_case(bits):
    signs = np.random.default_rng(0).choice([-1, 1], (1000, 1000))
    signs[0], signs[1] = 1, -1
    layer = ESN(1000, weights=0.0312 * signs, input_scaling=1)
    model = (
        rcsim.Regressor(layer, rcsim.Ridge(1.0), washout=0, random_state=0)
        .fit(U[:50], Y[:50])
        .quantize(Fixed(bits), U[:50])
    )
    stage, accumulator = model.network_.stages[0], model.formats_["accumulator"]
    assert accumulator.word >= 2 * bits + 9

    stepper, checker = IntegerStepper(model.network_), oracle.Oracle(model.network_)
    stepper.state[:] = checker.states[0][:] = stage.mix.result.lowest
    sums = stepper.trace(U[:1], np.array([0, 1]))["accumulator"]
    assert_array_equal(sums, checker.run(U[:1])["accumulator"])
    assert np.abs(sums).max() > 2 ** (accumulator.word - 2)
    assert_graph_is_exact(model, with_extremes(U[:14])[10:])


@pytest.mark.needs("cc", "verilator")
@pytest.mark.parametrize("to", ["c", "verilog"])
@pytest.mark.slow
def test_a_thousand_dense_units_of_16_bits_get_a_wide_accumulator(to, tmp_path):
    layer = ESN(1000, weights=np.full((1000, 1000), 0.0312), input_scaling=1)
    model = rcsim.Regressor(layer, rcsim.Ridge(1.0), washout=0, precision=Fixed(16), random_state=0).fit(U[:50], Y[:50])
    assert np.abs(model.trace(U[:6])["accumulator"]).max() > 2**38
    assert model.export(tmp_path / "big", to, U[:6]).exact
