"""How the candidates of a search are fitted and judged. This is the part that runs on the workers."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from rcsim import simulate
from rcsim.data.sequences import Sequences
from rcsim.data.stored import in_memory
from rcsim.estimators.training import Training
from rcsim.network import Network
from rcsim.studies import closed_loop
from rcsim.studies.fits import attempt
from rcsim.studies.scoring import Model


@dataclass(frozen=True)
class Verdict:
    """A candidate that could not be fitted has an infinite error, and the reason as its `failure`."""

    error: float
    alpha: float | None
    seconds: float
    failure: str = ""

    @classmethod
    def of(cls, found: tuple[float, float | None] | str, seconds: float) -> Verdict:
        """From an `attempt` at the error and alpha."""
        if isinstance(found, str):
            return cls(math.inf, None, seconds, found)
        return cls(math.inf if math.isnan(found[0]) else found[0], found[1], seconds)


@dataclass(frozen=True)
class Judge:
    """`forecast_steps` is the length of the closed-loop forecasts that count, or 0 for the readout's own folds."""

    inputs: Sequences
    y: Any
    forecast_steps: int = 0

    @classmethod
    def of(cls, model: Model, X: Any, y: Any, forecast_steps: int = 0) -> Judge:
        X, y = in_memory(X, "X", "A search"), in_memory(y, "y", "A search")
        return cls(model._first_inputs(X), y, forecast_steps)

    @property
    def objective(self) -> str:
        if self.forecast_steps:
            return f"NMSE of closed-loop forecasts of {self.forecast_steps:,} steps on held-out blocks"
        return "error on held-out folds"

    def verdicts(self, models: Sequence[Model]) -> list[Verdict]:
        """Those candidates that can share the lanes do."""
        start = time.perf_counter()
        for model in models:
            model._is_trial = not self.forecast_steps
        trainings = self._run_together(models, [attempt(model._begin, self.inputs, self.y) for model in models])
        share, verdicts = (time.perf_counter() - start) / len(models), []
        for model, training in zip(models, trainings, strict=True):
            start = time.perf_counter()
            found = training if isinstance(training, str) else attempt(self._judged, model, training)
            verdicts.append(Verdict.of(found, share + time.perf_counter() - start))
        return verdicts

    def _run_together(self, models: Sequence[Model], trainings: list[Training | str]) -> list[Training | str]:
        floats = {at: each for at, each in enumerate(trainings) if not isinstance(each, str) and not each.fixed}
        if len(floats) < 2:
            return trainings
        first = min(floats)
        inputs = models[first]._examples(floats[first].signature, self.inputs, self.y).inputs
        networks = [each.network for each in floats.values() if isinstance(each.network, Network)]
        features = dict(zip(floats, simulate.features_together(networks, inputs.values, inputs.bounds), strict=True))
        return [
            replace(floats[at], features=features[at]) if at in floats else each for at, each in enumerate(trainings)
        ]

    def _judged(self, model: Model, training: Training) -> tuple[float, float | None]:
        model._train(training, model._readout(), self.inputs, self.y)
        if not self.forecast_steps:
            return model._held_out_error(), model.alpha_
        examples = model._examples(training.signature, self.inputs, self.y)
        return closed_loop.least_error(model, examples, self.forecast_steps)
