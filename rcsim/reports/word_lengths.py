"""The report of a word-length study."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from rcsim.reports.pages import COLOURS, error_axis, new_axes, render
from rcsim.reports.records import Details, SignalRange

_METHODS = {"rounded": (COLOURS[2], "s"), "refit": (COLOURS[1], "^"), "retuned": (COLOURS[0], "o")}


def page(
    table: pd.DataFrame, metric: str, facts: dict[str, str], sensitivity: pd.DataFrame, details: Sequence[Details]
) -> str:
    return render(
        "word_lengths.html",
        facts=facts,
        metric=metric,
        rows=table.to_dict("records"),
        exact=table["error"].iloc[0],
        errors=errors(table, metric),
        sensitivity=sensitivity,
        costs=_costs(sensitivity, metric),
        details=[(each, _ranges(each.ranges)) for each in details],
    )


def errors(table: pd.DataFrame, metric: str) -> Figure:
    figure, axes = new_axes(4.2)
    exact, rows = table.iloc[0], table.iloc[1:]
    columns = rows.drop_duplicates("arithmetic")
    is_by_bits = columns["bits"].is_unique
    places = dict(zip(columns["arithmetic"], columns["bits"] if is_by_bits else range(len(columns)), strict=True))
    axes.axhspan(exact["error_low"], exact["error_high"], color="0.88")
    axes.axhline(exact["error"], color="0.3", linestyle="--", label=exact["arithmetic"])
    for method, own in rows.groupby("method", sort=False):
        (colour, marker), reach = _METHODS[method], [own["error"] - own["error_low"], own["error_high"] - own["error"]]
        axes.errorbar(
            own["arithmetic"].map(places), own["error"], reach, color=colour, marker=marker, capsize=3, label=method
        )
    axes.set_xticks(list(places.values()), columns["bits"] if is_by_bits else map(_wrapped, places))
    axes.set_xlabel("word length in bits" if is_by_bits else "")
    error_axis(axes, f"test {metric}", table["error_low"].to_numpy())
    axes.legend(frameon=False)
    return figure


def _costs(sensitivity: pd.DataFrame, metric: str) -> Figure:
    figure, axes = new_axes(3.6)
    places, signals = np.arange(len(sensitivity)), sensitivity.columns[1:-1]
    for index, (signal, colour) in enumerate(zip(signals, COLOURS, strict=True)):
        beside = places + 0.14 * (index - 2)
        axes.vlines(beside, sensitivity["none"], sensitivity[signal], color=colour, linewidth=2)
        axes.plot(beside, sensitivity[signal], "o", color=colour, label=signal)
    for name, style in (("all", "-"), ("none", ":")):
        axes.hlines(sensitivity[name], places - 0.4, places + 0.4, color="0.3", linestyle=style, label=name)
    axes.set_xticks(places, map(_wrapped, sensitivity.index))
    error_axis(axes, f"validation {metric}", sensitivity.to_numpy())
    figure.legend(frameon=False, title="short words for", loc="outside right upper")
    return figure


def _ranges(ranges: Sequence[SignalRange]) -> Figure:
    figure, axes = new_axes(1.2 + 0.28 * len(ranges))
    rows, last = np.arange(len(ranges)), np.array([-each.format.fraction for each in ranges])
    sizes = [[*each.quartiles, max(-each.lowest, each.highest)] for each in ranges]
    low, high, peak = np.log2(np.maximum(sizes, 1)).T + last
    axes.barh(
        rows, [each.format.word - each.format.signed for each in ranges], 0.75, last, color="0.88", label="format"
    )
    axes.barh(rows, high - low, 0.35, low, color=COLOURS[0], label="middle half of the values")
    axes.hlines(rows, high, peak, color=COLOURS[0], linewidth=1)
    colours = [COLOURS[2] if each.overflows else "black" for each in ranges]
    axes.scatter(peak, rows, 100, colours, marker="|", linewidths=2, zorder=3, label="largest")
    axes.set_yticks(range(len(ranges)), [each.name for each in ranges])
    axes.invert_yaxis()
    axes.use_sticky_edges = False
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    axes.xaxis.set_major_formatter("$2^{{{x:.0f}}}$")
    axes.set_xlabel("size")
    axes.grid(axis="x", color="0.94")
    figure.legend(frameon=False, ncols=3, loc="outside upper center")
    return figure


def _wrapped(label: str) -> str:
    return textwrap.fill(label, 18, break_long_words=False)
