"""Gains and measured curves, in fixed point and in int8."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import rcsim
from rcsim import DelayLine, Fixed, Regressor
from rcsim.export.int8.activations import plan
from rcsim.fixed.tables import Activation
from rcsim.network import ACTIVATIONS

U = np.random.default_rng(0).uniform(-1, 1, (1000, 2))
Y = np.sin(2 * U[:, 0]) * U[:, 1]
# As a bench gives it: in volts, never negative, and with corners that no polynomial follows.
CURVE = np.column_stack([np.linspace(3, 7, 9), [1, 1.1, 1.9, 1.2, 2, 1.1, 1.8, 1.3, 1.3]])
MEASURED = DelayLine(30, nonlinearity=CURVE, phase=4.5, feedback_gain=0.3, input_gain=1.0, spacing=np.inf)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_a_gain_multiplies_any_activation(activation):
    model = Regressor(rcsim.RandomLayer(10, activation=activation), random_state=0).fit(U, Y)
    plain, (stage, readout) = model.transform(U), model.network_.stages
    model.trained_ = replace(
        model.trained_, network=replace(model.network_, stages=(replace(stage, gain=0.3), readout))
    )
    assert np.mean(np.abs(model.quantize(Fixed(16, headroom=0.25), U).transform(U) - 0.3 * plain) < 1e-4) > 0.999
    z = U @ stage.weights.T + stage.bias
    reaches = [plan(Activation(activation, gain), z).value.invert(100) for gain in (1.0, 0.3)]
    assert_allclose(reaches[1], 0.3 * reaches[0], rtol=0.05)


@pytest.mark.parametrize(("bits", "excess"), [(8, 2e-3), (12, 1e-4)])
@pytest.mark.parametrize("layer", [rcsim.RandomFourier(100), rcsim.RandomAutoencoder(50), rcsim.RandomProjection(2)])
def test_a_refit_keeps_the_accuracy(layer, bits, excess):
    model = Regressor(layer, rcsim.Ridge(0.01), random_state=0).fit(U[:700], Y[:700])
    fixed = model.quantize(Fixed(bits), U[:700], Y[:700])
    assert fixed.score(U[700:], Y[700:]) > model.score(U[700:], Y[700:]) - excess


@pytest.mark.parametrize("bits", [8, 12, 16])
def test_a_measured_curve_gives_the_float_states_within_a_few_codes(bits):
    model = Regressor(MEASURED, random_state=0).fit(U, Y)
    fixed = model.quantize(Fixed(bits, headroom=0.25, table_size=2 ** (bits - 1)), U)
    assert not fixed.formats_["states"].signed
    assert_allclose(fixed.transform(U), model.transform(U), atol=8 * 2.0**-bits)


@pytest.mark.parametrize(
    ("to", "settings"),
    [
        ("onnx-int8", {}),
        pytest.param("onnx-int8", {"runtime": "openvino"}, marks=pytest.mark.needs("openvino")),
        pytest.param("onnx-int8", {"runtime": "tract"}, marks=pytest.mark.needs("tract")),
        pytest.param("tflite", {}, marks=pytest.mark.needs("litert")),
    ],
)
def test_a_measured_curve_is_an_int8_table(to, settings, tmp_path):
    y = np.interp(5 + 1.5 * U[:, 0], *CURVE.T)
    model = Regressor(MEASURED, rcsim.Ridge(0.01), random_state=0).fit(U[:, 0], y)
    report = model.export(tmp_path / "model", to, (U[:, 0], y), **settings)
    assert report.nmse < report.simulator_nmse + 0.03 < 0.5
    assert (b"Gather" if to == "onnx-int8" else b"measured") in report.path.read_bytes()
