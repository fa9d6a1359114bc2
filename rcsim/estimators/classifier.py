"""Classification of rows, steps or whole sequences."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from rcsim.data.sequences import Sequences
from rcsim.estimators.estimator import Estimator
from rcsim.estimators.streams import ClassifierStream
from rcsim.fixed import Fixed
from rcsim.layers import Layer
from rcsim.network import Array
from rcsim.network.rows import mapped
from rcsim.readouts import Readout
from rcsim.trained.record import Trained
from rcsim.trained.tasks import Classification
from rcsim.training.plan import DEFAULTS


class Classifier(ClassifierMixin, Estimator):
    """One output for each class, trained towards 1 for that class and 0 for the others. The largest decides.

    The parameters are those of `Regressor`. With a label for each of several sequences, there is a decision for each.
    With a `window`, `y` has a label for each sequence or for each step, and a window takes its most frequent one.

    A label that is None or NaN is neither
    trained on nor scored. Labels may come one-hot: the classes are then the names of a DataFrame's columns, or the
    numbers of an array's, and `predict` gives those.

    With `reject`, that share of the inputs like those of the training may be answered `unknown_`, as stranger ones are.
    """

    _PARAMETERS = (*DEFAULTS, "pool", "window", "hop", "reject")

    def __init__(
        self,
        layer: Layer | None = None,
        readout: Readout | BaseEstimator | None = None,
        *,
        washout: int | str = "auto",
        direct: bool | str = "auto",
        scale: bool | str = "auto",
        precision: str | Fixed = "float32",
        random_state: Any = None,
        pool: str | Sequence[str] | None = None,
        window: int | None = None,
        hop: int | None = None,
        reject: float | None = None,
    ) -> None:
        self.layer = layer
        self.readout = readout
        self.washout = washout
        self.direct = direct
        self.scale = scale
        self.precision = precision
        self.random_state = random_state
        self.pool = pool
        self.window = window
        self.hop = hop
        self.reject = reject

    score = Estimator.score

    @property
    def classes_(self) -> Array:
        return np.asarray((self._training.model if self._training else self._record).task.classes)

    @property
    def unknown_(self) -> Any:
        """What `reject` answers: "unknown" among text, and among numbers -1, or one below the least class."""
        return Classification(classes=self.classes_).unknown

    def partial_fit(self, X: Any, y: Any, classes: Any = None, *, sample_weight: Any = None) -> Self:
        """Continues one sequence or, with `pool` or a `window`, adds sequences.

        The first call fixes the classes: give `classes` unless its `y` has them all. The washout and the scaling follow
        the first 10,000 rows or sequences, and then stay.
        """
        task = Classification.of(self.pool, self.window, self.hop, self.reject, classes)
        if self._training and classes is not None and not np.array_equal(np.asarray(task.classes), self.classes_):
            raise ValueError(f"classes={classes!r} differs from the first call's {self.classes_.tolist()}.")
        return self._partial_fit(X, y, sample_weight, task)

    def decision_function(self, X: Any, warmup: Any = None, *, out: Any = None, force: bool = False) -> Any:
        """A score for each class. For two classes, as in scikit-learn, the second's less the first's."""

        def scores(model: Trained, inputs: Sequences, earlier: Sequences | None) -> Array:
            each = model.outputs(inputs, earlier)
            return mapped(lambda some: np.diff(some)[:, 0], each) if model.network.outputs == 2 else each

        return self._for_each_decision(scores, X, warmup, out, force)

    def predict_proba(self, X: Any, warmup: Any = None, *, out: Any = None, force: bool = False) -> Any:
        """The probability of each class, if the input is of one of them. They are calibrated on held-out rows."""
        return self._for_each_decision(Trained.probabilities, X, warmup, out, force)

    def novelty(self, X: Any, warmup: Any = None, *, out: Any = None, force: bool = False) -> Any:
        """How unlike the training data each decision's input is. It is about 1 to 3 for a usual one."""
        return self._for_each_decision(Trained.novelty, X, warmup, out, force)

    def stream(self) -> ClassifierStream:
        """An object that carries a state of its own from call to call."""
        return ClassifierStream(self)

    def _task(self) -> Classification:
        return Classification.of(self.pool, self.window, self.hop, self.reject)
