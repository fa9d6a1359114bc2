"""Every measure of a model at once, each with its value or the reason that it has none."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rcsim.analysis.dynamics import forgetting_time, lyapunov_exponent, state_entropy
from rcsim.analysis.echo_state import largest_singular_value, schur_test, spectral_radius

MEASURES: dict[str, Callable[[Any], Any]] = {
    "spectral_radius": spectral_radius,
    "largest_singular_value": largest_singular_value,
    "schur_test": schur_test,
    "forgetting_time": forgetting_time,
    "lyapunov_exponent": lyapunov_exponent,
    "state_entropy": state_entropy,
}


@dataclass(frozen=True)
class Overview:
    """Each of the `MEASURES` is in one of the two."""

    values: dict[str, Any]
    reasons: dict[str, str]


def overview(model: Any) -> Overview:
    """Under generated inputs."""
    found = Overview({}, {})
    for name, measure in MEASURES.items():
        try:
            found.values[name] = measure(model)
        except ValueError as error:  # It does not apply, or the run left the finite numbers.
            found.reasons[name] = str(error)
    return found
