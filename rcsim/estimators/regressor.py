"""Regression and forecasting."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags

from rcsim import checks
from rcsim.data.sequences import Sequences, as_targets, bounds_of
from rcsim.estimators import unlabelled
from rcsim.estimators.estimator import Estimator
from rcsim.estimators.forecasting import forecast
from rcsim.estimators.streams import RegressorStream
from rcsim.estimators.training import Examples, Training
from rcsim.estimators.washouts import require_rows
from rcsim.fixed import Fixed
from rcsim.layers import Layer
from rcsim.network import Array, Signature
from rcsim.readouts import Readout


class Regressor(RegressorMixin, Estimator):
    """y[n + horizon] = coef_ [layer(u)[n]; u[n]] + intercept_.

    One sequence or table is (steps,), (steps, channels) or a DataFrame, whose columns are matched by name.
    Several sequences are a 3-D array or a list of 2-D arrays. Results come in the form of the input.

    Parameters
    ----------
    layer : by default ESN().
    readout : by default Ridge(). Or another of docs/readouts.md, or a linear model of scikit-learn.
    horizon : row t of the prediction is for y[t + horizon]. A list gives each target a column for each.
    washout : steps at the start of each sequence that are not trained on, nor scored without a warm-up.
        "auto" is a tenth of the shortest sequence, at most 200, and 0 for a layer without state.
    direct : whether the readout sees the inputs too. "auto" is True.
    scale : whether inputs and targets are standardised inside the model. "auto" is True.
    precision : the arithmetic of the states, "float32", "float64" or a `Fixed`. The readout is solved in float64.
    random_state : a seed, a NumPy generator, or None for a new draw each time.
    """

    # The last inputs and targets, whose rows wait for the targets that `partial_fit` may yet bring.
    _tail: tuple[Array, Array]

    def __init__(
        self,
        layer: Layer | None = None,
        readout: Readout | BaseEstimator | None = None,
        *,
        horizon: int | Sequence[int] = 0,
        washout: int | str = "auto",
        direct: bool | str = "auto",
        scale: bool | str = "auto",
        precision: str | Fixed = "float32",
        random_state: Any = None,
    ) -> None:
        self.layer = layer
        self.readout = readout
        self.horizon = horizon
        self.washout = washout
        self.direct = direct
        self.scale = scale
        self.precision = precision
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Draws the layer and trains the readout."""
        inputs = self._first_inputs(X)
        return self._train(self._begin(inputs, y), self._readout(), inputs, y)

    def partial_fit(self, X: Any, y: Any) -> Self:
        """Continues one sequence. The first call fixes the layer, the scaling and the washout."""
        before, new = self._next_inputs(X)
        if before is None:
            targets = as_targets(y, new)
            training, inputs, values = self._start(new, targets), new, targets.values
        else:
            training, values = before, np.vstack([self._tail[1], _known_targets(y, new, before.signature)])
            inputs = replace(new, values=np.vstack([self._tail[0], new.values]), bounds=bounds_of([len(values)]))
        horizons = training.signature.horizons
        training = training.continued(self._readout(), _examples(inputs, values, horizons))
        self._adopt(training, new, is_new=before is None)._tail = _tail(inputs, values, horizons)
        return self

    def predict(self, X: Any, warmup: Any = None) -> Any:
        """A row for every step, from the zero state and after running over `warmup`."""
        inputs = self._inputs(X)
        return inputs.like(self.signature_.shaped(self._outputs(inputs, warmup)))

    def score(self, X: Any, y: Any, warmup: Any = None, *, sample_weight: Any = None) -> float:
        """R squared on the steps whose targets are in `y`; without `warmup`, after the washout."""
        inputs = self._inputs(X)
        targets = _known_targets(y, inputs, self.signature_, unlabelled.are_allowed(self.readout))
        horizons = self.signature_.horizons
        rows = inputs.inner_rows(self._scored_from(inputs, warmup, max(horizons)), max(horizons))
        weights = None if sample_weight is None else as_targets(sample_weight, inputs).values[rows, 0]
        truth, predictions = ahead(targets, rows, horizons), self._outputs(inputs, warmup)[rows]
        if (is_known := ~np.isnan(truth)).all():
            return float(r2_score(truth, predictions, sample_weight=weights))
        if not is_known.any(axis=0).all():
            raise ValueError("y has nothing but NaN in the steps that are scored.")
        scores = [
            r2_score(
                truth[used, output], predictions[used, output], sample_weight=None if weights is None else weights[used]
            )
            for output, used in enumerate(is_known.T)
        ]
        return float(np.mean(scores))

    def forecast(self, X: Any, steps: int, future: Any = None) -> Any:
        """Runs over `X`, then feeds each one-step output back as the input of the same name or place.

        Row 0 is `predict(X)[-1]`. `future` has the other inputs for the steps that follow `X`, of which
        `steps - 1` are read.
        """
        inputs = self._inputs(X)
        return forecast(self.network_, self.signature_, inputs, checks.integer("steps", steps), future)

    def stream(self) -> RegressorStream:
        """An object that carries a state of its own from call to call."""
        self._require_fitted()
        return RegressorStream(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _begin(self, inputs: Sequences, y: Any) -> Training:
        return self._start(inputs, as_targets(y, inputs, gaps=unlabelled.are_allowed(self.readout)))

    def _train(self, training: Training, readout: Readout, inputs: Sequences, y: Any) -> Self:
        signature = training.signature
        targets = _known_targets(y, inputs, signature, unlabelled.are_allowed(readout))
        require_rows(inputs, signature.washout, max(signature.horizons))
        training = training.fitted(readout, _examples(inputs, targets, signature.horizons))
        self._adopt(training, inputs, is_new=True)._tail = _tail(inputs, targets, signature.horizons)
        return self

    def _examples(self, signature: Signature, inputs: Sequences, y: Any) -> Examples:
        targets = _known_targets(y, inputs, signature, unlabelled.are_allowed(self.readout))
        require_rows(inputs, signature.washout, max(signature.horizons))
        return _examples(inputs, targets, signature.horizons)

    def _start(self, inputs: Sequences, targets: Sequences) -> Training:
        is_list = np.ndim(self.horizon) > 0
        horizons = tuple(
            checks.integer("horizon", horizon, 0, also="a list of them")
            for horizon in np.array(self.horizon, dtype=object, ndmin=1)
        )
        if not horizons or len(set(horizons)) < len(horizons):
            raise ValueError(f"horizon={self.horizon!r} is not allowed: give one or more different horizons.")
        signature = Signature(
            inputs=inputs.names,
            targets=targets.names or _names_among_inputs(inputs, targets),
            horizons=horizons,
            is_flat=targets.is_flat and not is_list,
            spread=(1.0,) * (targets.channels * len(horizons)),
        )
        return self._draw(inputs, np.repeat(unlabelled.filled(targets.values), len(horizons), axis=1), signature)


def ahead(targets: Array, rows: Array, horizons: tuple[int, ...]) -> Array:
    """What the outputs should be at `rows`: target by target, and horizon by horizon."""
    shifted = np.stack([targets[rows + horizon] for horizon in horizons], axis=2)
    return shifted.reshape(len(rows), targets.shape[1] * len(horizons))


def _names_among_inputs(inputs: Sequences, targets: Sequences) -> tuple[str, ...] | None:
    """Targets without names that are columns of the inputs take those names, by which a forecast pairs them."""
    if inputs.names is None:
        return None
    twins = [np.flatnonzero((inputs.values == target[:, None]).all(axis=0)) for target in targets.values.T]
    return tuple(inputs.names[twin[0]] for twin in twins) if all(map(len, twins)) else None


def _known_targets(y: Any, inputs: Sequences, signature: Signature, gaps: bool = False) -> Array:
    targets, count = as_targets(y, inputs, signature.targets, gaps=gaps), len(signature.target_names())
    if targets.channels != count:
        raise ValueError(f"y has {targets.channels} columns, but the model was trained on {count}.")
    return targets.values


def _examples(inputs: Sequences, targets: Array, horizons: tuple[int, ...]) -> Examples:
    if any(horizons):
        rows = inputs.inner_rows(0, max(horizons))
        bounds = bounds_of(np.maximum(inputs.lengths - max(horizons), 0))
        inputs, targets = (
            replace(inputs, values=inputs.values[rows], bounds=bounds),
            ahead(targets, rows, horizons),
        )
    return Examples(inputs, targets, np.asarray(np.isnan(targets).all(axis=1), np.int8))


def _tail(inputs: Sequences, targets: Array, horizons: tuple[int, ...]) -> tuple[Array, Array]:
    start = max(0, len(targets) - max(horizons))
    return inputs.values[start:].copy(), targets[start:].copy()
