"""Raw units to a device's codes and back, by the export's own description, as a user's program would do it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rcsim.network import Array, Format, Scaling
from rcsim.network.formats import codes_of


@dataclass(frozen=True)
class End:
    """The inputs or the outputs."""

    format: Format
    coding: Scaling

    def encode(self, raw: Array) -> Array:
        with np.errstate(over="ignore"):
            return codes_of(self.coding.apply(raw), self.format)[0]


def ends_in(description: Mapping[str, Any], address: object) -> tuple[End, End]:
    def end(fields: dict[str, Any]) -> End:
        coding = Scaling(*(np.array(fields.pop(name), float) for name in ("offset", "scale")))
        return End(Format(**fields), coding)

    try:
        return end(dict(description["input_coding"])), end(dict(description["output_coding"]))
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{address} takes codes, but its metadata does not say what they mean: {error}") from None
