"""The bench's own client, connected to virtual instruments around a simulated node."""

from __future__ import annotations

import math
import re
import socket
import socketserver
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, ClassVar

import numpy as np
from scipy.signal import lfilter

from rcsim import checks
from rcsim.devices.bench import visa
from rcsim.devices.bench.driver import Bench, require_no_model
from rcsim.devices.bench.visa import ohms
from rcsim.devices.bench.waveforms import Plan
from rcsim.network import Array
from rcsim.trained.record import Trained

_NODE = ("nonlinearity", "feedback_gain", "input_gain", "phase", "spacing", "shift", "noise", "gain_drift")


def virtual_bench(model: Trained | None, address: str | None, **settings: Any) -> Bench:
    require_no_model("virtual-bench", model)
    if address is not None:
        raise ValueError("virtual-bench starts instruments of its own, and takes no address. visa-bench takes one.")
    plan = Plan.of(settings)
    with ExitStack() as stack:
        generator, scope = (stack.enter_context(served(each)) for each in instruments(plan, settings))
        return visa.opened("virtual-bench", generator, scope, plan, settings, stack, *_NODE)


def instruments(plan: Plan, settings: dict[str, Any]) -> tuple[Generator, Scope]:
    rate = checks.number("scope_samples", settings["scope_samples"], 0, 1000, above=True) / plan.node_time
    scope = Scope(Node(plan, settings), rate, checks.integer("scope_bits", settings["scope_bits"], 2, 16))
    return Generator(scope, ohms("node_load", settings["node_load"])), scope


# The physics shares no code with the simulator, so that each can test the other.

_FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "sine": np.sin,
    "sine-squared": lambda z: np.sin(z) ** 2,
    "tanh": np.tanh,
}
_POINTS_A_NODE = 24
_SETTLING_ROUNDS = 2000


class Node:
    """T dx/dt = -x + feedback_gain f(x(t - tau) + input_gain v(t) + phase), and a scope's view of x."""

    def __init__(self, plan: Plan, settings: dict[str, Any]) -> None:
        self._function = _FUNCTIONS[checks.choice("nonlinearity", settings["nonlinearity"], _FUNCTIONS)]
        self._feedback, self._input, self._phase, self._drift = (
            checks.number(name, settings[name]) for name in ("feedback_gain", "input_gain", "phase", "gain_drift")
        )
        self._step = plan.node_time / _POINTS_A_NODE
        self._decay = math.exp(-checks.number("spacing", settings["spacing"], 0, above=True) / _POINTS_A_NODE)
        self._delay = (plan.nodes + checks.integer("shift", settings["shift"], 0, 10_000)) * _POINTS_A_NODE
        self._latency, self._noise = (checks.number(name, settings[name], 0) for name in ("latency", "noise"))
        self._clock = 1 + checks.number("ppm", settings["ppm"], -1e5, 1e5) * 1e-6
        self._jitter = checks.number("jitter", settings["jitter"], 0)
        self._node_time, self._steps_time, self._elapsed = plan.node_time, 1000 * plan.nodes * plan.node_time, 0.0
        self._random = np.random.default_rng(settings["seed"])

    def observed(self, volts: Array, rate: float, times: Array) -> Array:
        """At the scope's `times` from the trigger, while the generator plays once and then holds its first sample."""
        latency = (self._latency + self._random.uniform(0, self._jitter)) * self._node_time
        true_times = times / self._clock - latency
        rounds = int(max(true_times[-1], 0) / self._step / self._delay) + 1
        samples = ((np.arange(rounds * self._delay) + 0.5) * self._step * rate).astype(np.int64)
        drive = self._input * np.append(volts, volts[0])[np.minimum(samples, len(volts))] + self._phase
        rest = 0.0
        for _ in range(_SETTLING_ROUNDS):
            rest = self._feedback * self._function(np.array(rest + self._input * volts[0] + self._phase)).item()
        x = np.full((rounds + 1) * self._delay + 1, rest)
        for start in range(0, len(drive), self._delay):
            end = start + self._delay
            force = self._feedback * self._function((x[start:end] + x[start + 1 : end + 1]) / 2 + drive[start:end])
            x[end + 1 : end + 1 + self._delay] = lfilter(
                [1 - self._decay], [1, -self._decay], force, zi=[self._decay * x[end]]
            )[0]
        seen = np.interp(true_times / self._step + self._delay, np.arange(len(x)), x)
        gain = 1 + self._drift * (self._elapsed + times) / self._steps_time
        self._elapsed += times[-1]
        return gain * seen + self._random.normal(0, self._noise, len(times))


# The instruments answer the commands of the profile visa-bench, on a socket of the loopback.

_BLOCK = re.compile(rb"#([1-9])")
_CLIPPED = (0x0100, 0xFF00)
_MOST_POINTS = 2**24


class _Instrument:
    """`values` has the setting for each header that only sets one."""

    model: ClassVar[str]
    headers: ClassVar[tuple[str, ...]]

    def __init__(self) -> None:
        self.values: dict[str, str] = {}
        self._faults: list[str] = []

    def answer(self, message: str, block: bytes) -> bytes | None:
        reply = None
        for command in message.split(";"):
            header, _, value = command.strip().lstrip(":").partition(" ")
            try:
                reply = self._obey(header.upper(), value, block)
            except KeyError:
                self._faults.append('-113,"Undefined header"')
            except ValueError:
                self._faults.append('-222,"Data out of range"')
        return reply if reply is None or isinstance(reply, bytes) else str(reply).encode()

    def _obey(self, header: str, value: str, block: bytes) -> Any:
        if header == "*IDN?":
            return f"rcsim,{self.model},0,1"
        if header == "SYST:ERR?":
            return self._faults.pop(0) if self._faults else '+0,"No error"'
        if header == "*CLS":
            return self._faults.clear()
        if header in self.headers:
            self.values[header] = value
            return None
        return self.values[header[:-1] if header.endswith("?") else ""]


class Scope(_Instrument):
    model = "virtual scope"
    headers = (
        *("TIM:REF", "TIM:RANG", "TIM:POS", "CHAN1:RANG", "CHAN1:OFFS", "TRIG:SWE", "TRIG:EDGE:SOUR"),
        *("WAV:SOUR", "WAV:FORM", "WAV:BYT", "WAV:UNS", "WAV:POIN:MODE", "WAV:POIN"),
    )

    def __init__(self, node: Node, rate: float, bits: int) -> None:
        super().__init__()
        self._node, self._rate, self._bits = node, rate, bits
        self._is_armed, self._codes = False, np.empty(0, np.uint16)

    def trigger(self, volts: Array, rate: float) -> None:
        if self._is_armed:
            points = min(_MOST_POINTS, int(float(self.values["TIM:RANG"]) * self._rate))
            seen = self._node.observed(volts, rate, np.arange(points) / self._rate)
            share = (seen - float(self.values["CHAN1:OFFS"])) / float(self.values["CHAN1:RANG"]) + 0.5
            codes = np.rint(share * 2**self._bits) * 2 ** (16 - self._bits)
            self._is_armed, self._codes = False, codes.clip(*_CLIPPED).astype(np.uint16)

    def _obey(self, header: str, value: str, block: bytes) -> Any:
        match header:
            case "STOP" | "SING":
                self._is_armed = header == "SING"
                return None
            case "AER?":
                return int(self._is_armed)
            case "OPER:COND?":
                return 8 * self._is_armed
            case "WAV:POIN?":
                return len(self._codes)
            case "WAV:XINC?":
                return 1 / self._rate
            case "WAV:YINC?":
                return float(self.values["CHAN1:RANG"]) / 2**16
            case "WAV:YOR?":
                return self.values["CHAN1:OFFS"]
            case "WAV:YREF?":
                return 2**15
            case "WAV:DATA?":
                kind = "<u2" if self.values["WAV:BYT"] == "LSBF" else ">u2"
                codes = (
                    self._codes.astype(kind) if self.values["WAV:FORM"] == "WORD" else (self._codes >> 8).astype("u1")
                )
                return b"#8%08d" % codes.nbytes + codes.tobytes()
        return super()._obey(header, value, block)


class Generator(_Instrument):
    """Its sync output triggers the scope.

    As in a real one, 50 ohms lie between its source and the node's `load`, and it expects 50 more until it is told.
    """

    model = "virtual generator"
    headers = (
        *("OUTP", "FORM:BORD", "DATA:VOL:CLE", "FUNC", "FUNC:ARB", "FUNC:ARB:SRAT", "FUNC:ARB:FILT"),
        *("OUTP:LOAD", "VOLT:UNIT", "VOLT", "VOLT:OFFS", "BURS:MODE", "BURS:NCYC", "BURS:STAT", "TRIG:SOUR"),
    )

    def __init__(self, scope: Scope, load: float = np.inf) -> None:
        super().__init__()
        self._scope, self._load, self._samples = scope, load, np.zeros(1)
        self.values |= {"OUTP:LOAD": "50", "VOLT:UNIT": "VPP"}

    def _obey(self, header: str, value: str, block: bytes) -> Any:
        if header == "DATA:ARB":
            samples = np.frombuffer(block, "<f4" if self.values.get("FORM:BORD") == "SWAP" else ">f4")
            if not len(samples) or not (np.abs(samples) <= 1).all():
                raise ValueError
            self._samples = samples.astype(float)
        elif header == "*TRG":
            unit = 2 if self.values["VOLT:UNIT"] == "VPP" else np.sqrt(np.mean(self._samples**2))
            volts = float(self.values["VOLT:OFFS"]) + float(self.values["VOLT"]) / unit * self._samples
            volts *= (1 + 50 / float(self.values["OUTP:LOAD"])) / (1 + 50 / self._load)
            self._scope.trigger(volts * (self.values["OUTP"] == "ON"), float(self.values["FUNC:ARB:SRAT"]))
        else:
            return super()._obey(header, value, block)
        return None


@contextmanager
def served(instrument: _Instrument) -> Iterator[str]:
    """Gives its VISA resource."""

    class Handler(socketserver.StreamRequestHandler):
        disable_nagle_algorithm = True

        def handle(self) -> None:
            with suppress(OSError, ValueError):
                while line := self.rfile.readline():
                    if (reply := instrument.answer(*self._with_block(line))) is not None:
                        self.wfile.write(reply + b"\n")
                    elif hasattr(socket, "TCP_QUICKACK"):  # Or the client's next message waits for 40 ms.
                        self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)

        def _with_block(self, line: bytes) -> tuple[str, bytes]:
            if (mark := _BLOCK.search(line)) is None:
                return line.decode("latin-1"), b""
            start = mark.end() + int(mark[1])
            size = int(line[mark.end() : start])
            block = line[start:] + self.rfile.read(max(0, start + size + 1 - len(line)))
            return line[: mark.start()].decode("latin-1"), block[:size]

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"TCPIP::127.0.0.1::{server.server_address[1]}::SOCKET"
        finally:
            server.shutdown()
