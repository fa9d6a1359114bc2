"""Whether a value from a file is of the type that its field declares."""

from __future__ import annotations

import reprlib
from collections.abc import Mapping
from functools import cache
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

declared = cache(get_type_hints)


def require_declared(kind: Any, values: Mapping[str, Any]) -> None:
    """Of a dataclass's fields. What they may be beyond their types, it checks itself."""
    for name, value in values.items():
        if name not in declared(kind) or not _is_of(declared(kind)[name], value):
            raise ValueError(f"a {kind.__name__} cannot have {name}={reprlib.repr(value)}.")


def _is_of(hint: Any, value: Any) -> bool:
    origin, members = get_origin(hint) or hint, get_args(hint)
    if hasattr(origin, "__value__"):  # An alias from a `type` statement, as NDArray is from NumPy 2.5 on.
        return _is_of(origin.__value__, value)
    if origin in (Union, UnionType):
        return any(_is_of(member, value) for member in members)
    if origin is tuple and isinstance(value, tuple):
        members = members[:1] * len(value) if members[-1] is ... else members
        return len(members) == len(value) and all(map(_is_of, members, value))
    if origin in (int, float):
        return type(value) in (int, origin)
    return isinstance(value, origin)
