"""Data that many models are trained and judged on, each in the same way."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from rcsim import checks, metrics
from rcsim.data.examples import Examples
from rcsim.data.stored import in_memory
from rcsim.estimators.estimator import Estimator, Model, holding
from rcsim.splits import Splitter
from rcsim.splits.holding import Split
from rcsim.studies.evaluation.holdout import exam_of
from rcsim.trained import running
from rcsim.trained.exams import Metric
from rcsim.trained.record import Trained
from rcsim.training.drawing import train

# Of the training part, for choices that need real predictions.
_VALIDATION_SHARE = 0.25


@dataclass(frozen=True)
class Contest:
    """`parts` is the split as it was made, before any windows. Without a `metric`, the task's loss counts."""

    model: Estimator
    parts: Split
    splitter: Splitter
    metric: Metric | None = None

    @classmethod
    def of_arrays(cls, model: Estimator, X: Any, y: Any, test: float, metric: Metric | str | None) -> Contest:
        if checks.number("test", test, 0, 1, above=True) == 1:
            raise ValueError("test=1 leaves nothing to train on. It is the share to hold out, such as 0.2.")
        if not callable(metric) and metric is not None:
            metric = getattr(
                metrics, checks.choice("metric", metric, metrics.__all__, also="a function of (y, prediction)")
            )
        X, y = in_memory(X, "X", "A study"), in_memory(y, "y", "A study")
        plan = model.plan()
        # Rows that are marked as unlabelled are split like a class.
        examples = replace(plan, task=replace(plan.task, unlabelled=None)).examples(X, y)
        return cls(model, plan.splitter().split(examples, test), plan.splitter(), metric)

    @property
    def metric_name(self) -> str:
        if self.metric is None:
            return self.splitter.task.error_name
        name = getattr(self.metric, "__name__", "error")
        return name.upper() if name in ("nmse", "nrmse", "rmse") else "error" if name == "<lambda>" else name

    @cached_property
    def used(self) -> Split:
        return self.splitter.windowed(self.parts)

    @cached_property
    def validation(self) -> Contest:
        """The same within the training part."""
        splitter = self.splitter.within(self.parts)
        return replace(self, parts=splitter.split(self.parts.train, _VALIDATION_SHARE), splitter=splitter)

    @cached_property
    def training(self) -> Contest:
        """The same, judged on the very rows that it is trained on."""
        return replace(self, parts=replace(self.parts, test=self.parts.train, warmup=None))

    @property
    def examples(self) -> Examples:
        """Those that are trained on."""
        return self.used.train

    def fit(self, model: Model, *, client: Any = None, is_trial: bool = False) -> Model:
        """A new estimator with these parameters."""
        return holding(model, train(model.plan(), self.examples, client=client, is_trial=is_trial))

    def error(self, model: Trained) -> float:
        """On the held-out part."""
        return exam_of(model, self.used).error(self.metric)

    def overflows(self, model: Trained) -> dict[str, int]:
        """On the held-out part, by signal."""
        exam, counted = exam_of(model, self.used), partial(running.overflows, model.network, model.signature.washout)
        if exam.warmup is None:
            return counted(exam.data.inputs)
        before, after = counted(exam.warmup.inputs), counted(exam.data.inputs.after(exam.warmup.inputs, "warmup")[0])
        return {name: count - before[name] for name, count in after.items()}
