"""A grid of settings over several seeds, for curves and heat maps."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from itertools import islice, product
from typing import TYPE_CHECKING, Any

import pandas as pd

from rcsim import cluster, limits, progress
from rcsim.progress import quietly
from rcsim.studies.evaluation.contest import Contest
from rcsim.studies.evaluation.fits import attempt, require_few, seed_list, seeded
from rcsim.studies.tuning.spaces import require_parameters
from rcsim.studies.tuning.trials import Verdict
from rcsim.trained.exams import Metric
from rcsim.training.plan import Plan

if TYPE_CHECKING:
    from rcsim.estimators.estimator import Estimator


def sweep(
    model: Estimator,
    X: Any,
    y: Any,
    grid: Mapping[str, Iterable[Any]],
    *,
    groups: Any = None,
    sample_weight: Any = None,
    seeds: int | Sequence[int] = 5,
    metric: Metric | str | None = None,
    client: Any = None,
    test: float = 0.2,
    verbose: bool = True,
) -> pd.DataFrame:
    """Fits and tests the model with every combination of the settings, and returns a row for each and each seed.

    The columns are the parameters, `seed`, `error`, `alpha`, `seconds` and `failure`. A model that cannot be fitted
    has an infinite error, and the reason as its failure.

    Parameters
    ----------
    grid : the values of each parameter, such as {"layer__leak": [0.1, 0.3, 1.0]}.
    groups, sample_weight : as in `fit`. Whole groups are then held out, and the errors are weighted.
    seeds : how many draws of the weights, counted up from the model's `random_state`; or the seeds themselves.
    metric : a function of (y, prediction) or a name in `rcsim.metrics`. By default the NMSE, or the share
        misclassified.
    client : a `dask.distributed.Client`, whose workers fit the models.
    test : the share that is held out, the same for all: the end of a series, or at random of a table or of several
        sequences.
    verbose : whether to show progress on standard error.
    """
    plan, client = seeded(model).varying(grid), cluster.require_client(client)
    axes, seeds = _axes(plan, grid), seed_list(seeds, plan.random_state)
    require_few(len(seeds) * math.prod(map(len, axes.values())), "sweep", "Give fewer values or seeds")
    settings = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    # If any layer needs the rows in order, all get them so.
    layers = [plan.changed(layer=layer) for layer in axes.get("layer", ())] or [plan]
    variants = layers + [plan.changed(horizon=horizon) for horizon in axes.get("horizon", ())]
    strictest = max(variants, key=lambda each: each.splitter().is_series)
    contest = Contest.of_arrays(strictest, X, y, test, metric, groups, sample_weight)
    plan = (
        plan.changed(**{name: contest.plan.given[name] for name in contest.plan.choice.open})
        if contest.plan.choice
        else plan
    )
    has_device = any(each.hardware for each in layers)
    if has_device and client is not None:
        raise ValueError("A device is connected to this process, so a Hardware model cannot be swept on a cluster.")

    jobs, rows = list(product(settings, seeds)), []
    with (
        progress.shown("Sweep", "models") if verbose else nullcontext(),
        progress.counting(len(jobs)) as advance,
        quietly(),
        cluster.workers(client, (contest, plan), 1 if has_device else None) as spread,
    ):
        for (setting, seed), verdict in zip(jobs, spread(_tested, jobs), strict=True):
            rows.append(setting | {"seed": seed} | vars(verdict))
            advance(1)
    if failures := [row["failure"] for row in rows if row["failure"]]:
        if len(failures) == len(rows):
            raise ValueError(failures[0] + (" Every model of the sweep failed." if len(rows) > 1 else ""))
        progress.warn(UserWarning(f"{len(failures)} of {len(rows)} models failed. The first: {failures[0]}"))
    table = pd.DataFrame(rows).astype({"alpha": float})
    table.attrs["metric"] = contest.metric_name
    return table


def _axes(plan: Plan, grid: Any) -> dict[str, list[Any]]:
    if not isinstance(grid, Mapping):
        raise ValueError(f"grid={grid!r} is not allowed: give one such as {{'layer__leak': [0.1, 0.3, 1.0]}}.")
    if "random_state" in grid:
        raise ValueError("grid must not have random_state. Give those values as seeds.")
    axes = {}
    for name, values in grid.items():
        is_many = isinstance(values, Iterable) and not isinstance(values, str | Mapping)
        axes[name] = list(islice(values, limits.FITS + 1)) if is_many else []
        if not axes[name]:
            raise ValueError(f"grid[{name!r}] is {values!r}, but must be a list of one or more values.")
    require_parameters("grid", plan, axes)
    return axes


def _tested(shared: tuple[Contest, Plan], job: tuple[dict[str, Any], int]) -> Verdict:
    (contest, plan), (settings, seed), start = shared, job, time.perf_counter()

    def figures() -> tuple[float, float | None]:
        fitted = contest.fit(plan.changed(**settings, random_state=seed))
        return contest.error(fitted), fitted.alpha

    return Verdict.of(attempt(figures), time.perf_counter() - start)
