"""A model without a layer: the recipes that suit the data are judged on held-out rows, and the best is taken."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rcsim import readouts
from rcsim.component import one_line
from rcsim.data.examples import Examples
from rcsim.network import Array
from rcsim.network.rows import blocks
from rcsim.progress import attempt, quietly
from rcsim.splits import Splitter
from rcsim.trained.record import Choice, Rival
from rcsim.trained.tasks import Task
from rcsim.training import loops, recipes
from rcsim.training.drawing import drawn
from rcsim.training.fitting import Training
from rcsim.training.plan import DEFAULTS, Plan
from rcsim.training.recipes import Recipe

# The sample has so many rows, or fewer if those would have more values than this.
_ROWS, _FEWEST_ROWS, _VALUES = 8000, 500, 2_400_000
_HORIZONS = 4
# Within this factor of the least error, a recipe is near enough for those that come after it to be tried.
_NEAR = 1.5
# Memory must lower the error by this share, beyond chance, for the rows to count as a series.
_CLEAR_GAIN = 0.05
# A gain is slight if it leaves this share of the error, and the rival explains this share of what is explained.
_SLIGHT = 0.6
# Errors below this are all rounding.
_EXACT = 1e-10


@dataclass(frozen=True)
class _Trial:
    """`logs` has the logarithm of the error for each way in which rows were held out."""

    recipe: Recipe
    training: Training
    logs: Array

    @property
    def error(self) -> float:
        return math.exp(self.logs.mean())

    @property
    def remembers(self) -> bool:
        return self.recipe.layer.has_state


def chosen(plan: Plan, examples: Examples, splitter: Splitter | None = None) -> Plan:
    """The plan with a layer. A `splitter` without memory says that the rows are a table."""
    if not plan.is_open:
        return plan
    task = plan.task.settled(examples)
    splitter = replace(splitter or plan.splitter(), task=task)
    if splitter.is_sorted_table(examples):
        splitter = splitter.as_table()
    washout = plan.washout_for(examples.inputs.lengths) if splitter.memory or plan.washout != "auto" else 0
    # A few horizons tell as much as all, and a readout that needs all its rows at once would take too long.
    horizons = tuple(
        task.horizons[at] for at in np.unique(np.linspace(0, len(task.horizons) - 1, _HORIZONS).astype(int))
    )
    readout = plan.readout if plan.readout.trains_in_pieces else readouts.Ridge()
    seed = plan.seed()
    base = replace(plan, task=replace(task, horizons=horizons), readout=readout, washout=washout, random_state=seed)
    width = examples.inputs.channels + (examples.targets.shape[1:] or (0,))[0] * len(horizons)
    sample = replace(splitter, washout=washout).sample(examples, max(min(_ROWS, _VALUES // width), _FEWEST_ROWS))
    rows = len(sample) if task.pool else len(sample.targets)

    with quietly():
        trials = _tried(base, sample, splitter)
        winner, steps = (
            _by_forecasts(_winner(trials, rows, task, sample), trials, base, sample) if trials else (None, {})
        )
    ranked = sorted(trials, key=lambda trial: (trial is not winner, trial.error))
    rivals = tuple(
        Rival(one_line(each.recipe.layer), each.error, each.training.trained.alpha, steps.get(each.recipe.name))
        for each in ranked
    )
    settings = (winner.recipe if winner else recipes.without_memory(sample.inputs)[0]).settings
    choice = Choice({name: DEFAULTS[name] for name in settings}, rivals, rows)
    return replace(plan.changed(**settings), task=plan.task, random_state=seed, choice=choice)


def _tried(plan: Plan, sample: Examples, splitter: Splitter) -> list[_Trial]:
    """From the simplest recipe on."""
    inputs, trials = sample.inputs, dict[str, _Trial]()
    is_constant = all((block == inputs.values[:1]).all() for (block,) in blocks(inputs.values))
    suited = recipes.without_memory(inputs)[: 1 if any(plan.task.horizons) or is_constant else None]
    if splitter.memory:
        suited += (recipes.generators if is_constant and not plan.task.has_scores else recipes.with_memory)(inputs)

    def is_near(name: str) -> bool:
        return name in trials and trials[name].error <= _NEAR * min(each.error for each in trials.values())

    def run(recipe: Recipe) -> None:
        if isinstance(trial := attempt(_trial, plan, recipe, sample), _Trial):
            trials[recipe.name] = trial

    for recipe in suited:
        if not recipe.after or any(map(is_near, recipe.after)):
            run(recipe)
    leader = min(trials.values(), key=lambda each: each.error, default=None)
    if leader and not any(plan.task.horizons) and (twin := recipes.forgetful(leader.recipe)):
        run(twin)
    if growing := [trial for trial in trials.values() if trial.recipe.larger]:
        best = min(growing, key=lambda trial: trial.error).recipe
        if best.larger and (is_near(best.name) or not min(trials.values(), key=lambda each: each.error).remembers):
            run(Recipe(f"more {best.name}", best.larger))
    return list(trials.values())


def _trial(plan: Plan, recipe: Recipe, sample: Examples) -> _Trial | None:
    """None where the rows are too few to hold any out."""
    own = replace(plan, given={**plan.given, **recipe.settings}, **recipe.settings)
    training = replace(drawn(own, sample), is_trial=True, is_rough=True).fitted(plan.readout, sample)
    solution = training.solution
    assert solution is not None
    errors = [*([] if solution.held_out is None else [solution.held_out])]
    errors += readouts.forward_errors(solution, training.precision())
    if not errors or not np.isfinite(errors).all():
        return None
    return _Trial(recipe, training, np.log(np.maximum(errors, _EXACT)))


def _winner(trials: Sequence[_Trial], rows: int, task: Task, sample: Examples) -> _Trial:
    """The simplest that is within chance of the best. A memory of independent rows would only learn their order."""

    def is_level(trial: _Trial, best: _Trial, allowance: float = 0.0) -> bool:
        gaps = trial.logs - best.logs if len(trial.logs) == len(best.logs) else np.log([trial.error / best.error])
        chance = 0.5 / math.sqrt(rows) + (0.5 * gaps.std(ddof=1) / math.sqrt(len(gaps)) if len(gaps) > 1 else 0)
        return bool(gaps.mean() <= chance + allowance)

    best = min(trials, key=lambda trial: trial.error)
    if (plain := [trial for trial in trials if not trial.remembers]) and not any(task.horizons):
        rival = min(plain, key=lambda trial: trial.error)
        # Labels often come in runs in a table too, from which a memory gains a little.
        is_slight = best.error > _SLIGHT * rival.error and 1 - rival.error > _SLIGHT * (1 - best.error)
        is_table = is_slight and task.has_labels and not task.pool and Splitter.may_be_table(sample)
        if is_table or is_level(rival, best, _CLEAR_GAIN + 1.5 / math.sqrt(rows)):
            trials, best = plain, rival
        else:
            trials = [trial for trial in trials if trial.remembers]
    return next(trial for trial in trials if is_level(trial, best))


def _by_forecasts(
    winner: _Trial, trials: Sequence[_Trial], plan: Plan, sample: Examples
) -> tuple[_Trial, dict[str, float]]:
    """Where the model can close its loop, one that is nearly as good for a step wins if it stays valid longer."""
    if (first := loops.Forecasts.of(winner.training.trained, sample)) is None:
        return winner, {}
    steps = {winner.recipe.name: first.steadiest(winner.training, plan.readout)[1]}
    others = [trial for trial in trials if trial is not winner and first.affords(trial.error, winner.error)]
    for trial in others:
        if forecasts := loops.Forecasts.of(trial.training.trained, sample):
            steps[trial.recipe.name] = forecasts.steadiest(trial.training, plan.readout)[1]
    longest = max([winner, *others], key=lambda trial: steps.get(trial.recipe.name, 0))
    return longest if loops.is_longer(steps[longest.recipe.name], steps[winner.recipe.name]) else winner, steps
