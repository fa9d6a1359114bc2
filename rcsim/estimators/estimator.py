"""What regressors and classifiers share."""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, TransformerTags

from rcsim import checks, progress, readouts, simulate
from rcsim.cluster import require_client
from rcsim.component import Component, one_line
from rcsim.data.results import delivered
from rcsim.data.sequences import Sequences, as_inputs, as_sequences
from rcsim.data.stored import on_disk
from rcsim.estimators import bench_effects, hardware, quantizing, running, spreading, unlabelled
from rcsim.estimators.bases import Bases
from rcsim.estimators.training import PROBE_ROWS, Examples, Training
from rcsim.estimators.washouts import automatic_washout, require_rows
from rcsim.files import PathLike
from rcsim.fixed.settings import Fixed, require_fixed
from rcsim.layers import ESN, Draft, Identity, Layer, require_layer
from rcsim.network import (
    INPUT,
    PRECISIONS,
    AnyNetwork,
    Array,
    DelayLoop,
    Device,
    Format,
    IntegerNetwork,
    Network,
    Scaling,
    Signature,
    has_bench,
    names,
    without_bench,
)
from rcsim.network.rows import taken

if TYPE_CHECKING:
    import pandas as pd

    from rcsim.estimators.export_report import ExportReport


class Estimator(TransformerMixin, Component):
    """Holds the parameters and the fitted network, and leaves the work to the packages below."""

    layer: Layer | None
    readout: readouts.Readout | BaseEstimator | None
    washout: int | str
    direct: bool | str
    scale: bool | str
    precision: str | Fixed
    random_state: Any

    network_: AnyNetwork
    signature_: Signature
    direct_: bool
    # None for a readout without such a penalty.
    alpha_: float | None
    solver_: str
    # What an online readout goes on from in a stream.
    learner_: readouts.Learner | None = None
    # The first training inputs, on which an export is checked if the user gives no data.
    probe_: Array
    # Of a `Hardware` model, the first rows that its readout was trained on.
    measured_: Array | None
    # Of a model from `tune`, a row for each trial. Files do not keep it.
    search_: pd.DataFrame
    _training: Training
    # Set by a search on its candidates. A clone is without it.
    _is_trial = False

    def transform(self, X: Any, *, out: Any = None) -> Any:
        """The layer's output, (steps, width), from the zero state and without the direct links. `out` takes it."""
        inputs = self._inputs(X, in_blocks=out is not None or on_disk(X))
        count = len(self.network_.wiring[-1]) - self.direct_
        return delivered(running.signals(self.network_, inputs, count, self.washout_), inputs, out, [X])

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Names for the columns of `transform`."""
        width = self.coef_.shape[1] - self.direct_ * self.n_features_in_
        return np.array([f"unit{column}" for column in range(width)], dtype=object)

    def save(self, path: PathLike) -> None:
        """Writes the model to an HDF5 file. If that fails, a file that was there is left as it was."""
        from rcsim.estimators.saving import save

        self._require_fitted()
        save(self, path)

    def export(
        self, path: PathLike, to: str = "onnx", data: Any = None, *, tolerance: float | None = None, **settings: Any
    ) -> ExportReport:
        """Writes the model for another runtime, once that has run it like the simulator. docs/export.md has more.

        Parameters
        ----------
        to : "onnx" (one step), "onnx-sequence", "onnx-int8", "tflite", "ethos-u", or a folder of "c",
            "firmware" or "verilog". A `Hardware` model is exported as `over_states()`, with states as its `data`.
        data : X or the tuple (X, y) to compare them on; by default the first training inputs. The int8 targets take
            their scales from it, and fit their readout on it.
        tolerance : in standard deviations of the target, as in `devices.verify`. Beyond it, `ExportError` is raised
            and nothing is written. A fixed-point model must equal the simulator bit for bit.
        settings : `runtime` for "onnx" and "onnx-int8", `profile` and `macs` for "ethos-u", `name` for a folder, and
            `multipliers` for "verilog".
        """
        from rcsim.estimators.deployment import export

        self._require_fitted()
        model = self.over_states() if self.network_.externals else self
        return export(model, path, to, data, tolerance, settings)

    def refit(self, X: Any, y: Any) -> Self:
        """A new estimator with the same layer, scaling and formats, and a readout trained on this data alone.

        A board that runs this model can load that readout. In fixed point, alpha is chosen as in `quantize`.
        """
        inputs, new = self._inputs(X, in_blocks=self._in_blocks(X, y)), self._twin()
        new.network_ = quantizing.without_readout(self.network_)
        quantizing.warn_of_outputs(new._with_new_readout(inputs, y).network_, self.washout_, inputs)
        return new

    # Hardware.

    def attach(self, *devices: Device) -> Self:
        """Gives each `Hardware` layer its device, in order. It must be set up like the one that was trained on."""
        self._require_fitted()
        self.network_, self.layer = hardware.attached(self.network_, self._layer(), devices)
        self.__dict__.pop("_training", None)
        return self

    def over_states(self) -> Self:
        """The readout of a `Hardware` model as a model of its own, whose inputs are the measured states."""
        self._require_fitted()
        new = self._twin().set_params(layer=Identity(), direct=False)
        new.network_, new.signature_ = hardware.readout_alone(self.network_, self.signature_)
        new.probe_, new.direct_ = hardware.raw_features(self.network_, self.measured_), False
        new.measured_ = None
        return new

    def without_bench(self) -> Self:
        """The same weights without a delay line's noise, drift, DAC and ADC: what is exported and quantized."""
        self._require_fitted()
        new = self._twin().set_params(layer=bench_effects.layer_without(self._layer()))
        new.network_ = without_bench(self.network_)
        return new

    # Fixed point.

    def quantize(self, fixed: Fixed, X: Any, y: Any = None) -> Self:
        """A new estimator with the same weights in integers, in formats that fit the signals on `X`.

        With `y`, the readout is fitted again on the integer states, which short words need. Alpha is then chosen
        again too, and one that the readout was given is the least that it may be.
        """
        inputs = self._inputs(X, in_blocks=self._in_blocks(X, y))
        fixed = clone(require_fixed("fixed", fixed))
        network, signature = self.network_, replace(self.signature_, tolerance=0.0)
        if not isinstance(network, Network):
            raise ValueError(
                "This model is in fixed point already. Quantize the float model, or fit with another precision."
            )
        hardware.require_none(network)
        if has_bench(network):
            progress.warn(RuntimeWarning(bench_effects.note(network, signature, self._inputs(X))))
            return self.without_bench().quantize(fixed, X, y)
        new = self._twin().set_params(precision=fixed)
        if y is None:
            require_rows(inputs, signature.washout, 0, "measure the ranges on", "Give more steps")
            new.network_, new.signature_ = quantizing.rounded(network, signature, fixed, inputs), signature
            new.learner_ = None
            return new
        return new._with_new_readout(inputs, y)

    def encode(self, X: Any) -> Any:
        """Raw inputs as the codes that a device takes, (steps, inputs)."""
        return quantizing.encode(self._integers("encode"), self._inputs(X))

    def decode(self, codes: Any) -> Any:
        """The outputs' codes, (steps, outputs), in raw units: predictions, or class scores."""
        return quantizing.decode(self._integers("decode"), self.signature_, codes)

    def trace(self, X: Any) -> quantizing.Trace:
        """The codes of every signal at every step from the zero state, by the names of `formats_`."""
        return quantizing.trace(self._integers("trace"), self._inputs(X))

    @property
    def formats_(self) -> dict[str, Format]:
        """The format of each signal and each table of constants, in the order of a step."""
        return names.named_formats(self._integers("formats_"))

    def _integers(self, purpose: str) -> IntegerNetwork:
        self._require_fitted()
        if not isinstance(self.network_, IntegerNetwork):
            raise NotFittedError(
                f"{purpose} is for a fixed-point model, and this one is {self.network_.precision}. "
                "Call quantize, or fit with precision=Fixed(...)."
            )
        return self.network_

    # What was fitted.

    @property
    def coef_(self) -> Array:
        """(outputs, width + inputs): from the layer's output and the scaled inputs to the target's units."""
        self._require_fitted()
        return self.network_.float_readout().weights * self.network_.output_scaling.scale[:, None]

    @property
    def intercept_(self) -> Array:
        self._require_fitted()
        return self.network_.output_scaling.invert(self.network_.float_readout().bias)

    @property
    def washout_(self) -> int:
        self._require_fitted()
        return self.signature_.washout

    @property
    def mask_(self) -> Array:
        """The delay line's mask, (nodes, inputs)."""
        self._require_fitted()
        if isinstance(self.network_, IntegerNetwork):
            raise AttributeError(
                "In fixed point the mask is part of the rounded weights: see network_, or the float model."
            )
        masks = [stage.mask for stage in self.network_.stages if isinstance(stage, DelayLoop)]
        if len(masks) != 1:
            raise AttributeError(f"mask_ needs one delay line, and this model has {len(masks)}: see network_.")
        return masks[0]

    @property
    def n_features_in_(self) -> int:
        self._require_fitted()
        return self.network_.inputs

    @property
    def feature_names_in_(self) -> Array:
        self._require_fitted()
        if self.signature_.inputs is None:
            raise AttributeError("This model was trained on data without column names.")
        return np.array(self.signature_.inputs, dtype=object)

    def set_params(self, **parameters: Any) -> Self:
        for name, default in (("layer", ESN), ("readout", readouts.Ridge)):
            is_addressed = any(key.startswith(f"{name}__") for key in parameters)
            if is_addressed and parameters.get(name, getattr(self, name)) is None:
                parameters[name] = default()
        return super().set_params(**parameters)

    def __sklearn_is_fitted__(self) -> bool:
        return "network_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.transformer_tags = TransformerTags(
            preserves_dtype=["float32" if self.precision == "float32" else "float64"]
        )
        return tags

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            is_started = "_training" in vars(self)
            advice = "partial_fit has not passed the washout and horizon" if is_started else "call fit first"
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: {advice}.")

    def _in_blocks(self, *data: Any) -> bool:
        """Whether to read data with targets in blocks. A readout that takes unlabelled rows holds them all anyway."""
        return on_disk(*data) and not unlabelled.are_allowed(self.readout)

    def _inputs(self, X: Any, name: str = "X", *, in_blocks: bool = False) -> Sequences:
        self._require_fitted()
        return as_inputs(
            X, self.network_.inputs, self.signature_.inputs, name, type(self).__name__, in_blocks=in_blocks
        )

    def _outputs(self, inputs: Sequences, warmup: Any) -> Array:
        """The raw outputs for every row, made in blocks if the inputs are read so."""
        if warmup is None:
            return running.outputs(self.network_, inputs, self.washout_)
        both, rows = inputs.after(self._inputs(warmup, "warmup", in_blocks=on_disk(warmup)), "warmup")
        outputs = taken(running.outputs(self.network_, both, self.washout_), rows)
        return outputs if inputs.is_lazy else outputs[:]

    def _scored_from(self, inputs: Sequences, warmup: Any, horizon: int = 0) -> int:
        """The first step of each sequence that counts."""
        washout = self.washout_ if warmup is None else 0
        require_rows(inputs, washout, horizon, "score", "Give more steps, or the earlier ones as warmup")
        return washout

    # Training.

    def _layer(self) -> Layer:
        return ESN() if self.layer is None else require_layer("layer", self.layer)

    def _readout(self) -> readouts.Readout:
        return readouts.Ridge() if self.readout is None else readouts.require_readout(self.readout)

    def _choosing_alpha(self) -> Self:
        """Sets alpha="auto", for a readout that takes that."""
        return self.set_params(readout__alpha="auto") if self._readout().chooses_alpha else self

    def _fit(self, X: Any, y: Any, client: Any) -> Self:
        client = require_client(client)
        with spreading.computing_on(client):
            inputs = self._first_inputs(X, in_blocks=self._in_blocks(X, y))
            return self._train(replace(self._begin(inputs, y), client=client), self._readout(), inputs, y)

    def _first_inputs(self, X: Any, *, in_blocks: bool = False) -> Sequences:
        if isinstance(X, list | tuple) and X and getattr(X[0], "ndim", None) == 1:
            raise ValueError(
                "X is a list of 1-D arrays, which could be sequences or the rows of a table. "
                "Give [np.reshape(x, (-1, 1)) for x in X] for sequences, or np.array(X) for rows."
            )
        return as_sequences(X, in_blocks=in_blocks)

    def _next_inputs(self, X: Any, is_pooled: bool = False) -> tuple[Training | None, Sequences]:
        """For `partial_fit`: the training so far, if any, and inputs that can continue it."""
        if not self._readout().trains_in_pieces:
            raise ValueError(
                f"{one_line(self.readout)} needs all the rows at once, so it cannot train with partial_fit. "
                "Call fit, or use Ridge(), RLS, LMS or BPDC."
            )
        training = vars(self).get("_training")
        if training is not None:
            inputs = as_inputs(X, training.network.inputs, training.signature.inputs, "X", type(self).__name__)
            is_pooled = bool(training.signature.pool)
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
        if checks.is_auto(self.washout):
            washout = automatic_washout(inputs.lengths) if layer.has_state and not signature.pool else 0
        else:
            washout = checks.integer("washout", self.washout, 0, also="'auto'")
        for_layer, for_folds = self._random().spawn(2)

        input_scaling, output_scaling = (
            Scaling.by_rule(rule, values) if is_scaled else Scaling.identity(values.shape[1])
            for rule, values, is_scaled in (
                (layer.scaling_rule, inputs.values, scale),
                ("each", targets, scale and not signature.classes),
            )
        )
        draft = Draft(inputs.values, inputs.bounds, input_scaling, targets.shape[1], precision, for_layer)
        network = draft.finish(layer.draw(draft, (INPUT,)) + (INPUT,) * direct, output_scaling)
        if network.has_feedback and signature.pool:
            raise ValueError("Output feedback needs a target at every step, so it cannot be used with pool.")
        if network.has_feedback and network.externals:
            raise ValueError("Output feedback cannot be used with Hardware. Close the loop with stream() or forecast.")
        if fixed:
            hardware.require_none(network)
            quantizing.require_no_noise(network)
        training = self._training_of(network, replace(signature, washout=washout), direct, fixed, for_folds)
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
        state = simulate.zero_state(network)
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
        probe, solution = inputs.values[:PROBE_ROWS], training.solution
        if solution is not None:
            self.network_ = training.trained(solution.readout)
        self.probe_ = probe.copy() if is_new else np.vstack([self.probe_, probe])[:PROBE_ROWS]
        self._training = training
        self.measured_ = training.measured
        if solution is not None:
            spread = solution.spread * self.network_.output_scaling.scale
            # A constant target has no spread, and is judged by its size.
            spread = np.where(spread > 0, spread, np.maximum(np.abs(self.intercept_), 1))
            tolerance = 0.0 if training.fixed else solution.tolerance
            self.signature_ = replace(training.signature, spread=tuple(spread.tolist()), tolerance=tolerance)
            self.direct_, self.alpha_, self.solver_ = training.direct, solution.alpha, solution.solver
            self.learner_ = None if training.fixed or training.bases else solution.learner
        return self
