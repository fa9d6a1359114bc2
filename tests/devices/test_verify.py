import numpy as np
import pytest
from numpy.testing import assert_allclose

import rcsim
from rcsim import devices


class Board:
    """A user's own device: the model's stream, with a fault."""

    def __init__(self, model, fault):
        self.stream, self.fault, self.steps = model.stream(), fault, 0

    def reset(self):
        self.stream.reset()

    def run(self, block):
        steps = self.steps + np.arange(len(block))[:, None]
        self.steps += len(block)
        return self.fault(self.stream.run(block)[:, None], steps, self)


def test_the_simulator_is_exact_and_onnx_runtime_close(fitted, narma):
    with devices.connect("simulator", fitted) as device:
        assert devices.verify(device, fitted, narma[0]).exact
    for to in ("onnx", "onnx-sequence"):
        with devices.connect("onnxruntime", fitted, to=to) as device:
            result = devices.verify(device, fitted, narma[0])
            device.reset()
            assert_allclose(device.run(narma[0][:9])[:, 0], fitted.predict(narma[0][:9]), atol=1e-4)
        assert (result.passed, result.exact, result.first_mismatch, result.steps) == (True, False, None, 5000)
    with pytest.raises(devices.DeviceError, match="closed"):
        device.run(narma[0])


@pytest.mark.parametrize("error", [0.01, np.nan])
def test_a_wrong_output_is_found_at_its_step(error, fitted, narma):
    board = Board(fitted, lambda outputs, steps, _: np.where(steps == 4321, outputs + error, outputs))
    result = devices.verify(board, fitted, narma[0])
    assert (result.passed, result.first_mismatch) == (False, 4321)
    assert result.max_error == pytest.approx(np.nan_to_num(error, nan=np.inf))


def test_a_device_that_loses_its_state_between_blocks_fails(fitted, narma):
    board = Board(fitted, lambda outputs, _, board: (board.reset(), outputs)[1])
    assert not devices.verify(board, fitted, narma[0][:100]).passed


def test_an_answer_of_the_wrong_shape_is_a_device_fault(fitted, narma):
    with pytest.raises(devices.DeviceError, match="shape"):
        devices.verify(Board(fitted, lambda outputs, *_: outputs[:-1]), fitted, narma[0])


def test_a_profile_of_ones_own(fitted, tmp_path):
    profile = tmp_path / "mine.toml"
    profile.write_text('driver = "onnxruntime"\n[settings]\nto = "onnx-sequence"\n', encoding="utf-8-sig")
    with devices.connect(profile, fitted) as device:
        assert (device.info["name"], device.info["state"]) == ("onnxruntime", 30)


def test_what_cannot_be_opened_says_why(fitted, tmp_path):
    with pytest.raises(ValueError, match=r"profile='fpga'.*'simulator'"):
        devices.connect("fpga", fitted)
    with pytest.raises(ValueError, match="no setting 'baud'"):
        devices.connect("simulator", fitted, baud=9600)
    with pytest.raises(ValueError, match="fitted"):
        devices.connect("simulator")
    (tmp_path / "m.onnx").write_text("no graph")
    with pytest.raises(devices.DeviceError, match="cannot load"):
        devices.connect("onnxruntime", address=tmp_path / "m.onnx")


def test_an_int8_devices_errors_are_both_of_the_steps_after_the_washout(fitted, narma, tmp_path):
    u = narma[0][:600]
    fitted.export(tmp_path / "m.onnx", "onnx-int8", narma)
    with devices.connect("onnxruntime", address=tmp_path / "m.onnx") as device:
        errors = (device.run(u).ravel() - fitted.predict(u).ravel())[fitted.washout_ :]
        result = devices.verify(device, fitted, u)
    assert (result.steps, result.washout) == (600, fitted.washout_)
    assert result.max_error == pytest.approx(np.abs(errors).max(), rel=1e-3)
    assert result.relative_error == pytest.approx(
        np.sqrt(np.mean(errors**2)) / narma[1][fitted.washout_ :].std(), rel=0.02
    )
    assert f"after a washout of {fitted.washout_}" in str(result)


@pytest.mark.parametrize(("side", "inputs", "outputs"), [("inputs", 3, 1), ("outputs", 1, 3)])
def test_another_models_export_is_named_as_the_cause(side, inputs, outputs, fitted, narma):
    rows = np.random.default_rng(0).normal(size=(300, 3))
    other = rcsim.Regressor(rcsim.ESN(5)).fit(rows[:, :inputs], rows[:, :outputs])
    with (
        devices.connect("onnxruntime", other) as device,
        pytest.raises(devices.DeviceError, match=f"another.*{side} is 3"),
    ):
        devices.verify(device, fitted, narma[0])


@pytest.mark.needs("cc")
def test_a_folder_without_an_export_is_bad_input_and_no_fault_of_a_device(fitted, tmp_path):
    with pytest.raises(ValueError, match="not a folder with an export to c"):
        devices.connect("host-c", fitted, address=tmp_path / "mistyped")
