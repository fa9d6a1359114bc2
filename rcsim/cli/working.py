"""What a command shows while it works: its progress, and why the first run is slow."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import event

from rcsim import progress
from rcsim.cli import collector, terminal


class _CompileNotice(event.Listener):
    is_given = False

    def on_start(self, _: Any) -> None:
        if not self.is_given:
            self.is_given = True
            terminal.note("Compiling kernels for this processor. Later runs reuse them.")

    def on_end(self, _: Any) -> None:
        """Numba requires this too."""


_COMPILE_NOTICE = _CompileNotice()


@contextmanager
def working(task: str, unit: str = "steps") -> Iterator[None]:
    collector.resume()
    with event.install_listener("numba:compile", _COMPILE_NOTICE), progress.shown(task, unit):
        yield
