"""A classifier's answers against the truth, and its confusion matrix."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.sparse import coo_array

from rcsim.network import Array
from rcsim.reports.pages import COLOURS, evenly, new_axes, short

_NAMED_CLASSES, _LISTED_CLASSES, _LISTED_MISTAKES, _POINTS = 20, 200, 10, 5000


@dataclass(frozen=True)
class Classification:
    """`truth` and `answers` are places in `classes`. `steps` has each one's step, where they follow one another."""

    truth: Array
    answers: Array
    steps: Array | None
    classes: Sequence[str]


def section(result: Classification) -> dict[str, Any]:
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
        "course": _course(result),
        "is_sampled": len(result.truth) > _POINTS,
    }


def _course(result: Classification) -> Figure:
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
