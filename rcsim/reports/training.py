"""The report on a trained model."""

from __future__ import annotations

from collections.abc import Mapping

import pandas as pd
from matplotlib import style
from matplotlib.figure import Figure

from rcsim.reports import classification, regression, search, states
from rcsim.reports.pages import COLOURS, new_axes, render

Contenders = Mapping[str, Mapping[str, float | None]]


def page(
    facts: Mapping[str, str],
    scores: Contenders,
    result: regression.Regression | classification.Classification,
    layer: states.States,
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
            regression=regression.section(result) if isinstance(result, regression.Regression) else None,
            classes=classification.section(result) if isinstance(result, classification.Classification) else None,
            states=states.section(layer),
            search=None if trials is None else search.section(trials),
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
