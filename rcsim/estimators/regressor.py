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
from rcsim.estimators import early_rows, unlabelled
from rcsim.estimators.errors import Errors
from rcsim.estimators.estimator import Estimator
from rcsim.estimators.forecasting import forecast, twins_of
from rcsim.estimators.streams import RegressorStream
from rcsim.estimators.training import Examples, Training, in_blocks
from rcsim.estimators.washouts import longer_than, require_rows
from rcsim.fixed import Fixed
from rcsim.layers import Layer
from rcsim.network import Array, Signature
from rcsim.network.network import require_ends
from rcsim.network.rows import are_lazy, blocks, bounds_of, made, mapped, taken
from rcsim.readouts import Readout


class Regressor(RegressorMixin, Estimator):
    """y[n + horizon] = coef_ [layer(u)[n]; u[n]] + intercept_.

    One sequence or table is (steps,), (steps, channels) or a DataFrame, whose columns are matched by name.
    Several sequences are a 3-D array or a list of 2-D arrays. Results come in the form of the input.
    An HDF5 dataset, a memory map, a Dask array or the path of a .npy file is read in blocks.
    A target that is NaN is neither trained on nor scored.

    Parameters
    ----------
    layer : by default ESN().
    readout : by default Ridge(). Or another of docs/readouts.md, or a linear model of scikit-learn.
    horizon : row t of the prediction is for y[t + horizon]. A list gives each target a column for each.
    washout : steps at the start of each sequence that are not trained on, nor scored without a warm-up.
        "auto" is a tenth of the shortest sequence, stubs aside, at most 200, and 0 for a layer without state.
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
        """Continues one sequence. The washout and the scaling follow the first 10,000 rows, and then stay."""
        before, new = self._next_inputs(X)
        given = as_targets(y, new, gaps=True) if before is None else _known_targets(y, new, before.signature)

        def start(model: Regressor, inputs: Sequences, values: Array) -> Training:
            return model._start(inputs, replace(given, values=values, bounds=inputs.bounds), may_lack=True)

        def with_tail(inputs: Sequences, values: Array) -> tuple[Sequences, Array]:
            if before is not None:
                both, values = np.vstack([self._tail[0], inputs.values]), np.vstack([self._tail[1], values])
                inputs = inputs.rearranged(both, bounds_of([len(both)]))
            return inputs, values

        def advance(training: Training, inputs: Sequences, values: Array, is_new: bool) -> Training:
            inputs, values = (inputs, values) if is_new else with_tail(inputs, values)
            return training.continued(self._readout(), _examples(inputs, values, training.signature.horizons))

        training, inputs, is_new = early_rows.advanced(self, before, new, given.values, start, advance)
        tail = _tail(*with_tail(new, given.values), training.signature.horizons)
        self._adopt(training, inputs, is_new)._tail = tail
        return self

    def predict(self, X: Any, warmup: Any = None, *, out: Any = None, force: bool = False) -> Any:
        """A row for every step, from the start and after running over `warmup`.

        They are written to `out`, if that is an array of their shape or the path of a .npy file. A file that is no
        earlier result, of the same columns and type, is replaced only with `force`.
        """
        inputs = self._inputs(X, in_blocks=out is not None or on_disk(X))
        outputs = mapped(self.signature_.shaped, self._outputs(inputs, warmup))
        return delivered(outputs, inputs, out, [X, warmup], force=force)

    def score(self, X: Any, y: Any, warmup: Any = None, *, sample_weight: Any = None) -> float:
        """R squared on the steps whose targets are in `y` and not NaN; without `warmup`, after the washout."""
        inputs = self._inputs(X, in_blocks=self._in_blocks(X, y, sample_weight))
        targets = _known_targets(y, inputs, self.signature_).values
        horizons = self.signature_.horizons
        rows = inputs.inner_rows(self._scored_from(inputs, warmup, max(horizons)), max(horizons))
        weights = [] if sample_weight is None else [taken(as_targets(sample_weight, inputs).values, rows)]
        outputs = self._outputs(replace(inputs, values=in_blocks(inputs.values, self.network_.outputs)), warmup)
        truth = ahead(targets, in_blocks(rows, self.network_.outputs), horizons)
        return Errors.of(truth, taken(outputs, rows), *weights).r_squared()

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
        return self._start(inputs, as_targets(y, inputs, gaps=True))

    def _train(self, training: Training, readout: Readout, inputs: Sequences, y: Any) -> Self:
        (inputs, targets), horizons = self._usable(training.signature, inputs, y), training.signature.horizons
        tail = _tail(inputs, targets, horizons)
        training = training.fitted(readout, _examples(inputs, targets, horizons))
        self._adopt(training, inputs, is_new=True)._tail = tail
        return self

    def _examples(self, signature: Signature, inputs: Sequences, y: Any) -> Examples:
        return _examples(*self._usable(signature, inputs, y), signature.horizons).held()

    def _usable(self, signature: Signature, inputs: Sequences, y: Any) -> tuple[Sequences, Array]:
        """The sequences that have a row to train on, and their targets."""
        targets = _known_targets(y, inputs, signature).values
        require_rows(inputs, signature.washout, max(signature.horizons))
        return longer_than(signature.washout + max(signature.horizons), inputs, targets)

    def _start(self, inputs: Sequences, targets: Sequences, may_lack: bool = False) -> Training:
        """With `may_lack`, a column's first target may be yet to come."""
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
        require_ends(inputs.channels, targets.channels * len(horizons))
        signature = Signature(
            inputs=inputs.names,
            categories=inputs.categories,
            targets=targets.names or _names_among_inputs(inputs, targets),
            horizons=horizons,
            twins=twins_of(inputs.values, targets.values, horizons),
            units=inputs.units | targets.units,
            is_flat=targets.is_flat and not shape,
            spread=(1.0,) * (targets.channels * len(horizons)),
        )
        inputs, values = longer_than(self._washout(inputs) + max(horizons), inputs, targets.values)
        moments = unlabelled.moments(values)
        if not (may_lack or moments.weight.all()):
            name = signature.target_names()[int(np.argmin(moments.weight))]
            raise ValueError(f"y has nothing but NaN{f' in its column {name!r}' * (targets.channels > 1)}.")
        # These two rows have the mean and the spread of all the targets.
        outputs = moments.mean + np.outer([-1, 1], moments.spread)
        return self._draw(inputs, np.repeat(outputs, len(horizons), axis=1), signature)


def ahead(targets: Array, rows: Array, horizons: tuple[int, ...]) -> Array:
    """What the outputs should be at `rows`: target by target, and horizon by horizon."""
    width, steps = targets.shape[1] * len(horizons), np.array(horizons)
    return mapped(lambda some: targets[some[:, None] + steps].mT.reshape(len(some), width), rows)


def _names_among_inputs(inputs: Sequences, targets: Sequences) -> tuple[str, ...] | None:
    """Targets without names that are columns of the inputs take those names, by which a forecast pairs them."""
    if inputs.names is None:
        return None
    are_twins = np.ones((targets.channels, inputs.channels), bool)
    for given, wanted in blocks(inputs.values, targets.values):
        are_twins &= [((given == target[:, None]) | np.isnan(target)[:, None]).all(axis=0) for target in wanted.T]
        if not are_twins.any(axis=1).all():
            return None
    return tuple(inputs.names[twin] for twin in are_twins.argmax(axis=1))


def _known_targets(y: Any, inputs: Sequences, signature: Signature) -> Sequences:
    targets, count = as_targets(y, inputs, signature.targets, gaps=True), len(signature.target_names())
    if targets.channels != count:
        raise ValueError(f"y has {targets.channels} columns, but the model was trained on {count}.")
    return targets


def _examples(inputs: Sequences, targets: Array, horizons: tuple[int, ...]) -> Examples:
    is_empty = (
        mapped(lambda some: np.isnan(some).all(axis=1)[:, None], targets) if unlabelled.has_gaps(targets) else None
    )
    if any(horizons):
        rows = inputs.inner_rows(0, max(horizons))
        inputs = inputs.rearranged(taken(inputs.values, rows), bounds_of(np.maximum(inputs.lengths - max(horizons), 0)))
        rows = in_blocks(rows, targets.shape[1] * len(horizons))
        targets, is_empty = (
            ahead(targets, rows, horizons),
            None if is_empty is None else ahead(is_empty, rows, horizons),
        )
    targets = in_blocks(targets, targets.shape[1])
    if is_empty is None:
        strata = made(len(targets), lambda rows: np.zeros(rows.stop - rows.start, np.int8), inputs.is_lazy)
    else:
        strata = mapped(lambda some: some.all(axis=1).astype(np.int8), is_empty)
        if are_lazy(strata) and not inputs.is_lazy:
            strata = np.concatenate([some for _, some in blocks(is_empty, strata)])
    return Examples(inputs, targets, strata)


def _tail(inputs: Sequences, targets: Array, horizons: tuple[int, ...]) -> tuple[Array, Array]:
    start = max(0, len(targets) - max(horizons))
    waiting = targets[start:].copy()
    waiting[: max(0, len(waiting) + min(horizons) - max(horizons))] = 0  # No row needs these, so no pickle has them.
    return inputs.values[start:].copy(), waiting
