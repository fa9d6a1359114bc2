"""A search's space: the limits of each setting, and the points within them."""

from __future__ import annotations

import inspect
import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from rcsim import checks
from rcsim.component import one_line
from rcsim.estimators import Estimator


@dataclass(frozen=True)
class Between:
    """Whole numbers if both limits are. What is drawn up to `beyond` above the upper limit is that limit."""

    low: float
    high: float
    is_logarithmic: bool = False
    beyond: float = 0.0

    @property
    def is_whole(self) -> bool:
        return isinstance(self.low, Integral) and isinstance(self.high, Integral)


# Each readout, and each of its solvers, holds out rows in a way of its own.
_CHANGE_THE_ROWS = ("horizon", "washout", "pool", "readout", "readout__solver", "readout__shuffle")
_MOST_CHOICES = 100_000

Space = dict[str, Between | list[Any]]
# By parameter, a number as it was drawn or the place of a choice.
Point = dict[str, Any]


def checked_space(model: Estimator, space: Any) -> Space:
    """From the user's dictionary of (low, high), (low, high, "log") or [choice, ...] by parameter."""
    if not isinstance(space, Mapping) or not space:
        raise ValueError(f"space={space!r} is not allowed: give one such as {{'layer__leak': (0.1, 1.0)}}, or None.")
    result: Space = {}
    for name, limits in space.items():
        if name == "readout__alpha" and model.plan().readout.chooses_alpha:
            raise ValueError(f"space must not have {name}, since every trial chooses its own alpha.")
        if name in _CHANGE_THE_ROWS:
            raise ValueError(
                f"space must not have {name}, since it changes the rows that trials are compared on. "
                "Search once for each, and compare the results on a test part."
            )
        if (isinstance(limits, list | range) or (isinstance(limits, np.ndarray) and limits.ndim)) and len(limits):
            checks.integer(f"the number of choices of {name}", len(limits), 1, _MOST_CHOICES)
            result[name] = limits.tolist() if isinstance(limits, np.ndarray) and limits.ndim == 1 else list(limits)
        elif isinstance(limits, tuple) and len(limits) >= 2 and limits[2:] in ((), ("log",)):
            low = checks.number(f"the lower limit of {name}", limits[0], 0 if limits[2:] else -np.inf, above=True)
            high = checks.number(f"the upper limit of {name}", limits[1], low)
            if _counts(model, name, all(isinstance(end, Integral) for end in limits[:2])):
                low = math.ceil(low)
                high = math.floor(checks.number(f"the upper limit of {name}", high, low))
            result[name] = Between(low, high, bool(limits[2:]))
        else:
            raise ValueError(
                f"space[{name!r}] is {limits!r}, but must be (low, high), (low, high, 'log') or a list of choices."
            )
    require_parameters("space", model, result)
    return result


def _counts(model: Estimator, name: Any, has_whole_limits: bool) -> bool:
    """By the parameter's type where that is known, so that a leak of (0, 1) has more than two values."""
    parameters, (path, _, own) = model.get_params(), str(name).rpartition("__")
    parameter = inspect.signature(type(parameters.get(path, model))).parameters.get(own) if name in parameters else None
    kinds = {type(parameters.get(name)).__name__, *str(parameter and parameter.annotation).split(" | ")}
    return "float" not in kinds and ("int" in kinds or has_whole_limits)


def require_parameters(owner: str, model: Estimator, values: Mapping[str, Any]) -> None:
    """Each name must be the model's, or else one of every layer or readout that a list puts in its place."""
    known = {
        *model.get_params(),
        *(f"readout__{name}" for name in model.plan().readout.get_params() if not model.readout),
    }
    for name, choices in values.items():
        if isinstance(choices, list) and all(hasattr(choice, "get_params") for choice in choices):
            common = set.intersection(*(set(choice.get_params()) for choice in choices))
            known = {each for each in known if not each.startswith(f"{name}__")} | {
                f"{name}__{each}" for each in common
            }
    for name in values:
        if name not in known:
            hint = (
                f" Did you mean 'layer__{name}'?" if f"layer__{name}" in known else checks.suggestion(str(name), known)
            )
            raise ValueError(f"{owner} has {name!r}, which is no parameter of the model.{hint}")


def settings_at(space: Space, point: Point) -> dict[str, Any]:
    """With few digits, so that the user can read the result and type it again."""
    settings = {}
    for name, value in point.items():
        limits = space[name]
        if isinstance(limits, list):
            settings[name] = limits[value]
        elif limits.is_whole:
            settings[name] = int(value)
        else:
            width = limits.high - limits.low
            digits = 3 + (int(np.log10(max(abs(value) / width, 1))) if width else 0)
            settings[name] = min(max(float(f"{value:.{digits}g}"), limits.low), limits.high)
    return settings


def point_of(model: Estimator, space: Space) -> Point:
    """The model's own settings, or no point if they lie outside the space."""
    own, point = model.get_params(), {}
    for name, limits in space.items():
        point[name] = value = own.get(name)
        if isinstance(limits, list):
            choices = [one_line(choice) for choice in limits]
            is_among = name in own and np.size(own[name]) == 1 and one_line(value) in choices
            point[name] = choices.index(one_line(value)) if is_among else None
        elif not isinstance(value, Real) or float(value) > limits.high:
            return {}
    return point if has_point(space, point) else {}


def has_point(space: Space, point: Point) -> bool:
    def is_within(value: Any, limits: Between | list[Any]) -> bool:
        limits = Between(0, len(limits) - 1) if isinstance(limits, list) else limits
        kind = Integral if limits.is_whole else Real
        return isinstance(value, kind) and limits.low <= float(value) <= limits.high + limits.beyond

    return not point or (point.keys() == space.keys() and all(is_within(point[name], space[name]) for name in space))
