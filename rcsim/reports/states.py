"""Figures of a layer's output."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rcsim.network import Array
from rcsim.reports.pages import COLOURS, evenly, histogram, new_axes, new_panels, short

_STEPS, _TRACED_INPUTS, _TRACED_UNITS, _MAPPED_UNITS = 400, 3, 8, 200


@dataclass(frozen=True)
class States:
    """Some rows of the inputs, and the layer's output in them. In a series, the state is zero at each of `starts`."""

    inputs: Array
    input_names: Sequence[str]
    values: Array
    starts: Array | None
    washout: int


def section(states: States) -> dict[str, Any]:
    steps, width = states.values.shape
    return {
        "is_series": states.starts is not None,
        "sequences": 0 if states.starts is None else len(states.starts),
        "steps": steps,
        "width": width,
        "washout": states.washout,
        "lowest": float(states.values.min()),
        "highest": float(states.values.max()),
        "constant": int(np.count_nonzero(np.ptp(states.values, axis=0) == 0)),
        "traces": None if states.starts is None else _first_steps(states, states.starts),
        "map": _map(states),
    }


def traces(signals: Array, labels: Sequence[str], inputs: int, first: int = 0) -> tuple[Figure, Axes]:
    """The columns below one another, each on a scale of its own. The first `inputs` of them stand out."""
    figure, axes = new_axes(1 + 0.3 * signals.shape[1])
    for row, values in enumerate(signals.T):
        scaled = (values - values.min()) / (np.ptp(values) or 1) - 0.5
        colour = COLOURS[2 if row < inputs else 0]
        axes.plot(first + np.arange(len(values)), 0.85 * scaled - row, color=colour, linewidth=1)
    axes.set_yticks(-np.arange(len(labels)), map(short, labels), parse_math=False)
    axes.set_xlabel("step")
    return figure, axes


def _first_steps(states: States, starts: Array) -> Figure:
    inputs, units = evenly(states.inputs.shape[1], _TRACED_INPUTS), evenly(states.values.shape[1], _TRACED_UNITS)
    signals = np.hstack([states.inputs[:_STEPS, inputs], states.values[:_STEPS, units]])
    labels = [*(states.input_names[index] for index in inputs), *(f"unit {index}" for index in units)]
    figure, axes = traces(signals, labels, len(inputs))
    for start in starts[starts < len(signals)]:
        if states.washout:
            axes.axvspan(start, min(start + states.washout, len(signals)), color="0.92", zorder=0)
        if start:
            axes.axvline(start - 0.5, color="0.6", linewidth=0.6)
    return figure


def _map(states: States) -> Figure:
    figure, (image, spread) = new_panels(3.2, 1, 2, width_ratios=(5, 2))
    shown = states.values[:_STEPS, evenly(states.values.shape[1], _MAPPED_UNITS)]
    # Otherwise the biases would hide what the input does.
    shown = shown - shown.mean(axis=0)
    limit = float(np.quantile(np.abs(shown), 0.995) or np.abs(shown).max() or 1)
    extent = (-0.5, len(shown) - 0.5, states.values.shape[1] - 0.5, -0.5)
    picture = image.imshow(
        shown.T, "RdBu_r", vmin=-limit, vmax=limit, aspect="auto", interpolation="none", extent=extent
    )
    figure.colorbar(picture, ax=image, label="value less the unit's mean")
    image.set(xlabel="row" if states.starts is None else "step", ylabel="unit")
    image.yaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    histogram(spread, states.values.ravel())
    spread.set_xlabel("value")
    return figure
