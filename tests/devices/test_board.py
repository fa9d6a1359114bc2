"""The host's end of the protocol, against a board in memory that may answer anything."""

import struct
from contextlib import suppress
from random import Random

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rcsim
from rcsim import devices
from rcsim.devices import DeviceError
from rcsim.export.c.firmware import identity
from tests.devices import frames
from tests.devices.frames import FAULT, GET_SIGNAL, GET_STATE, HELLO, REPLY, RESET, RUN, frame, word

pytestmark = pytest.mark.filterwarnings("ignore:.*has rebooted since", "ignore::rcsim.OverflowWarning")

UNITS = 128  # The state ends just where a frame does.
PAYLOAD, VALUE, SIGNAL, WEIGHT = range(4)


class Port:
    """A board whose outputs count its steps and whose signals count their values, its port, and the link's clock.

    `spoil(command, number, payload)` gives the bytes that come in place of that reply.
    """

    def __init__(self, model, spoil=frame):
        held, is_fixed = identity(model.network_, model.signature_), model.precision != "float32"
        self.hashes = bytes.fromhex(held["layers_hash"] + held["readout_hash"])
        self.value, self.signal = map(np.dtype, ("<i4", "<i2") if is_fixed else ("<f4", "<f4"))
        self.sizes = [256, 4, self.signal.itemsize, self.signal.itemsize]
        self.spoil, self.unread, self.last, self.step, self.now = spoil, b"", (None, None), 0, 0.0

    def monotonic(self):
        self.now += 0.002
        assert self.now < 100, "The host hangs."
        return self.now

    @property
    def in_waiting(self):
        return len(self.unread)

    def read(self, count):
        data, self.unread = self.unread[:count], self.unread[count:]
        return data

    def write(self, data):
        (request,) = frames.opened(data)
        command, number = struct.unpack_from("<xBH", request)
        if number != self.last[0]:
            self.last = number, self.obey(command, int.from_bytes(request[4:8], "little"), request[8:])
        self.unread += self.spoil(REPLY | command, *self.last)

    def obey(self, command, first, rest):
        if command == HELLO:
            return self.hashes + struct.pack("<4I", *self.sizes)
        if command == RESET:
            self.step = first
        if command == RUN:
            start, self.step = self.step, self.step + len(rest) // 4
            return np.arange(start, self.step).astype(self.value).tobytes() + word(0)
        if command in (GET_STATE, GET_SIGNAL):
            return np.arange(1 if rest == word(0) else UNITS).astype(self.signal).tobytes()[first : first + 256]
        return b""

    def close(self):
        pass


@pytest.fixture(scope="module", params=["float32", rcsim.Fixed(16)], ids=["float", "fixed"])
def model(request, narma):
    return rcsim.Regressor(rcsim.ESN(UNITS), precision=request.param, random_state=0).fit(*(a[:500] for a in narma))


@pytest.fixture
def connect(monkeypatch):
    def connected(model, port, **settings):
        monkeypatch.setattr("serial.serial_for_url", lambda *arguments, **options: port)
        monkeypatch.setattr("rcsim.devices.link.time", port)
        return devices.connect("serial", model, address="memory", timeout=0.5, boot_time=0, **settings)

    return connected


def counted(model, start, stop):
    codes = np.arange(start, stop)[:, None]
    return codes if model.precision == "float32" else model.decode(codes).reshape(-1, 1)


def spoiled(random, command, number, payload):
    """Anything but a sound frame of the right length with other values, which no protocol could tell."""
    sound, other = frame(command, number, payload), random.randbytes(len(payload))
    length = random.choice([0, 1, 3, 4, 256, 257, 5000, len(payload) + 2, len(payload) + 4, max(len(payload) - 4, 0)])
    if command == REPLY | HELLO and random.random() < 0.5:
        at, size = random.randrange(16, 32, 4), random.choice([0, 2, 3, 4, 7, 16, 100, 255, 2**31, 2**32 - 1])
        return frame(command, number, payload[:at] + word(size) + payload[at + 4 :])
    return random.choice(
        [
            b"",
            sound * 2,
            frames.damaged(random, sound),
            frames.damaged(random, sound) + sound,
            frame(command, (number - 1) % 2**16, other),
            frame(command - REPLY, number, other),
            frame(command ^ random.randrange(1, 8), number, other),
            frame(command, number, other, version=random.choice([0, 2, 255])),
            frame(FAULT, number, bytes([random.randrange(7)]) * random.randrange(3)),
            *[frame(command, number, (payload + random.randbytes(length))[:length])] * 3,
        ]
    )


def withstands(model, connect, seed):
    random, port = Random(seed), Port(model)
    port.spoil = lambda *reply: spoiled(random, *reply) if random.random() < 0.15 else frame(*reply)
    device, step = None, 0
    while device is None:
        with suppress(DeviceError):
            device = connect(model, port)
    for action in random.choices(["run", "run", "reset", "state", "signals", "set", "load"], k=20):
        with suppress(DeviceError):
            if action == "run":
                count = random.choice([1, 30])
                assert_array_equal(device.run(np.zeros(count)), counted(model, step, step + count))
                step += count
            elif action == "reset":
                device.reset()
                step = 0
            elif action == "state":
                assert_allclose(device.state + model.network_.start_state(), range(UNITS), atol=1e-4)
            elif action == "signals":
                assert [codes.tolist() for codes in device.signals().values()] == [[0], list(range(UNITS))]
            elif action == "set":
                device.state = np.zeros(UNITS)
            else:
                device.load_readout(model)
    port.spoil = frame
    device.reset()
    assert_array_equal(device.run(np.zeros(5)), counted(model, 0, 5))


def test_any_reply_gives_the_right_numbers_or_a_device_error_and_a_reset_recovers(model, connect):
    for seed in range(60):
        withstands(model, connect, seed)


@pytest.mark.parametrize(
    ("field", "size"), [(PAYLOAD, 0), (PAYLOAD, 7), (VALUE, 0), (VALUE, 2), (SIGNAL, 3), (WEIGHT, 0), (WEIGHT, 2**31)]
)
def test_impossible_sizes_in_a_hello_are_refused(field, size, model, connect):
    port = Port(model)
    port.sizes[field] = size
    with pytest.raises(DeviceError, match="sizes that do not fit this model"):
        connect(model, port)


def test_a_signal_without_end_is_refused(model, connect):
    device = connect(model, port := Port(model))
    port.spoil = lambda command, number, payload: frame(command, number, bytes(256))
    with pytest.raises(DeviceError, match=f"answered get signal with 256 bytes, and not {port.signal.itemsize}"):
        device.signals()


def test_a_board_that_never_stops_talking_is_given_up(model, connect):
    port = Port(model)
    port.read = lambda count: b"$GPGGA,123519\r\n"
    with pytest.raises(DeviceError, match="bytes came, but no sound reply"):
        connect(model, port)


class Booting(Port):
    """As an Arduino Mega: its bootloader waits a second after a reset, and ten more after any byte."""

    awake = 1.0

    def write(self, data):
        if self.now < self.awake:
            self.awake = self.now + 10
        else:
            super().write(data)


def test_a_board_that_resets_when_its_port_opens_is_left_alone_until_it_has_booted(fitted, connect, monkeypatch):
    with pytest.raises(DeviceError, match="nothing came"):
        connect(fitted, Booting(fitted))
    monkeypatch.setattr("serial.serial_for_url", lambda *arguments, **options: port)
    monkeypatch.setattr("rcsim.devices.link.time", port := Booting(fitted))
    device = devices.connect("serial", fitted, address="/dev/ttyACM0", timeout=0.5)
    assert_array_equal(device.run(np.zeros(3)), counted(fitted, 0, 3))

    port.awake = float("inf")
    with pytest.raises(DeviceError, match="nothing came"):
        device.run([0.1])
    port.awake = port.now + 1  # Its reset button is pressed.
    device.reset()
    assert_array_equal(device.run(np.zeros(3)), counted(fitted, 0, 3))

    monkeypatch.setattr("rcsim.devices.link.time", port := Port(fitted))
    devices.connect("serial", fitted, address="socket://memory")
    assert port.now < 0.1


def test_a_board_that_was_flashed_with_another_model_is_neither_read_nor_written(model, connect):
    device = connect(model, port := Port(model))
    port.hashes = bytes(16)
    port.spoil = lambda command, number, payload: frame(FAULT, number, b"\3")
    with pytest.raises(DeviceError, match="rebooted"):
        device.run([0.1])
    port.spoil = frame
    with pytest.raises(DeviceError, match="holds another model"):
        device.reset()
    for use in (lambda: device.state, device.signals, lambda: device.load_readout(model)):
        with pytest.raises(DeviceError, match=r"reset\(\) starts again"):
            use()


def test_a_readout_with_outputs_too_wide_for_the_board_is_refused(connect, narma):
    u, y = (a[:500] for a in narma)
    exact = rcsim.Regressor(rcsim.ESN(UNITS), random_state=0).fit(u, y)
    signed, unsigned = (
        exact.quantize(rcsim.Fixed(16, outputs=rcsim.Format(32, 24, signed=signed)), u) for signed in (True, False)
    )
    device = connect(signed, Port(signed))
    with pytest.raises(ValueError, match="outputs of 32 bits with their sign"):
        device.load_readout(unsigned)
    assert_array_equal(device.run([0.1]), counted(signed, 0, 1))


@pytest.mark.filterwarnings("error")
def test_any_bits_are_a_float(connect, fitted):
    device = connect(fitted, port := Port(fitted))
    port.spoil = lambda command, number, payload: frame(command, number, word(0x7F800001) + word(0))
    assert np.isnan(device.run([0.1])).all()


@pytest.mark.parametrize("settings", [{"baud": 2**40}, {"timeout": 1e300}], ids=["baud", "timeout"])
def test_settings_that_no_port_takes_are_refused(settings, fitted, tmp_path):
    with pytest.raises(ValueError, match=f"{next(iter(settings))} must be"):
        devices.connect("serial", fitted, address=tmp_path / "ttyACM0", **settings)
