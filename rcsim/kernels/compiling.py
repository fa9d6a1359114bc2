"""The decorator that compiles and caches a kernel."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:8]

# Kernels allocate nothing, so they can do without Numba's runtime and its atomic reference counts.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    # Numba notices a change only in the kernel's own file, not in the files of what it calls. It names
    # cache files after __qualname__, so a digest of the whole package there keeps the cache fresh.
    function.__qualname__ += f"_{_DIGEST}"
    try:
        return njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # Neither the installation nor the user's cache folder can be written.
        return njit(**_OPTIONS)(function)
