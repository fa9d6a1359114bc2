"""Fast reservoir computing, from simulation to a checked export.

The names in `__init__.pyi` are imported when they are first used: scikit-learn and Numba take seconds, and
`rcsim --help` needs neither.
"""

import sys
from typing import Any

import lazy_loader

from rcsim.old_pickles import Finder

sys.meta_path.append(Finder())

_public, _, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name != "__version__":
        return _public(name)
    from importlib.metadata import version

    return version("rcsim")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
