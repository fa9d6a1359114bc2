"""Progress on standard error: a bar in a terminal, and now and then a line in a log."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from numba.core import event
from rich import progress as bars
from rich.console import Console

from rcsim import progress
from rcsim.cli import terminal

_SECONDS_BETWEEN_LINES = 3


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
def working(task: str) -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(event.install_listener("numba:compile", _COMPILE_NOTICE))
        listener = _bar(task, stack) if sys.stderr.isatty() else _lines(task)
        stack.enter_context(progress.listening(listener))
        yield


def _bar(task: str, stack: ExitStack) -> progress.Listener:
    columns = (
        bars.SpinnerColumn(),
        task,
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
    )
    bar = stack.enter_context(
        bars.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    )
    row = bar.add_task(task, total=None)
    # Never quite full: the readout is solved after the last step.
    return lambda done, total: bar.update(row, completed=0.99 * done, total=total)


def _lines(task: str) -> progress.Listener:
    latest = time.monotonic()

    def listen(done: int, total: int) -> None:
        nonlocal latest
        if time.monotonic() - latest >= _SECONDS_BETWEEN_LINES:
            latest = time.monotonic()
            terminal.say(f"{task}: {done:,} of {total:,} steps", aside=True)

    return listen
