"""Writing a file so that a failure harms nothing, and finding the files that ship with rcsim."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]


def require_writable(path: PathLike) -> Path:
    """The file that writing to `path` would replace, behind any symbolic link."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"{path} is {'a folder' if target.is_dir() else 'no ordinary file'}. Name a file.")
    if not target.parent.is_dir():
        raise ValueError(f"{path} cannot be written: the folder {Path(path).parent} does not exist.")
    if not os.access(target.parent, os.W_OK) or (target.exists() and not os.access(target, os.W_OK)):
        raise ValueError(f"{path} cannot be written: it or its folder is read-only.")
    return target


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yields a temporary name, which becomes `path` only if the block ends without an error."""
    target = require_writable(path)
    temporary = target.with_name(f".rcsim-{secrets.token_hex(6)}.tmp")
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def assets(folder: str) -> Path:
    """A top-level folder of the project: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent
    installed = package / "_assets" / folder
    return installed if installed.is_dir() else package.parent / folder
