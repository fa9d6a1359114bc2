"""Results as CSV that a spreadsheet shows as they are."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, TextIO

import numpy as np
import pandas as pd

from rcsim.files import PathLike, replacing
from rcsim.network import Array

_FORMULA = re.compile(r"\s*[=+\-@].|[\t\r]", re.DOTALL)
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def write_csv(stream: TextIO, columns: Sequence[tuple[str, Array]]) -> None:
    cells = [
        values if values.dtype.kind in "biuf" else np.array([*map(_as_text, values)], object) for _, values in columns
    ]
    header = [_as_text(name) for name, _ in columns]
    pd.DataFrame(dict(enumerate(cells))).to_csv(stream, header=header, index=False, lineterminator="\n")


def save_csv(path: PathLike, columns: Sequence[tuple[str, Array]]) -> None:
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as stream:
        write_csv(stream, columns)


def _as_text(value: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running a name or a label as a formula."""
    is_formula = isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value)
    return f"'{value}" if is_formula else value
