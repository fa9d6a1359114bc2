"""The SCPI commands in a bench's profile: checked before anything is sent, and filled in for each waveform."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rcsim import checks
from rcsim.devices.bench.waveforms import pair

_VALUES = ("rate", "span", "middle", "points", "seconds", "half_seconds", "scope_span", "scope_middle")
_SAMPLE_TYPES = [f"{order}{kind}" for kind in ("i1", "u1", "i2", "u2", "i4", "f4") for order in "<>"]
# By table: the entries that are one or more commands, and those that are exactly one.
_ENTRIES = {
    "generator_commands": (("prepare", "select", "start", "stop"), ("load", "errors")),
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
    checks.number("full_scale", plays["full_scale"], 0, above=True)
    pair("clipped", takes["clipped"])
    for name in ("armed", "done"):
        _require_text(f"{name}.query", takes[name]["query"])
        for key in ("bits", "value"):
            checks.integer(f"{name}.{key}", takes[name][key], 0)
    for each in takes["confirm"] if isinstance(takes["confirm"], list | tuple) else [None]:
        if not isinstance(each, list | tuple) or len(each) != 2 or not isinstance(each[0], str):
            raise ValueError(f"confirm={takes['confirm']!r} is not allowed: give pairs of a query and its reply.")


def filled(commands: Sequence[str], values: Mapping[str, Any]) -> list[str]:
    texts = {name: f"{value:.12g}" for name, value in values.items()}
    commands = [commands] if isinstance(commands, str) else commands
    for command in commands:
        if set(re.sub("|".join(["{{", "}}", *(f"{{{name}}}" for name in texts)]), "", command)) & set("{}"):
            raise ValueError(f"The commands {commands} may hold only these in braces: {', '.join(texts) or 'none'}.")
    return [command.format(**texts) for command in commands]


def sample_type(name: Any) -> np.dtype:
    return np.dtype(checks.choice("type", name, _SAMPLE_TYPES))


def _require_text(name: str, value: Any) -> None:
    if not isinstance(value, str):
        raise ValueError(f"{name}={value!r} is not allowed: it must be text in quotes.")
