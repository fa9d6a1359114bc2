"""The SCPI commands in a bench's profile: checked before anything is sent, and filled in for each waveform."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rcsim import checks
from rcsim.devices.bench.waveforms import pair
from rcsim.network import Array

_VALUES = ("rate", "span", "middle", "points", "seconds", "half_seconds", "scope_span", "scope_middle", "load")
_SAMPLE_TYPES = [f"{order}{kind}" for kind in ("i1", "u1", "i2", "u2", "i4", "f4") for order in "<>"]
# By table: the entries that are one or more commands, and those that are exactly one.
_ENTRIES = {
    "generator_commands": (("prepare", "levels", "select", "start", "stop"), ("load", "errors")),
    "scope_commands": (("arm", "transfer"), ("data", "points", "interval", "zero", "scale", "origin", "errors")),
}


def require_commands(settings: Mapping[str, Any]) -> None:
    _require_text("library", settings["library"])
    for table, (lists, singles) in _ENTRIES.items():
        entries = settings[table]
        sample_type(entries["type"])
        for name in singles:
            _require_text(name, entries[name])
        for name in lists:
            for command in entries[name] if isinstance(entries[name], list | tuple) else [entries[name]]:
                _require_text(name, command)
            filled(entries[name], {} if name == "stop" else dict.fromkeys(_VALUES, 0))
    plays, takes = (settings[table] for table in _ENTRIES)
    filled(plays["load"], dict.fromkeys(_VALUES, 0))
    _require_codes(sample_type(plays["type"]), checks.number("full_scale", plays["full_scale"], 0, above=True))
    ohms("load", settings["load"])
    pair("clipped", takes["clipped"])
    for name in ("armed", "done"):
        _require_text(f"{name}.query", takes[name]["query"])
        for key in ("bits", "value"):
            checks.integer(f"{name}.{key}", takes[name][key], 0)
    for each in takes["confirm"] if isinstance(takes["confirm"], list | tuple) else [None]:
        if not isinstance(each, list | tuple) or len(each) != 2 or not isinstance(each[0], str):
            raise ValueError(f"confirm={takes['confirm']!r} is not allowed: give pairs of a query and its reply.")


def filled(commands: Sequence[str], values: Mapping[str, Any]) -> list[str]:
    texts = {name: f"{value:.12g}".replace("inf", "INF") for name, value in values.items()}
    commands = _listed(commands)
    for command in commands:
        if set(re.sub("|".join(["{{", "}}", *(f"{{{name}}}" for name in texts)]), "", command)) & set("{}"):
            raise ValueError(f"The commands {commands} may hold only these in braces: {', '.join(texts) or 'none'}.")
    return [command.format(**texts) for command in commands]


def sample_type(name: Any) -> np.dtype:
    return np.dtype(checks.choice("type", name, _SAMPLE_TYPES))


def ohms(name: str, value: Any) -> float:
    if isinstance(value, str | float) and value in ("high", np.inf):
        return np.inf
    return checks.number(name, value, 0, above=True, also='"high"')


def level_commands(plays: Mapping[str, Any]) -> list[str]:
    """The `levels`, for the channel that the profile's other commands name, and without a load that those set."""
    own, commands = ";".join(_listed(plays["prepare"]) + _listed(plays["select"])).upper(), _listed(plays["levels"])
    if re.search(r"\b(LOAD|IMP|IMPEDANCE)[ ,]", own):
        commands = [each for each in commands if "{load}" not in each]
    if channel := re.search(r"\b(?:OUTP|OUTPUT|SOUR|SOURCE)([2-9])", own):
        commands = [re.sub("^:OUTP:", f":OUTP{channel[1]}:", each) for each in commands]
        commands = [re.sub("^:VOLT:", f":SOUR{channel[1]}:VOLT:", each) for each in commands]
    return commands


def codes_of(shares: Array, kind: np.dtype, full_scale: float) -> Array:
    """Shares of -1 to 1 as -full_scale to full_scale or, in an unsigned type, as 0 to twice full_scale."""
    samples = np.clip(shares, -1, 1) * full_scale
    if kind.kind == "f":
        return samples.astype(kind)
    middle = full_scale if kind.kind == "u" else 0
    return np.rint(middle + samples).clip(np.ceil(middle - full_scale), np.floor(middle + full_scale)).astype(kind)


def _require_codes(kind: np.dtype, full_scale: float) -> None:
    if kind.kind != "f" and not 1 < full_scale <= np.iinfo(kind).max / (2 if kind.kind == "u" else 1):
        raise ValueError(
            f"full_scale={full_scale:g} is not allowed for samples of {kind.name}: give half the span of the "
            "generator's codes, such as 8191 for 0 to 16382 or for -8191 to 8191, within what the type holds."
        )


def _listed(commands: Sequence[str]) -> list[str]:
    return [commands] if isinstance(commands, str) else list(commands)


def _require_text(name: str, value: Any) -> None:
    if not isinstance(value, str):
        raise ValueError(f"{name}={value!r} is not allowed: it must be text in quotes.")
