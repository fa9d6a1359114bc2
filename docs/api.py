"""Brings the signatures in api.md up to date, and names what the page lacks: python docs/api.py

The names in a table's first column belong to the modules or classes in the last `<!-- of NAME... -->` above them, all
of whose public names must have a row. A class that is written without brackets is one that users only receive.
"""

from __future__ import annotations

import inspect
import pkgutil
import re
import sys
from collections.abc import Iterator
from dataclasses import is_dataclass
from functools import cache
from pathlib import Path
from typing import Any

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin

import rcsim
from rcsim.component import Component

PAGE = Path(__file__).with_suffix(".md")
# What the packages need of each other's objects, and users do not.
INTERNAL = {"is_rms", "verdict", "longest"}
INTERNAL |= {"of", "levels", "first_node", "second_marker", "owning", "require_runnable"}
_SCIKIT = {name for kind in (BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin) for name in dir(kind)}


def signature(thing: Any) -> str:
    """As one would type the call, or nothing for a value or an exception."""
    if not callable(thing) or (inspect.isclass(thing) and issubclass(thing, BaseException)):
        return ""
    if inspect.isclass(thing) and thing.__init__ is object.__init__:
        return "()"
    found = inspect.signature(thing.__init__ if inspect.isclass(thing) else thing).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in found if each.name != "self"]
    return str(inspect.Signature(bare)).replace("'", '"')


@cache
def members(owner: Any) -> set[str]:
    """The public names of a module, or the methods, fields and attributes of a class."""
    if inspect.ismodule(owner):
        return {name for name in owner.__all__ if not inspect.ismodule(getattr(owner, name))}
    own = [kind for kind in owner.__mro__ if kind.__module__.startswith("rcsim.")]
    names = {name for kind in own for name in (*vars(kind), *inspect.get_annotations(kind))}
    methods = [
        each for kind in own if not is_dataclass(kind) for each in vars(kind).values() if inspect.isfunction(each)
    ]
    names |= set(re.findall(r"self\.(\w+) = ", "".join(map(inspect.getsource, methods))))
    if issubclass(owner, Component):
        names -= (_SCIKIT - {"score"}) | {"plan", "probe_", "trained_"} | set(owner._defaults())
        names = {name for name in names if not re.fullmatch(r"set_\w+_request", name)}
    return {name for name in names if not name.startswith("_")} - INTERNAL


def sections(text: str) -> Iterator[tuple[list[Any], str]]:
    """The page in pieces, each with the modules or classes whose members it lists."""
    for piece in re.split(r"(?=<!-- of )", text):
        named = re.match(r"<!-- of (.*?) -->", piece)
        yield [pkgutil.resolve_name(name) for name in named[1].split()] if named else [], piece


def refreshed(text: str) -> tuple[str, list[str]]:
    """The page with today's signatures, and what only its writer can mend."""
    pieces, faults, unlisted = [], [], {}
    for owners, piece in sections(text):
        for owner in owners:
            unlisted.setdefault(owner, set(members(owner)))

        def current(entry: re.Match[str], owners: list[Any] = owners) -> str:
            name, holders = entry[1], [owner for owner in owners if entry[1] in members(owner)]
            if not holders:
                faults.append(f"{name} is no public name of {' or '.join(owner.__name__ for owner in owners)}.")
                return entry[0]
            for holder in holders:
                unlisted[holder].discard(name)
            thing = getattr(holders[0], name, None)
            is_result = inspect.isclass(thing) and not entry[2]
            return f"`{name}{'' if is_result else signature(thing)}`"

        pieces.append(
            re.sub(r"(?m)^\| `.*?` \|", lambda cell: re.sub(r"`(\w+)(\(.*?\))?`", current, cell[0]), piece)
            if owners
            else piece
        )
    modules = [rcsim, *filter(inspect.ismodule, (getattr(rcsim, name) for name in rcsim.__all__))]
    for owner in dict.fromkeys([*modules, *unlisted]):
        faults += [f"{owner.__name__}.{name} needs a row." for name in sorted(unlisted.get(owner, members(owner)))]
    return "".join(pieces), faults


if __name__ == "__main__":
    page, faults = refreshed(PAGE.read_text(encoding="utf-8"))
    PAGE.write_text(page, encoding="utf-8")
    sys.exit("\n".join(faults) or None)
