"""How work reports to its caller: its progress, if someone listens, and its warnings; and how it is stopped."""

from __future__ import annotations

import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from itertools import takewhile
from typing import TypeVar

import numpy as np

Listener = Callable[[int, int], None]
Item = TypeVar("Item")
Result = TypeVar("Result")

_SECONDS_BETWEEN_LINES = 3
_PIECE_NANOSECONDS = 100_000_000

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)
_stops: ContextVar[tuple[threading.Event, ...]] = ContextVar("stops", default=())
_withheld: ContextVar[tuple[tuple[type[Warning], list[Warning]], ...]] = ContextVar("withheld", default=())


def pieces(count: int, effort: int, multiple: int = 1) -> Iterator[slice]:
    """Slices of `count` rows that take about `effort` nanoseconds each. A kernel hears no Ctrl-C until it returns."""
    length = piece_length(effort, multiple)
    for start in range(0, count, length):
        checkpoint()
        yield slice(start, min(start + length, count))


def piece_length(effort: int, multiple: int = 1) -> int:
    return multiple * max(1, _PIECE_NANOSECONDS // (max(effort, 1) * multiple))


def checkpoint() -> None:
    """Ctrl-C reaches only the main thread. The others end here."""
    for stop in _stops.get():
        if stop.is_set():
            raise CancelledError


def stopped_by(stop: threading.Event, work: Callable[[Item], Result]) -> Callable[[Item], Result]:
    """`work` for another thread, which ends at a checkpoint once `stop` is set or the calling thread is stopped.

    It withholds the warnings that the calling thread does.
    """
    stops, withheld = (*_stops.get(), stop), _withheld.get()

    def stoppable(item: Item) -> Result:
        with _set(_stops, stops), _set(_withheld, withheld):
            return work(item)

    return stoppable


def report(done: int, total: int) -> None:
    checkpoint()
    listener = _listener.get()
    if listener is not None:
        listener(done, total)


def warn(warning: Warning) -> None:
    """At the line that called into rcsim, however deep the work has gone since."""
    for category, caught in _withheld.get():
        if isinstance(warning, category):
            caught.append(warning)
            return
    packages = (
        frame.f_globals.get("__name__", "").partition(".")[0] for frame, _ in traceback.walk_stack(sys._getframe())
    )
    inside = takewhile({"rcsim", "contextlib", "sklearn"}.__contains__, packages)
    warnings.warn(warning, stacklevel=1 + len(list(inside)))


@contextmanager
def withholding(category: type[Warning] = Warning) -> Iterator[list[Warning]]:
    """What this thread and its helpers `warn` of goes into the list instead. Other threads are heard as before.

    Python's own filters belong to the whole process, so two threads that change and restore them can mute it for good.
    """
    caught: list[Warning] = []
    with _set(_withheld, ((category, caught), *_withheld.get())):
        yield caught


def listening(listener: Listener | None) -> AbstractContextManager[None]:
    return _set(_listener, listener)


@contextmanager
def quietly() -> Iterator[None]:
    """Bad trials overflow and run away, and nobody needs to hear of it."""
    with withholding(), np.errstate(all="ignore"), listening(None):
        yield


@contextmanager
def _set(variable: ContextVar[Item], value: Item) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


@contextmanager
def counting(total: int) -> Iterator[Callable[[int], None]]:
    """For work in pieces, whose own reports are not heard. Any thread may say how many more are done."""
    listener, lock, done = _listener.get(), threading.Lock(), 0

    def advance(count: int) -> None:
        nonlocal done
        with lock:
            done += count
            if listener is not None:
                listener(done, total)

    with listening(None):
        yield advance


@contextmanager
def shown(task: str, unit: str = "steps") -> Iterator[None]:
    """On standard error: a bar in a terminal, and now and then a line in a log."""
    with ExitStack() as stack:
        stack.enter_context(listening(_bar(task, stack) if sys.stderr.isatty() else _lines(task, unit)))
        yield


def _bar(task: str, stack: ExitStack) -> Listener:
    from rich import progress as bars
    from rich.console import Console

    columns = (bars.SpinnerColumn(), task, bars.BarColumn(), bars.TaskProgressColumn(), bars.TimeElapsedColumn())
    bar = stack.enter_context(
        bars.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    )
    row = bar.add_task(task, total=None)
    # Never quite full: the readout is solved after the last step.
    return lambda done, total: bar.update(row, completed=0.99 * done, total=total)


def _lines(task: str, unit: str) -> Listener:
    start = latest = time.monotonic()

    def listen(done: int, total: int) -> None:
        nonlocal latest
        if time.monotonic() - latest >= max(_SECONDS_BETWEEN_LINES, (latest - start) / 4):
            latest = time.monotonic()
            print(f"{task}: {done:,} of {total:,} {unit}", file=sys.stderr, flush=True)

    return listen
