"""How a page of rcsim's is told from any other file, so that only such a page is replaced."""

from __future__ import annotations

import os
import re
from pathlib import Path

from rcsim.overwriting import Kind

_ENDING = re.compile(rb"<footer>rcsim [^<]*</footer>\s*</body>\s*</html>\s*\Z")
_ENDING_BYTES = 200


def _is_page(path: Path) -> bool:
    """Every version has begun and ended its pages alike."""
    with path.open("rb") as file:
        is_html = file.read(15) == b"<!doctype html>"
        file.seek(max(0, file.seek(0, os.SEEK_END) - _ENDING_BYTES))
        return is_html and bool(_ENDING.search(file.read()))


PAGE = Kind("an rcsim report", _is_page)
