"""Whether a file that exists may be replaced. Every writer of a file that the user names asks here, before the work."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from rcsim import checks
from rcsim.files import PathLike, require_writable


@dataclass(frozen=True)
class Kind:
    """What is being written, such as "an rcsim model", and the test of whether a file is an earlier one of those."""

    name: str
    holds: Callable[[Path], bool]


def require_replaceable(
    path: PathLike, kind: Kind, force: bool, inputs: Iterable[PathLike] = (), *, alike: Iterable[PathLike] = ()
) -> None:
    """The file is new, empty or of this kind, and none of the `inputs`. `force` lets it be any ordinary file.

    If one of the inputs `alike` is of this kind too, and in the same folder, then the file may be data and is kept.
    """
    target = require_writable(path)
    if checks.flag("force", force) or not target.exists():
        return
    advice = f"Choose another name, or give {checks.option('force', True)} to replace it."
    for given in inputs:
        if Path(given).exists() and target.samefile(given):
            raise ValueError(f"Writing {path} would overwrite {given}, a file that is read as an input. {advice}")
    if not target.stat().st_size:
        return
    if not kind.holds(target):
        raise ValueError(f"Writing {path} would overwrite a file that is not {kind.name}. {advice}")
    for given in map(Path, alike):
        if given.is_file() and given.resolve().parent == target.parent and kind.holds(given):
            raise ValueError(
                f"Writing {path} would overwrite what may be data: it has the form of the input {given}. {advice}"
            )
