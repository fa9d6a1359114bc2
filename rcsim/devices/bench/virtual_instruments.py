"""A generator and a scope that answer the commands of the profile visa-bench, on a socket of the loopback."""

from __future__ import annotations

import re
import socket
import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, ClassVar

import numpy as np

from rcsim.devices.bench.virtual_node import Node
from rcsim.network import Array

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
