"""The trials of a search."""

from __future__ import annotations

import math
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter

from rcsim.component import one_line
from rcsim.network import Array
from rcsim.reports.pages import COLOURS, error_axis, evenly, new_axes, new_panels, short

_OWN_COLUMNS = ("trial", "error", "alpha", "seconds", "failure")
_LISTED_TRIALS, _LISTED_FAILURES, _DRAWN_PARAMETERS, _NAMED_CHOICES = 10, 10, 18, 8


def section(trials: pd.DataFrame) -> dict[str, Any]:
    """`trials` is a tuned model's `search_`."""
    parameters = [name for name in trials.columns if name not in _OWN_COLUMNS]
    is_scored = np.isfinite(trials["error"].to_numpy(float))
    scored, failed = trials[is_scored], trials[~is_scored]
    reasons = failed["failure"].replace("", "It gave no finite error.").value_counts()
    best = scored.sort_values("error", kind="stable").head(_LISTED_TRIALS).to_dict("records")
    drawn = parameters[:_DRAWN_PARAMETERS]
    return {
        "objective": trials.attrs.get("objective", "the error on held-out rows of the training part"),
        "count": len(trials),
        "seconds": float(trials["seconds"].sum()),
        "parameters": parameters,
        "undrawn": len(parameters) - len(drawn),
        "best": [(row, [_text(row[name]) for name in parameters]) for row in best],
        "failed": len(failed),
        "reasons": list(reasons.head(_LISTED_FAILURES).items()),
        "other_reasons": int(reasons.iloc[_LISTED_FAILURES:].sum()),
        "progress": _progress(scored, failed) if best else None,
        "effects": _effects(scored, drawn, trials.attrs.get("logarithmic", ())) if best and drawn else None,
    }


def _progress(scored: pd.DataFrame, failed: pd.DataFrame) -> Figure:
    figure, axes = new_axes(3.0)
    scored = scored.sort_values("trial")
    axes.step(scored["trial"], scored["error"].cummin(), where="post", color=COLOURS[1], label="best so far")
    _dots(axes, scored["trial"].to_numpy(), scored["error"].to_numpy(float))
    if len(failed):
        top: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "clip_on": False, "rasterized": True}
        axes.plot(failed["trial"], np.ones(len(failed)), "x", color=COLOURS[2], label="failed", **top)
    error_axis(axes, "error", scored["error"].to_numpy(float))
    axes.set_xlabel("trial")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    figure.legend(frameon=False, ncols=4, loc="outside upper right")
    return figure


def _effects(scored: pd.DataFrame, parameters: list[str], logarithmic: Any) -> Figure:
    columns = 2 if len(parameters) == 4 else min(3, len(parameters))
    rows, errors = math.ceil(len(parameters) / columns), scored["error"].to_numpy(float)
    figure, panels = new_panels(2.4 * rows, rows, columns, sharey=True)
    for index, (axes, name) in enumerate(zip(panels, parameters, strict=False)):
        values = [math.nan if _is_missing(value) else value for value in scored[name]]
        if all(map(_is_number, values)):
            places = np.array(values, float)
            known = places[~np.isnan(places)]
            if name in logarithmic and len(known) and 0 < 10 * known.min() < known.max():
                axes.set_xscale("log")
                axes.xaxis.set_minor_formatter(NullFormatter())
        else:
            texts = pd.Series([None if _is_missing(value) else _text(value) for value in values])
            codes, choices = pd.factorize(texts, sort=True)
            places, named = np.where(codes < 0, np.nan, codes), evenly(len(choices), _NAMED_CHOICES)
            labels = [short(choices[each], 18) for each in named]
            axes.set_xticks(named, labels, parse_math=False, rotation=30, ha="right")
            axes.set_xlim(-0.5, len(choices) - 0.5)
        _dots(axes, places, errors)
        error_axis(axes, "" if index % columns else "error", errors)
        axes.set_xlabel(short(name.removeprefix("layer__")), parse_math=False)
    for axes in panels[len(parameters) :]:
        axes.remove()
    return figure


def _dots(axes: Axes, places: Array, errors: Array) -> None:
    axes.plot(
        places, errors, "o", color=COLOURS[0], ms=4, alpha=0.7, mew=0, rasterized=len(errors) > 200, label="trial"
    )
    axes.plot(places[errors.argmin()], errors.min(), "*", color=COLOURS[2], markersize=11, label="best")


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _is_missing(value: Any) -> bool:
    """None is no gap, but a setting like any other."""
    return value is pd.NA or (_is_number(value) and math.isnan(value))


def _text(value: Any) -> str:
    return "-" if _is_missing(value) else f"{value:g}" if _is_number(value) else short(one_line(value), 120)
