"""Layers that multiply their signals, against the equations and the float model."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.kernel_approximation import AdditiveChi2Sampler
from sklearn.preprocessing import PolynomialFeatures

import rcsim
from rcsim import NVAR, Fixed, Format, Regressor
from rcsim.fixed import bytes_by_part
from rcsim.network.formats import ROUNDINGS
from tests.bit_true import (
    EVERY_CHECK,
    assert_equals_apytypes,
    assert_graph_is_exact,
    assert_sources_are_exact,
    with_extremes,
)
from tests.marks import slow

pytestmark = pytest.mark.filterwarnings("ignore::rcsim.OverflowWarning")

U = np.random.default_rng(0).uniform(-1, 1, (400, 2))
Y = U[:, 0] * U[:, 1]


def test_nvar_on_lorenz_gains_with_every_bit_and_beats_the_linear_model():
    z = rcsim.datasets.lorenz(6000)
    u, y = z[:4000], z[1:4001]

    def error(model):
        return np.mean(np.mean((model.predict(z[:-1]) - z[1:])[4000:] ** 2, axis=0) / z.var(axis=0))

    exact = Regressor(NVAR(2)).fit(u, y)
    errors = [error(exact.quantize(Fixed(bits, headroom=0.25), u, y)) for bits in (8, 12, 16)]
    assert np.less(errors, [2e-4, 1e-6, 3e-8]).all()
    assert errors[0] < error(Regressor(rcsim.Taps(2)).fit(u, y)) / 2
    assert error(exact.quantize(Fixed(24), u)) == pytest.approx(error(exact), rel=0.1)


@pytest.mark.parametrize("centre", [False, True])
@pytest.mark.parametrize("bits", [8, 16, 32])
def test_the_codes_stand_for_the_monomials(bits, centre):
    u = U * [2, 0.01] + [1, -0.02]
    model = Regressor(NVAR(1, order=3), scale=False, precision=Fixed(bits, centre=centre, headroom=0.25)).fit(u, Y)
    expected = PolynomialFeatures(3, include_bias=False).fit_transform(u)
    assert not any(model.trace(u).overflows.values())
    # In codes of the column's own size.
    assert (np.abs(model.transform(u) - expected).max(axis=0) / np.abs(expected).max(axis=0)).max() < 40 * 2.0**-bits


def test_formats_that_are_given_mean_what_they_say():
    fixed = Fixed(8, inputs=Format(4, 2), states=Format(10, 6), accumulator=Format(40, 24))
    model = Regressor(NVAR(1), scale=False, precision=fixed).fit(U, Y)
    trace = model.trace([[1.25, -0.75], [-2, -2]])
    assert_array_equal(trace["stage1.states"] / 2**6, [[1.5625, -0.9375, 0.5625], [4, 4, 4]])
    assert_array_equal(trace["stage1.accumulator"], trace["stage1.states"] << 18)
    assert model.formats_["stage1.accumulator"] == Format(40, 24)


def test_overflows_are_counted_and_named():
    fixed = Fixed(8, inputs=Format(8, 4), states=Format(8, 6))
    model = Regressor(NVAR(1), scale=False, precision=fixed).fit(U, Y)
    with pytest.warns(rcsim.OverflowWarning, match="2 values of the stage1.states saturated"):
        model.predict([[3, -1]])


MODES = list(zip(ROUNDINGS, ["saturate", "wrap"] * 3, strict=False))


@pytest.mark.needs("gcc", "iverilog", "verilator")
@pytest.mark.parametrize(("rounding", "overflow"), [MODES[0], *slow(*MODES[1:])])
def test_every_back_end_rounds_and_overflows_alike(rounding, overflow):
    fixed = Fixed(6, states=Format(5, 2), rounding=rounding, overflow=overflow, centre=True)
    model, u = Regressor(NVAR(2, order=3), scale=False, precision=fixed).fit(U + 0.7, Y), with_extremes(U[:60])
    assert model.trace(u).overflows["stage2.states"]
    for check in (assert_equals_apytypes, assert_graph_is_exact, assert_sources_are_exact):
        check(model, u)


@pytest.mark.parametrize("check", EVERY_CHECK)
def test_factors_far_from_zero_give_up_bits_and_stay_exact(check):
    u = U + np.array([1e5, -3e4])
    model = Regressor(NVAR(1), scale=False, precision=Fixed(18, headroom=0.25)).fit(u, Y)
    assert all(factor.shift for factor in model.network_.stages[1].factors)
    expected = PolynomialFeatures(2, include_bias=False).fit_transform(u)
    assert (np.abs(model.transform(u) - expected) < 1e-3 * expected.std(axis=0)).all()
    check(model, with_extremes(u[:40]))


@pytest.mark.needs("gcc", "iverilog", "verilator")
def test_words_of_32_bits_are_exact_in_c_and_verilog_and_refused_by_onnx(tmp_path):
    model = Regressor(NVAR(2), precision=Fixed(32, headroom=0)).fit(U, Y)
    assert_sources_are_exact(model, with_extremes(U[:40]), multipliers=3)
    with pytest.raises(ValueError, match=r"stage1.states Format\(32, \d+\), where the nearest is Format\(24"):
        model.export(tmp_path / "model.onnx")


def test_what_cannot_be_exact_is_refused_with_a_way_out():
    with pytest.raises(ValueError, match=r"times their own range away from zero.*scale=True"):
        Regressor(NVAR(1), scale=False, precision=Fixed(16)).fit(U + 1e9, Y)
    with pytest.raises(ValueError, match=r"accumulator=20 is too narrow: by the weights, a sum can need 3\d bits"):
        Regressor(NVAR(1), precision=Fixed(16, readout=2, states=4, accumulator=20)).fit(U, Y)


def test_a_stage_proves_its_accumulator_and_a_network_its_operands():
    network = Regressor(NVAR(2), precision=Fixed(8)).fit(U, Y).network_
    taps, stage, readout = network.stages
    assert stage.accumulator.word == 16  # Only (-128)**2 needs the last of them.
    with pytest.raises(ValueError, match="16 signed bits"):
        replace(stage, accumulator=replace(stage.accumulator, word=15))
    with pytest.raises(ValueError, match="columns must lie"):
        replace(stage, left=replace(stage.left, columns=stage.left.columns + 1))
    narrower = replace(stage, left=replace(stage.left, operand=Format(4, 0)))
    with pytest.raises(ValueError, match="is wired to"):
        replace(network, stages=(taps, narrower, readout))


def test_the_memory():
    model = Regressor(NVAR(2), precision=Fixed(8)).fit(U, Y)
    # Ten products, each with two columns out of four.
    assert bytes_by_part(model.network_)["weights"] == 10 * 2 * 2 / 8


@pytest.mark.parametrize(("bits", "tolerance"), [(8, 0.03), (12, 0.003), (16, 0.0003)])
def test_the_chi_squared_map_of_sparse_counts(bits, tolerance):
    X, y = (part[:300] for part in load_digits(return_X_y=True))
    X = X[:, 16:32] / 16
    model = rcsim.Classifier(rcsim.AdditiveChi2(), scale=False, precision=Fixed(bits)).fit(X, y)
    found = model.transform(X)
    assert_allclose(found, AdditiveChi2Sampler().fit_transform(X), atol=tolerance)
    assert not found[np.tile(X == 0, 3)].any()
