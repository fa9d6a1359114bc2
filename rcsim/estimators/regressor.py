"""Regression and forecasting."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags

from rcsim import checks, limits
from rcsim.data.results import delivered
from rcsim.data.sequences import Sequences, as_targets
from rcsim.data.stored import on_disk
from rcsim.estimators import unlabelled
from rcsim.estimators.errors import Errors
from rcsim.estimators.estimator import Estimator
from rcsim.estimators.forecasting import forecast
from rcsim.estimators.streams import RegressorStream
from rcsim.estimators.training import Examples, Training, require_targets
from rcsim.estimators.washouts import require_rows
from rcsim.fixed import Fixed
from rcsim.layers import Layer
from rcsim.network import Array, Signature
from rcsim.network.rows import blocks, bounds_of, made, mapped, taken
from rcsim.readouts import Readout


class Regressor(RegressorMixin, Estimator):
    """y[n + horizon] = coef_ [layer(u)[n]; u[n]] + intercept_.

    One sequence or table is (steps,), (steps, channels) or a DataFrame, whose columns are matched by name.
    Several sequences are a 3-D array or a list of 2-D arrays. Results come in the form of the input.
    An HDF5 dataset, a memory map, a Dask array or the path of a .npy file is read in blocks.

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

    def fit(self, X: Any, y: Any, *, client: Any = None) -> Self:
        """Draws the layer and trains the readout. The workers of a Dask `client` share the rows."""
        return self._fit(X, y, client)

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

    def predict(self, X: Any, warmup: Any = None, *, out: Any = None) -> Any:
        """A row for every step, from the zero state and after running over `warmup`.

        They are written to `out`, if that is an array of their shape or the path of a .npy file.
        """
        inputs = self._inputs(X, in_blocks=out is not None or on_disk(X))
        return delivered(mapped(self.signature_.shaped, self._outputs(inputs, warmup)), inputs, out, [X, warmup])

    def score(self, X: Any, y: Any, warmup: Any = None, *, sample_weight: Any = None) -> float:
        """R squared on the steps whose targets are in `y`; without `warmup`, after the washout."""
        inputs = self._inputs(X, in_blocks=self._in_blocks(X, y, sample_weight))
        targets = _known_targets(y, inputs, self.signature_, unlabelled.are_allowed(self.readout))
        horizons = self.signature_.horizons
        rows = inputs.inner_rows(self._scored_from(inputs, warmup, max(horizons)), max(horizons))
        weights = [] if sample_weight is None else [taken(as_targets(sample_weight, inputs).values, rows)]
        return Errors.of(
            ahead(targets, rows, horizons), taken(self._outputs(inputs, warmup), rows), *weights
        ).r_squared()

    def forecast(self, X: Any, steps: int, future: Any = None) -> Any:
        """Runs over `X`, then feeds each one-step output back as the input of the same name or place.

        Row 0 is `predict(X)[-1]`. `future` has the other inputs for the steps that follow `X`, of which
        `steps - 1` are read.
        """
        inputs = self._inputs(X)
        return forecast(self.network_, self.signature_, inputs, checks.integer("steps", steps, 1, limits.STEPS), future)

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
        targets, horizons = self._targets(training.signature, inputs, y), training.signature.horizons
        tail = _tail(inputs, targets, horizons)
        training = training.fitted(readout, _examples(inputs, targets, horizons))
        self._adopt(training, inputs, is_new=True)._tail = tail
        return self

    def _examples(self, signature: Signature, inputs: Sequences, y: Any) -> Examples:
        return _examples(inputs, self._targets(signature, inputs, y), signature.horizons)

    def _targets(self, signature: Signature, inputs: Sequences, y: Any) -> Array:
        targets = _known_targets(y, inputs, signature, unlabelled.are_allowed(self.readout))
        require_rows(inputs, signature.washout, max(signature.horizons))
        return targets

    def _start(self, inputs: Sequences, targets: Sequences) -> Training:
        if isinstance(self.horizon, range) and self.horizon[limits.HORIZONS :]:
            raise ValueError(f"horizon={self.horizon!r} has more horizons than the limit of {limits.HORIZONS:,}.")
        shape = checks.shape_of("horizon", self.horizon)
        limits.require(math.prod(shape), limits.HORIZONS, "horizon has {} horizons", "")
        horizons = tuple(
            checks.integer("horizon", horizon, 0, limits.STEPS, also="a list of them")
            for horizon in np.array(self.horizon, dtype=object, ndmin=1)
        )
        if not horizons or len(set(horizons)) < len(horizons):
            raise ValueError(f"horizon={self.horizon!r} is not allowed: give one or more different horizons.")
        require_targets(inputs, targets.channels * len(horizons))
        signature = Signature(
            inputs=inputs.names,
            categories=inputs.categories,
            targets=targets.names or _names_among_inputs(inputs, targets),
            horizons=horizons,
            is_flat=targets.is_flat and not shape,
            spread=(1.0,) * (targets.channels * len(horizons)),
        )
        outputs = mapped(lambda values: np.repeat(values, len(horizons), axis=1), unlabelled.filled(targets.values))
        return self._draw(inputs, outputs, signature)


def ahead(targets: Array, rows: Array, horizons: tuple[int, ...]) -> Array:
    """What the outputs should be at `rows`: target by target, and horizon by horizon."""
    width = targets.shape[1] * len(horizons)
    return mapped(lambda some: targets[some[:, None] + horizons].mT.reshape(len(some), width), rows)


def _names_among_inputs(inputs: Sequences, targets: Sequences) -> tuple[str, ...] | None:
    """Targets without names that are columns of the inputs take those names, by which a forecast pairs them."""
    if inputs.names is None:
        return None
    are_twins = np.ones((targets.channels, inputs.channels), bool)
    for given, wanted in blocks(inputs.values, targets.values):
        are_twins &= [(given == target[:, None]).all(axis=0) for target in wanted.T]
        if not are_twins.any(axis=1).all():
            return None
    return tuple(inputs.names[twin] for twin in are_twins.argmax(axis=1))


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
            replace(inputs, values=taken(inputs.values, rows), bounds=bounds),
            ahead(targets, rows, horizons),
        )
    if inputs.is_lazy:  # No target is missing.
        return Examples(inputs, targets, made(len(targets), lambda rows: np.zeros(rows.stop - rows.start, np.int8)))
    return Examples(inputs, targets, np.asarray(np.isnan(targets).all(axis=1), np.int8))


def _tail(inputs: Sequences, targets: Array, horizons: tuple[int, ...]) -> tuple[Array, Array]:
    start = max(0, len(targets) - max(horizons))
    return inputs.values[start:].copy(), targets[start:].copy()
