"""The report on a trained model: its answers against the truth, its layer's output, and the search that found it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter
from scipy.sparse import coo_array

from rcsim.component import one_line
from rcsim.network import Array
from rcsim.reports.pages import COLOURS, error_axis, evenly, histogram, new_axes, new_panels, render, short, traces

Contenders = Mapping[str, Mapping[str, float | None]]

_DRAWN_OUTPUTS, _LISTED_OUTPUTS = 4, 200
_CLOSE_STEPS, _COLUMNS, _POINTS = 200, 600, 5000

_NAMED_CLASSES, _LISTED_CLASSES, _LISTED_MISTAKES = 20, 200, 10

_STEPS, _TRACED_INPUTS, _TRACED_UNITS, _MAPPED_UNITS = 400, 3, 8, 200

_OWN_COLUMNS = ("trial", "error", "alpha", "seconds", "failure")
_LISTED_TRIALS, _LISTED_FAILURES, _DRAWN_PARAMETERS, _NAMED_CHOICES = 10, 10, 18, 8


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


@dataclass(frozen=True)
class Classification:
    """`truth` and `answers` are places in `classes`. `steps` has each one's step, where they follow one another."""

    truth: Array
    answers: Array
    steps: Array | None
    classes: Sequence[str]


@dataclass(frozen=True)
class States:
    """Some rows of the inputs, and the layer's output in them. In a series, the state is zero at each of `starts`."""

    inputs: Array
    input_names: Sequence[str]
    values: Array
    starts: Array | None
    washout: int


def page(
    facts: Mapping[str, str],
    scores: Contenders,
    result: Regression | Classification,
    layer: States,
    trials: pd.DataFrame | None,
    *,
    unit: str,
    is_tested: bool,
    verdict: str | None,
) -> str:
    """`scores` has the model's, then its baselines'. `unit` is what was scored, such as "rows"."""
    # A user's matplotlibrc may send all text through TeX.
    with style.context("default"):
        return render(
            "training.html",
            facts=facts,
            scores=scores,
            bars=_bars(scores),
            scored=len(result.truth),
            unit=unit,
            is_tested=is_tested,
            verdict=verdict,
            regression=_regression_section(result) if isinstance(result, Regression) else None,
            classes=_classification_section(result) if isinstance(result, Classification) else None,
            states=_states_section(layer),
            search=None if trials is None else _search_section(trials),
        )


def _bars(scores: Contenders) -> Figure:
    own = next(iter(scores.values()))
    metric = next(name for name, value in own.items() if value is not None)
    values = [each[metric] or 0.0 for each in scores.values()]
    figure, axes = new_axes(0.7 + 0.35 * len(scores))
    bars = axes.barh(list(scores), values, 0.6, color=[COLOURS[0], *["0.7"] * (len(scores) - 1)])
    axes.bar_label(bars, fmt="{:.1%}" if metric == "accuracy" else "{:.4g}", padding=4)
    axes.invert_yaxis()
    axes.set_xlim(0, 1.12 * (1 if metric == "accuracy" else max(values) or 1))
    if metric == "accuracy":
        axes.xaxis.set_major_formatter("{x:.0%}")
    axes.set_xlabel("accuracy: higher is better" if metric == "accuracy" else f"{metric.upper()}: lower is better")
    return figure


def _regression_section(result: Regression) -> dict[str, Any]:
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


def _classification_section(result: Classification) -> dict[str, Any]:
    names, count = result.classes, len(result.classes)
    pairs = coo_array((np.ones(len(result.truth), np.int64), (result.truth, result.answers)), (count, count))
    pairs.sum_duplicates()
    true, given, right = pairs.sum(axis=1), pairs.sum(axis=0), pairs.diagonal()
    with np.errstate(invalid="ignore"):
        recall, precision = right / true, right / given
    troubled = np.argsort(2 * right - true - given, kind="stable")
    shown, listed = np.sort(troubled[:_NAMED_CLASSES]), np.sort(troubled[:_LISTED_CLASSES])
    cells = pairs.tocsr()[shown][:, shown].toarray()
    wrong = np.flatnonzero(pairs.row != pairs.col)
    wrong = wrong[np.argsort(-pairs.data[wrong], kind="stable")[:_LISTED_MISTAKES]]
    return {
        "count": count,
        "labels": [short(names[each]) for each in shown],
        "matrix": [
            {"counts": row.tolist(), "total": int(true[each]), "others": int(true[each] - row.sum())}
            for each, row in zip(shown, cells, strict=True)
        ],
        "rows": [(names[each], true[each], given[each], recall[each], precision[each]) for each in listed],
        "mistakes": [(names[pairs.row[each]], names[pairs.col[each]], pairs.data[each]) for each in wrong],
        "overview": _overview(pairs, true) if count > _NAMED_CLASSES else None,
        "course": _answers(result),
        "is_sampled": len(result.truth) > _POINTS,
    }


def _answers(result: Classification) -> Figure:
    count = len(result.classes)
    figure, axes = new_axes(1.5 + 0.2 * min(count, _NAMED_CLASSES))
    rows = evenly(len(result.truth), _POINTS)
    if result.steps is None:
        places, rows = rows, np.argsort(result.truth, kind="stable")[rows]
    else:
        places = result.steps[rows]
    truth, answers = result.truth[rows], result.answers[rows]
    is_wrong = truth != answers
    axes.plot(places, truth, "s", color="0.82", markersize=8, mew=0, rasterized=True, label="truth")
    for chosen, marker, colour, label in ((~is_wrong, ".", 0, "right"), (is_wrong, "x", 2, "wrong")):
        axes.plot(places[chosen], answers[chosen], marker, color=COLOURS[colour], ms=4, rasterized=True, label=label)
    named = evenly(count, _NAMED_CLASSES)
    axes.set_yticks(named, [short(result.classes[each]) for each in named], parse_math=False)
    axes.set(xlabel="in the order of the true classes" if result.steps is None else "step", ylim=(count - 0.5, -0.5))
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    figure.legend(frameon=False, ncols=3, loc="outside upper right")
    return figure


def _overview(pairs: coo_array, true: Array) -> Figure:
    """Dots, since the whole matrix of thousands of classes is nearly empty and would not fit the pixels."""
    figure, axes = new_axes(5.5)
    shares, count = pairs.data / true[pairs.row], len(true)
    order = np.argsort(shares)
    dots = axes.scatter(
        pairs.col[order],
        pairs.row[order],
        max(2, (330 / count) ** 2),
        shares[order],
        marker="s",
        cmap="viridis_r",
        vmin=0,
        vmax=1,
        linewidths=0,
        rasterized=True,
    )
    figure.colorbar(dots, label="share of the true class")
    axes.set(xlim=(-0.5, count - 0.5), ylim=(count - 0.5, -0.5), aspect="equal")
    axes.set(xlabel="predicted class, counted from 0", ylabel="true class")
    axes.locator_params(integer=True)
    return figure


def _states_section(states: States) -> dict[str, Any]:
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


def _search_section(trials: pd.DataFrame) -> dict[str, Any]:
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
