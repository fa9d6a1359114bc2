"""What surrounds a command's work: its progress, a note on why the first run is slow, and the garbage collector.

Importing the libraries makes 300,000 objects that never die. Walking those, as they are made and again at exit, was a
third of the time of `rcsim predict`, so the collector rests until the imports are done.
"""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from rcsim.cli import terminal


@contextmanager
def collector_paused() -> Iterator[None]:
    """Around a whole process, which calls `resume_collector` when its imports are done."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def resume_collector() -> None:
    if not gc.isenabled():
        gc.freeze()
        gc.enable()


@contextmanager
def working(task: str, unit: str = "steps") -> Iterator[None]:
    from numba.core import event

    from rcsim import progress

    class CompileNotice(event.Listener):
        def on_start(self, _: Any) -> None:
            _note_compiling()

        def on_end(self, _: Any) -> None:
            """Numba requires this too."""

    resume_collector()
    with event.install_listener("numba:compile", CompileNotice()), progress.shown(task, unit):
        yield


@cache
def _note_compiling() -> None:
    """Once for each process."""
    terminal.note("Compiling kernels for this processor. Later runs reuse them.")
