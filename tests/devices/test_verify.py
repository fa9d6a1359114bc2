import numpy as np
import pytest
from numpy.testing import assert_allclose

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
