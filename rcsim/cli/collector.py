"""Keeping the garbage collector off the libraries.

Importing them makes 300,000 objects that never die. Walking those, as they are made and again at exit, was a third of
the time of `rcsim predict`.
"""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def paused() -> Iterator[None]:
    """Around a whole process, which calls `resume` when its imports are done."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def resume() -> None:
    if not gc.isenabled():
        gc.freeze()
        gc.enable()
