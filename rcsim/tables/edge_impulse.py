"""The JSON files of Edge Impulse's data acquisition format as tables."""

from __future__ import annotations

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from rcsim.tables.array_tables import ArrayTable
from rcsim.tables.gaps import Missing
from rcsim.tables.text_tables import read_source


class _Sensor(msgspec.Struct):
    name: str
    units: str | None = None


class _Payload(msgspec.Struct):
    interval_ms: Annotated[float, msgspec.Meta(ge=0, lt=1e300)]
    sensors: Annotated[list[_Sensor], msgspec.Meta(min_length=1)]
    # The values of a single sensor need no rows around them.
    values: Annotated[list[list[float | None] | float | None], msgspec.Meta(min_length=1)]


class _Sample(msgspec.Struct):
    payload: _Payload


def is_sample(head: bytes) -> bool:
    """Whether a JSON file that begins so is meant as a sample, and not as settings or the like."""
    return bool(re.search(rb'"payload"\s*:\s*\{', head.replace(b"\0", b"")))


def load_sample(path: Path, content: bytes | None, encoding: str | None, missing: Missing) -> ArrayTable:
    try:
        text = read_source(path, encoding, None, [], content)[0]
        payload = msgspec.convert(json.loads(text), _Sample).payload
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise ValueError(
            f"{path} is damaged, or is not in Edge Impulse's data acquisition format: {str(error).rstrip('.')}. "
            "Save any other JSON as CSV."
        ) from None
    names = [sensor.name for sensor in payload.sensors]
    if len(set(names)) < len(names):
        raise ValueError(f"{path} has several sensors named {max(names, key=names.count)!r}. Rename them.")
    rows = [row if isinstance(row, list) else [row] for row in payload.values]
    for number, row in enumerate(rows):
        if len(row) != len(names):
            raise ValueError(f"{path} has {len(names)} sensors, but row {number} of its values has {len(row)}.")
    columns = dict(zip(names, np.array(rows, float).T, strict=True))
    return replace(
        ArrayTable.of(path, columns, np.array([len(rows)]), [], missing),
        units={each.name: each.units for each in payload.sensors if each.units and each.units.upper() != "N/A"},
        _stated_interval=payload.interval_ms / 1000 or None,
    )
