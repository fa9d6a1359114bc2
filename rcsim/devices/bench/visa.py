"""A waveform generator and an oscilloscope, by the SCPI commands in their profile."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np

from rcsim import checks, toolchains
from rcsim.devices.bench.commands import codes_of, filled, level_commands, ohms, require_commands, sample_type
from rcsim.devices.bench.driver import Bench, require_no_model
from rcsim.devices.bench.sampling import Capture
from rcsim.devices.bench.scpi import Instrument
from rcsim.devices.bench.waveforms import Plan, Waveform, pair
from rcsim.network import DeviceError
from rcsim.trained.record import Trained


def visa_bench(model: Trained | None, address: str | None, *, scope: str | None = None, **settings: Any) -> Bench:
    """`address` is the generator's, and the scope's too unless that has its own."""
    require_no_model("visa-bench", model)
    if address is None:
        raise ValueError(
            "visa-bench needs the generator's VISA resource as its address, such as TCPIP::192.0.2.7::INSTR, and the "
            "scope's as scope=. virtual-bench needs no instruments."
        )
    with ExitStack() as stack:
        return opened("visa-bench", address, scope or address, Plan.of(settings), settings, stack)


def opened(
    name: str, generator: str, scope: str, plan: Plan, settings: dict[str, Any], stack: ExitStack, *hidden: str
) -> Bench:
    """`hidden` are further settings that the captures depend on."""
    require_commands(settings)
    toolchains.require("pyvisa", *["pyvisa_py"] * (settings["library"] == "@py"))
    rig = _Rig(generator, scope, settings, stack)
    info: dict[str, Any] = {"name": name, "generator": rig.generator.identity, "scope": rig.scope.identity}
    info["acquisition"] = {key: settings[key] for key in ("scope_range", *hidden)}
    info["settings"] = {"load": "high" if np.isinf(rig.load) else rig.load}
    return Bench(info, plan, rig.capture, settings, rig.widen).owning(stack)


class _Rig:
    def __init__(self, generator: str, scope: str, settings: dict[str, Any], stack: ExitStack) -> None:
        timeout = checks.number("timeout", settings["timeout"], 0, above=True)
        self._plays, self._takes = settings["generator_commands"], settings["scope_commands"]
        self._latency = checks.number("max_latency", settings["max_latency"], 0)
        self._range, self.load = np.array(pair("scope_range", settings["scope_range"])), ohms("load", settings["load"])
        self._played, self._taken = (sample_type(table["type"]) for table in (self._plays, self._takes))
        self.generator = Instrument("generator", generator, settings["library"], timeout, self._plays["errors"])
        stack.callback(self.generator.close)
        self.scope = Instrument("scope", scope, settings["library"], timeout, self._takes["errors"])
        stack.callback(self.scope.close)
        stack.callback(_switch_off, self.generator, self._plays["stop"])

    def widen(self) -> None:
        self._range = 2 * self._range - self._range.mean()

    def capture(self, waveform: Waveform) -> Capture:
        plays, takes, volts = self._plays, self._takes, waveform.volts
        low, high = volts.min(), volts.max()
        seconds = waveform.duration + self._latency * waveform.plan.node_time
        values = {"rate": waveform.rate, "span": high - low, "middle": (high + low) / 2, "points": len(volts)}
        values |= {"seconds": seconds, "half_seconds": seconds / 2}
        values |= {"scope_span": np.ptp(self._range), "scope_middle": np.mean(self._range), "load": self.load}
        block = codes_of((volts - values["middle"]) / (values["span"] / 2), self._played, plays["full_scale"])

        self.generator.send(filled(plays["prepare"], values))
        self._set_levels(values)
        self.generator.send(filled([plays["load"]], values), block)
        self.generator.send(filled(plays["select"], values))
        self.scope.send(filled(takes["arm"], values))
        self.scope.wait_for(takes["armed"], "get ready")
        self.generator.send(filled(plays["start"], values))
        self.scope.wait_for(takes["done"], "trigger on the generator's sync output, and finish,")
        self.scope.send(filled(takes["transfer"], values))
        self.scope.require(takes["confirm"])
        points, interval, scale, origin, zero = (
            self.scope.number(takes[key]) for key in ("points", "interval", "scale", "origin", "zero")
        )
        if min(points, interval, scale) <= 0:
            raise DeviceError(f"The scope reports {points:g} points, {interval:g} s apart, in steps of {scale:g} V.")
        codes, ends = self.scope.block(takes["data"], self._taken, int(points)), pair("clipped", takes["clipped"])
        limits = tuple((end - zero) * scale + origin for end in ends)
        return Capture((codes.astype(float) - zero) * scale + origin, 1 / interval, (limits[0], limits[1]))

    def _set_levels(self, values: dict[str, Any]) -> None:
        try:
            if commands := level_commands(self._plays):
                self.generator.send(filled(commands, values))
        except DeviceError as error:
            raise DeviceError(
                f"{error} Without its load and unit, a generator may give twice the volts. Give its own commands for "
                "them as generator_commands.levels, or [] if you have set them by hand."
            ) from None


def _switch_off(generator: Instrument, commands: Sequence[str]) -> None:
    with suppress(DeviceError):
        generator.send(filled(commands, {}))
