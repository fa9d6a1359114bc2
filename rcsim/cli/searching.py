"""The options of a search, which `train` and `study` share."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from rcsim.estimators import Estimator


def require_trials(trials: int | None, given: Mapping[str, Any]) -> None:
    for option, value in given.items():
        if value is not None and not trials:
            raise ValueError(f"{option} is for a search, so it needs --tune TRIALS.")


def summary(model: Estimator) -> dict[str, Any] | None:
    if (table := getattr(model, "search_", None)) is None:
        return None
    return {
        "trials": len(table),
        "failed": int(table["failure"].astype(bool).sum()),
        "best_trial": int(table["error"].idxmin()),
        "objective": table.attrs["objective"],
    }


def in_words(found: Mapping[str, Any]) -> str:
    failed = f", {found['failed']:,} of which failed" * bool(found["failed"])
    return f"{found['trials']:,} trial{'s' * (found['trials'] > 1)}{failed}, judged by the {found['objective']}"
