"""The serial protocol, between pyserial and the firmware."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import rcsim
from rcsim import devices
from rcsim.devices import DeviceError
from tests.devices.boards import Board, Noise, compiled, written
from tests.marks import slow

pytestmark = [pytest.mark.needs("gcc"), pytest.mark.filterwarnings("ignore::rcsim.devices.ReplayWarning")]


@pytest.fixture(scope="module")
def model(narma):
    # Its state and its readout each take more than one frame.
    return rcsim.Regressor(rcsim.ESN(150, input_scaling=0.3), precision=rcsim.Fixed(16), random_state=0).fit(*narma)


@pytest.fixture(scope="module")
def program(model, tmp_path_factory):
    return compiled(written(model, tmp_path_factory.mktemp("firmware")))


def after(count, event):
    """A cable that calls `event(board)` on request number `count`, and loses all while that gives True."""
    requests = []

    def cable(data, is_request):
        requests.extend([data] * is_request)
        if is_request and len(requests) == count:
            cable.is_dead = event(cable.board)
        return b"" if cable.is_dead else data

    cable.is_dead = False
    return cable


@pytest.mark.parametrize("seed", [0, *slow(1, 2)])
@pytest.mark.slow
def test_a_noisy_link_changes_nothing(seed, model, program, narma):
    other = model.refit(narma[0], np.roll(narma[1], 1))
    with (
        Board(program, noise := Noise(seed, 0.001)) as board,
        board.connect(other, load_readout=True) as device,
    ):
        assert devices.verify(device, other, narma[0][:1500]).exact
    assert noise.faults > 30


@pytest.mark.parametrize(
    ("event", "message"),
    [
        (lambda board: True, "within 3 s: nothing came"),
        (Board.unplug, "no longer connected"),
        (Board.reboot, "rebooted"),
    ],
    ids=["silent", "unplugged", "rebooted"],
)
@pytest.mark.slow
def test_a_lost_board_is_an_error_and_the_recorded_steps_are_kept(event, message, model, program, narma, tmp_path):
    u, expected = narma[0], model.predict(narma[0])
    with Board(program, cable := after(40, event)) as cable.board:
        device = cable.board.connect(model, timeout=3)
        with devices.record(device, tmp_path / "run.h5") as recorded:
            with pytest.raises(DeviceError, match=message) as caught:
                recorded.run(u)
            with pytest.raises(DeviceError, match="reset"):
                device.run(u)
    (kept,) = devices.read_recording(tmp_path / "run.h5").outputs
    assert 10 < len(kept) < len(u)
    assert_array_equal(kept[:, 0], expected[: len(kept)])
    assert_array_equal(caught.value.completed, kept)

    with Board(program) as board:
        with devices.record(board.connect(model), tmp_path / "run.h5") as recorded:
            assert_array_equal(recorded.run(u)[:, 0], expected)
    assert_array_equal(devices.read_recording(tmp_path / "run.h5").outputs[0][:, 0], expected)


def test_after_a_reboot_a_reset_loads_the_readout_again(model, program, narma):
    other = model.refit(narma[0], np.roll(narma[1], 1))
    with Board(program, cable := after(20, Board.reboot)) as cable.board:
        with cable.board.connect(model) as device:
            device.load_readout(other)
            with pytest.raises(DeviceError, match="rebooted"):
                device.run(narma[0])
            assert devices.verify(device, other, narma[0][:200]).exact


def test_a_reboot_between_runs_loses_nothing_and_is_told(model, program, narma):
    with Board(program, cable := after(3, Board.reboot)) as cable.board:
        with cable.board.connect(model) as device:
            with pytest.warns(RuntimeWarning, match="rebooted"):
                assert devices.verify(device, model, narma[0][:50]).exact


def test_the_state_can_be_read_and_set(model, program, narma):
    u, stream = narma[0], model.stream()
    with Board(program) as board, board.connect(model) as device:
        device.run(u[:50]), stream.run(u[:50])
        assert_array_equal(device.state, stream.state)
        stream.run(u[50:90])
        device.state = stream.state
        assert_array_equal(device.run(u[90:99])[:, 0], stream.run(u[90:99]))
        with pytest.raises(ValueError, match="whole number"):
            device.state = np.full(150, 2**20)


def test_another_model_or_readout_is_noticed(model, program, narma):
    stranger = rcsim.Regressor(model.layer, precision=model.precision, random_state=1).fit(*narma)
    with Board(program) as board:
        for other in (stranger, clone(model).fit(1024 * narma[0], narma[1])):
            with pytest.raises(DeviceError, match="holds another model"):
                board.connect(other)
        with pytest.raises(DeviceError, match="another readout"):
            board.connect(clone(model).fit(narma[0], 2 * narma[1]))
        with pytest.raises(DeviceError, match=r"another readout.*load_readout=True"):
            board.connect(model.refit(narma[0][:999], narma[1][:999]))
        with board.connect(model) as device:
            with pytest.raises(ValueError, match=r"other layers.*refit"):
                device.load_readout(stranger)
            assert devices.verify(device, model, narma[0][:50]).exact


def test_a_saved_model_is_still_known_to_its_board(model, program, tmp_path):
    model.save(tmp_path / "m.h5")
    with (
        Board(program) as board,
        board.connect(rcsim.load(tmp_path / "m.h5")) as device,
    ):
        assert_array_equal(device.run([0.1, 0.2])[:, 0], model.predict([0.1, 0.2]))


def test_what_is_no_board_says_so(model, tmp_path):
    with pytest.raises(DeviceError, match="bytes came, but no sound reply"):
        devices.connect("serial", model, address="loop://", timeout=0.2)
    with pytest.raises(DeviceError, match="cannot be opened"):
        devices.connect("serial", model, address=tmp_path / "ttyACM0")
    with pytest.raises(ValueError, match="needs the board's address"):
        devices.connect("serial", model)
    with pytest.raises(ValueError, match="searches for a port"):
        devices.connect("serial", model, address="hwgrep://0483")
