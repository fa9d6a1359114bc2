"""A regressor's predictions against the truth, and its residuals."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rcsim.network import Array
from rcsim.reports.pages import COLOURS, evenly, histogram, new_axes, new_panels, short

_DRAWN_OUTPUTS, _LISTED_OUTPUTS = 4, 200
_CLOSE_STEPS, _COLUMNS, _POINTS = 200, 600, 5000


@dataclass(frozen=True)
class Regression:
    """`truth` and `answers` are (rows, outputs), target by target and horizon by horizon, as `scores` is.

    In a series, `steps` has each row's step; the rows of several sequences follow one another.
    """

    truth: Array
    answers: Array
    steps: Array | None
    targets: Sequence[str]
    horizons: Sequence[int]
    scores: Mapping[str, Mapping[str, float | None]]


def section(result: Regression) -> dict[str, Any]:
    names, scores = list(result.scores), list(result.scores.values())

    is_known = ~np.isnan(result.truth)

    def row(output: int) -> dict[str, Any]:
        residuals = (result.answers[:, output] - result.truth[:, output])[is_known[:, output]]
        return {"name": names[output], "bias": residuals.mean(), "worst": np.abs(residuals).max(), **scores[output]}

    def figures(output: int) -> dict[str, Any]:
        rows = is_known[:, output]
        truth, answers = result.truth[rows, output], result.answers[rows, output]
        steps = None if result.steps is None else result.steps[rows] + result.horizons[output % len(result.horizons)]
        course = None if steps is None else _course(steps, truth, answers)
        return {"name": names[output], "course": course, "residuals": _residuals(steps, truth, answers)}

    return {
        "count": len(names),
        "rows": [row(output) for output in evenly(len(names), _LISTED_OUTPUTS)],
        "drawn": [figures(output) for output in evenly(len(names), _DRAWN_OUTPUTS)],
        "is_banded": result.steps is not None and len(result.steps) > 2 * _COLUMNS,
        "is_sampled": len(result.truth) > _POINTS,
        "by_horizon": _by_horizon(result) if len(result.horizons) > 1 else None,
    }


def _course(steps: Array, truth: Array, answers: Array) -> Figure:
    """All the rows and, if they are too many to follow, the first ones."""
    parts = [slice(None)] + [slice(_CLOSE_STEPS)] * (len(steps) > 1.5 * _CLOSE_STEPS)
    figure, panels = new_panels(0.7 + 1.9 * len(parts), len(parts), 1)
    for axes, rows in zip(panels, parts, strict=True):
        _line(axes, steps[rows], truth[rows], "0.25", "truth")
        _line(axes, steps[rows], answers[rows], COLOURS[1], "prediction")
    panels[-1].set_xlabel("step")
    figure.legend(*panels[-1].get_legend_handles_labels(), frameon=False, ncols=2, loc="outside upper right")
    return figure


def _line(axes: Axes, steps: Array, values: Array, colour: str, label: str | None = None) -> None:
    """A long one becomes the band between its extremes, which loses no peak."""
    if len(steps) > 2 * _COLUMNS:
        firsts = evenly(len(steps), _COLUMNS + 1)[:-1]
        low, high = np.minimum.reduceat(values, firsts), np.maximum.reduceat(values, firsts)
        axes.fill_between(steps[firsts], low, high, color=colour, alpha=0.65, linewidth=0.8, label=label)
    else:
        gaps = np.flatnonzero(np.diff(steps) > 1) + 1
        places, heights = (np.insert(each.astype(float), gaps, np.nan) for each in (steps, values))
        marker = "." if len(steps) < 50 or 2 * len(gaps) > len(steps) else ""
        axes.plot(places, heights, color=colour, linewidth=1, marker=marker, label=label)
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    axes.xaxis.set_major_formatter("{x:,.0f}")


def _residuals(steps: Array | None, truth: Array, answers: Array) -> Figure:
    figure, (against, along, spread) = new_panels(2.7, 1, 3)
    residuals = answers - truth
    shown = np.union1d(evenly(len(truth), _POINTS), np.argsort(np.abs(residuals))[-_POINTS // 50 :])
    size = 5 if len(shown) < 300 else 2
    dots: dict[str, Any] = {"color": COLOURS[0], "markersize": size, "alpha": 0.6, "mew": 0, "rasterized": True}
    against.plot(truth[shown], answers[shown], "o", **dots)
    against.axline((truth[0], truth[0]), slope=1, color="0.3", linewidth=0.8)
    against.set(xlabel="truth", ylabel="prediction")
    if steps is None:
        along.plot(answers[shown], residuals[shown], "o", **dots)
    else:
        _line(along, steps, residuals, COLOURS[0])
    along.axhline(0, color="0.3", linewidth=0.8)
    along.set(xlabel="prediction" if steps is None else "step", ylabel="residual")
    against.locator_params(axis="x", nbins=4)
    along.locator_params(axis="x", nbins=3)
    histogram(spread, residuals)
    spread.set_xlabel("residual")
    return figure


def _by_horizon(result: Regression) -> Figure:
    """Several targets have units of their own, so they are compared by NMSE."""
    figure, axes = new_axes(2.8)
    metric, order = "rmse" if len(result.targets) == 1 else "nmse", np.argsort(result.horizons)
    errors = np.array([each[metric] for each in result.scores.values()], float).reshape(len(result.targets), -1)
    chosen = evenly(len(errors), len(COLOURS))
    lines = [
        axes.plot(
            np.sort(result.horizons), errors[target, order], "o-" if len(order) < 60 else "-", color=colour, ms=4
        )[0]
        for target, colour in zip(chosen, COLOURS, strict=False)
    ]
    # Not as the lines' labels, of which those with a leading underscore are left out.
    legend = figure.legend(lines, ["target"] * len(lines), frameon=False, loc="outside right upper")
    for text, target in zip(legend.get_texts(), chosen, strict=True):
        text.set(text=short(result.targets[target], 20), parse_math=False)
    axes.set(xlabel="horizon in steps", ylabel=metric.upper(), ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure
