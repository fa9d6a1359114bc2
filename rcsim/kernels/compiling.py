"""The decorator that compiles and caches a kernel."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:8]

# Kernels allocate nothing, so they can do without Numba's runtime and its atomic reference counts.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False}


class _Cache(FunctionCache):
    """Names each file after its processor and its argument types, and compiles again where one fails.

    Numba numbers the files of a kernel under one index, so two processes that compile at once can leave one's
    machine code under the other's entry.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        self._choose_file(sig, target_context.codegen())
        # Numba's own method would first import all that it can compile, which machine code does not need.
        rtsys.initialize(target_context)
        with suppress(Exception):  # Unpickling a damaged file can raise anything.
            return self._load_overload(sig, target_context)
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        self._choose_file(sig, data.codegen)
        with suppress(OSError):
            self._impl.locator.ensure_cache_path()
            self.flush()
            super().save_overload(sig, data)

    def _choose_file(self, sig: Any, codegen: Any) -> None:
        own = hashlib.sha256(repr((sig, codegen.magic_tuple())).encode()).hexdigest()[:16]
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = IndexDataCacheFile(self.cache_path, f"{self._impl.filename_base}.{own}", stamp)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    # Numba notices a change only in the kernel's own file, not in the files of what it calls. It names
    # cache files after __qualname__, so a digest of the whole package there keeps the cache fresh.
    function.__qualname__ += f"_{_DIGEST}"
    compiled = njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # Neither the installation nor the user's cache folder can be written.
        compiled._cache = _Cache(function)
    return compiled
