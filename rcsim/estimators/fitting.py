"""The steps of a fit that regressors and classifiers share: draw the layer, train the readout, adopt the result."""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from rcsim import checks, limits, progress, readouts, simulate
from rcsim.cluster import require_client
from rcsim.component import one_line
from rcsim.data.sequences import Sequences, as_first_inputs
from rcsim.estimators import hardware, quantizing, spreading
from rcsim.estimators.bases import Bases
from rcsim.estimators.fitted import FittedState
from rcsim.estimators.starting import started
from rcsim.estimators.training import Examples, Training
from rcsim.estimators.washouts import automatic_washout
from rcsim.fixed.settings import Fixed, require_fixed
from rcsim.layers import Draft
from rcsim.network import INPUT, PRECISIONS, AnyNetwork, Array, Scaling, Signature
from rcsim.network.statistics import Seen


class Fitting(FittedState):
    """A subclass says what its targets are, in `_begin`, `_examples` and `_train`."""

    _training: Training
    # Set by a search on its candidates. A clone is without it.
    _is_trial = False

    def _choosing_alpha(self) -> Self:
        """Sets alpha="auto", for a readout that takes that."""
        return self.set_params(readout__alpha="auto") if self._readout().chooses_alpha else self

    def _fit(self, X: Any, y: Any, client: Any) -> Self:
        client = require_client(client)
        with spreading.computing_on(client):
            inputs = self._first_inputs(X, in_blocks=self._in_blocks(X, y))
            self._train(replace(self._begin(inputs, y), client=client), self._readout(), inputs, y)
        _warn_of_constants(self.network_, self.signature_)
        return self

    def _first_inputs(self, X: Any, *, in_blocks: bool = False) -> Sequences:
        if isinstance(X, list | tuple) and X and getattr(X[0], "ndim", None) == 1:
            raise ValueError(
                "X is a list of 1-D arrays, which could be sequences or the rows of a table. "
                "Give [np.reshape(x, (-1, 1)) for x in X] for sequences, or np.array(X) for rows."
            )
        horizon = getattr(self, "horizon", 0)
        in_time = self._layer().has_state or not isinstance(horizon, int) or horizon != 0
        return as_first_inputs(X, in_blocks=in_blocks, in_time=in_time)

    def _next_inputs(self, X: Any, is_pooled: bool = False) -> tuple[Training | None, Sequences]:
        """For `partial_fit`: the training so far, if any, and inputs that can continue it."""
        if not self._readout().trains_in_pieces:
            raise ValueError(
                f"{one_line(self.readout)} needs all the rows at once, so it cannot train with partial_fit. "
                "Call fit, or use Ridge(), RLS, LMS or BPDC."
            )
        training = vars(self).get("_training")
        if training is not None:
            inputs = self._inputs_of(training.network, training.signature, X, "X", in_blocks=False)
            is_pooled, network = bool(training.signature.pool), training.network
            if (scaling := network.input_scaling.unmuted(inputs.values)) is not network.input_scaling:
                training = replace(training, network=quantizing.rescaled(network, scaling))
        elif self.__sklearn_is_fitted__():
            raise ValueError(
                "A loaded model cannot continue with partial_fit, nor can one that was averaged, adapted in a stream "
                "or quantized without y: it holds the readout, but not the run that it came from. Call fit with all "
                "the data; or, with an online readout, go on in stream()."
            )
        else:
            inputs = self._first_inputs(X)
        if len(inputs) > 1 and not is_pooled:
            raise ValueError(f"partial_fit continues one sequence, but X has {len(inputs)}. Use fit for several.")
        return training, inputs

    def _washout(self, inputs: Sequences, is_pooled: bool = False) -> int:
        if checks.is_auto(self.washout):
            return automatic_washout(inputs.lengths) if self._layer().has_state and not is_pooled else 0
        return checks.integer("washout", self.washout, 0, limits.STEPS, also="'auto'")

    def _draw(self, inputs: Sequences, targets: Array, signature: Signature) -> Training:
        """Fixes the layer, the scaling and the washout. `targets` has a column for each output."""
        layer, fixed = self._layer(), None
        # Hardware is driven in the user's own volts, and is judged by what it computes itself.
        direct, scale = (
            not hardware.layers_in(layer) if checks.is_auto(value) else checks.flag(name, value, also="'auto'")
            for name, value in (("direct", self.direct), ("scale", self.scale))
        )
        if isinstance(self.precision, Fixed):
            # The float network only measures the ranges, for which float32 will do unless the inputs are raw.
            fixed, precision = clone(require_fixed("precision", self.precision)), "float32" if scale else "float64"
        else:
            precision = checks.choice("precision", self.precision, PRECISIONS, also="a Fixed")
        washout = self._washout(inputs, bool(signature.pool))
        for_layer, for_folds = self._random().spawn(2)

        input_scaling, output_scaling = Scaling.identity(inputs.channels), Scaling.identity(targets.shape[1])
        if scale:
            input_scaling = Scaling.by_rule(layer.scaling_rule, inputs.values, mutes=not hardware.layers_in(layer))
            output_scaling = output_scaling if signature.classes else Scaling.standardising(targets)
        draft = Draft(inputs.values, inputs.bounds, input_scaling, targets.shape[1], precision, for_layer)
        network = draft.finish(layer.draw(draft, (INPUT,)) + (INPUT,) * direct, output_scaling)
        if network.has_feedback and signature.pool:
            raise ValueError("Output feedback needs a target at every step, so it cannot be used with pool.")
        if network.has_feedback and network.externals:
            raise ValueError("Output feedback cannot be used with Hardware. Close the loop with stream() or forecast.")
        if fixed:
            hardware.require_none(network)
            quantizing.require_no_noise(network)
        signature = replace(signature, washout=washout, holds_rows=draft.holds_rows)
        network, late = started(network, draft, signature, targets, is_raw=not scale, is_fixed=bool(fixed))
        training = replace(self._training_of(network, signature, direct, fixed, for_folds), late=late)
        return training if fixed else replace(training, bases=Bases.of(draft, network, self._readout()))

    def _twin(self) -> Self:
        """With the same parameters and the same fitted network, but without the sums of its training."""
        new = clone(self)
        vars(new).update({name: value for name, value in vars(self).items() if name.endswith("_")})
        return new

    def _with_new_readout(self, inputs: Sequences, y: Any) -> Self:
        fixed, readout = self.precision if isinstance(self.precision, Fixed) else None, self._readout()
        training = self._training_of(self.network_, self.signature_, self.direct_, fixed, self._random().spawn(2)[1])
        if fixed and readout.chooses_alpha and not readout.is_auto:
            training = replace(training, least_alpha=float(readout.get_params()["alpha"]))
            readout = clone(readout).set_params(alpha="auto")
        return self._train(training, readout, inputs, y)

    def _training_of(
        self, network: AnyNetwork, signature: Signature, direct: bool, fixed: Fixed | None, random: np.random.Generator
    ) -> Training:
        folds = readouts.Folds(random if self._readout().shuffle else None)
        seeds = random.spawn(1)[0]
        noise, seed = simulate.Noise(int(seeds.integers(2**63))), int(seeds.integers(2**31))
        state = network.start_state()
        return Training(network, signature, direct, state, signature.washout, folds, noise, fixed, seed, self._is_trial)

    @abstractmethod
    def _begin(self, inputs: Sequences, y: Any) -> Training:
        """The first half of `fit`, which draws the layer. `_train` is the second."""

    @abstractmethod
    def _train(self, training: Training, readout: readouts.Readout, inputs: Sequences, y: Any) -> Self:
        """Fits the readout of a network whose targets or classes are settled, and adopts it."""

    @abstractmethod
    def _examples(self, signature: Signature, inputs: Sequences, y: Any) -> Examples:
        """The rows that have a target, with a column for each output."""

    def _held_out_error(self) -> float:
        """The readout's error on held-out rows, or infinity where the data or the states allowed no choice."""
        solution = self._training.solution
        return math.inf if solution is None or solution.held_out is None else solution.held_out

    def _random(self) -> np.random.Generator:
        seed = self.random_state
        if isinstance(seed, np.random.Generator | np.random.RandomState):
            seed = int.from_bytes(seed.bytes(8))
        elif seed is not None:
            seed = checks.integer("random_state", seed, 0, also="None, or a NumPy generator")
        return np.random.default_rng(seed)

    def _adopt(self, training: Training, inputs: Sequences, is_new: bool) -> Self:
        """Takes over the result. Nothing before this changes the estimator."""
        solution, earlier = training.solution, None if is_new else vars(self).get("seen_")
        if solution is not None:
            self.network_ = training.trained(solution.readout)
        self.seen_ = earlier.extended(inputs.values) if earlier else Seen.of(inputs.values)
        self._training = training
        self.measured_ = None if training.measured is None else Seen.of(training.measured)
        if solution is not None:
            spread = solution.spread * self.network_.output_scaling.scale
            # A constant target has no spread, and is judged by its size.
            spread = np.where(spread > 0, spread, np.maximum(np.abs(self.intercept_), 1))
            tolerance = 0.0 if training.fixed else solution.tolerance
            self.signature_ = replace(training.signature, spread=tuple(spread.tolist()), tolerance=tolerance)
            self.direct_, self.alpha_, self.solver_ = training.direct, solution.alpha, solution.solver
            self.learner_ = None if training.fixed or training.bases else solution.learner
        return self


def _warn_of_constants(network: AnyNetwork, signature: Signature) -> None:
    is_muted = network.input_scaling.is_muted
    # A generator runs on its own outputs, and a constant is how it is given no input.
    if is_muted.any() and not (is_muted.all() and network.has_feedback):
        names = np.array(signature.input_names(network.inputs))[is_muted].tolist()
        listed = ", ".join(map(repr, names[:8])) + (f" and {len(names) - 8:,} more" if len(names) > 8 else "")
        progress.warn(UserWarning(f"The model ignores the inputs that never change in the training data: {listed}."))
