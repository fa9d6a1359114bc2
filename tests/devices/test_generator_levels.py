"""The volts that reach the node, and the codes that reach the generator."""

from contextlib import ExitStack

import numpy as np
import pytest

from rcsim import devices
from rcsim.devices.bench import virtual
from rcsim.devices.bench.waveforms import Plan
from rcsim.devices.connecting import default_settings

DEFAULTS = default_settings("virtual-bench")
PREPARE, SELECT = (DEFAULTS["generator_commands"][name] for name in ("prepare", "select"))


def played(node_load="high", change=lambda generator: None, **given):
    """The volts at the node, of a drive that reaches the limits."""
    settings, volts = DEFAULTS | {"nodes": 4, "node_load": node_load}, []
    generator, scope = virtual.instruments(Plan.of(settings), settings)
    trigger = scope.trigger
    scope.trigger = lambda samples, rate: (volts.extend(samples), trigger(samples, rate))
    change(generator)
    with ExitStack() as stack:
        first, second = (stack.enter_context(virtual.served(each)) for each in (generator, scope))
        with devices.connect("visa-bench", address=first, scope=second, nodes=4, mask="binary", **given) as bench:
            bench.run([1, -1, 0.5])
    return pytest.approx((min(volts), max(volts)), abs=1e-3)


@pytest.mark.parametrize(
    ("node_load", "given", "peak"),
    [
        ("high", {}, 1),
        (50, {}, 0.5),
        (50, {"load": 50}, 1),
        ("high", {"generator_commands": {"prepare": PREPARE, "select": SELECT}}, 1),
        (50, {"generator_commands": {"prepare": [*PREPARE, ":OUTP:LOAD 50"]}}, 1),
        ("high", {"generator_commands": {"levels": []}}, 2),
    ],
)
def test_the_node_gets_the_volts_of_the_drive(node_load, given, peak):
    assert played(node_load, **given) == (-peak, peak)


def test_a_unit_that_was_left_on_the_generator_does_not_count():
    assert played(change=lambda generator: generator.values.update({"VOLT:UNIT": "VRMS"})) == (-1, 1)


def test_the_load_is_set_for_the_profiles_channel():
    def only_channel_2(generator):
        answer = generator.answer

        def swapped(message, block):
            message = message.replace(":OUTP:LOAD", ":NONE").replace(":SOUR2", "").replace("OUTP2", "OUTP")
            return answer(message, block)

        generator.answer = swapped

    commands = {"select": [*SELECT[:-1], ":OUTP2 ON"]}
    assert played(change=only_channel_2, generator_commands=commands) == (-1, 1)
    with pytest.raises(devices.DeviceError, match=r"twice the volts.*generator_commands\.levels"):
        played(change=only_channel_2)


@pytest.mark.parametrize(
    ("kind", "full_scale", "ends"),
    [("<u2", 8191, (0, 16382)), (">u2", 8191.5, (0, 16383)), ("<u1", 127.5, (0, 255)), ("<i2", 2047.5, (-2047, 2047))],
)
def test_whole_codes_stay_within_their_range(kind, full_scale, ends):
    codes = []

    def with_codes(generator):
        answer = generator.answer

        def decoded(message, block):
            codes.extend(now := np.frombuffer(block, kind).astype(int))
            return answer(message, np.interp(now, ends, (-1, 1)).astype("<f4").tobytes())

        generator.answer = decoded

    assert played(change=with_codes, generator_commands={"type": kind, "full_scale": full_scale}) == (-1, 1)
    assert (min(codes), max(codes)) == ends


@pytest.mark.parametrize(("kind", "full_scale"), [("<u2", 65535), ("<i2", 32768), ("<i1", 8191), ("<i2", 1.0)])
def test_a_scale_that_the_type_cannot_hold_is_refused(kind, full_scale):
    with pytest.raises(ValueError, match="full_scale"):
        played(generator_commands={"type": kind, "full_scale": full_scale})
