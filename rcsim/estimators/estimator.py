"""What can be done with any fitted model: read its states, save, export, refit and quantize it."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from rcsim import progress
from rcsim.data.results import delivered
from rcsim.data.stored import on_disk
from rcsim.estimators import bench_effects, hardware, overflows, pickling, quantizing, running, saving
from rcsim.estimators.fitting import Fitting
from rcsim.estimators.washouts import require_rows
from rcsim.files import PathLike
from rcsim.fixed.settings import Fixed, require_fixed
from rcsim.layers import Identity
from rcsim.network import Array, Device, Format, IntegerNetwork, Network, has_bench, names, without_bench

if TYPE_CHECKING:
    from rcsim.estimators.export_report import ExportReport


class _Framing(Fitting):
    def transform(self, X: Any, states: Array) -> Any:
        """scikit-learn wraps this, and so makes of one sequence's states what `set_output` asks for."""
        return states


class Estimator(_Framing, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """The base of `Regressor` and `Classifier`. It leaves the work to the packages below."""

    def transform(self, X: Any, *, out: Any = None, force: bool = False) -> Any:  # type: ignore[override]
        """The layer's output, (steps, width), from the start and without the direct links. `out` takes it."""
        inputs = self._inputs(X, in_blocks=out is not None or on_disk(X))
        count = len(self.network_.wiring[-1]) - self.direct_
        result = delivered(running.signals(self.network_, inputs, count, self.washout_), inputs, out, [X], force=force)
        if out is not None or inputs.form == "one":
            return super().transform(X, result) if out is None else out
        frames = list(map(super().transform, X if isinstance(X, list | tuple) else result, result))
        return result if isinstance(frames[0], np.ndarray) else frames

    def fit_transform(self, X: Any, y: Any = None, **settings: Any) -> Any:
        return self.fit(X, y, **settings).transform(X)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Names for the columns of `transform`."""
        width = self.coef_.shape[1] - self.direct_ * self.network_.inputs
        return np.array([f"unit{column}" for column in range(width)], dtype=object)

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Writes the model to an HDF5 file. If that fails, a file that was there is left as it was.

        A file that is no model is replaced only with `force`.
        """
        self._require_fitted()
        saving.save(self, path, force)

    def __getstate__(self) -> dict[str, Any]:
        return pickling.state_of(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        pickling.restore(self, state)

    def __copy__(self) -> Self:
        """Unlike a pickle, a copy keeps the device and the first rows."""
        new = object.__new__(type(self))
        new.__dict__.update(vars(self))
        return new

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        new = memo[id(self)] = object.__new__(type(self))
        new.__dict__.update(deepcopy(vars(self), memo))
        return new

    def export(
        self,
        path: PathLike,
        to: str = "onnx",
        data: Any = None,
        *,
        tolerance: float | None = None,
        force: bool = False,
        **settings: Any,
    ) -> ExportReport:
        """Writes the model for another runtime, once that has run it like the simulator. docs/export.md has more.

        Parameters
        ----------
        to : "onnx" (one step), "onnx-sequence", "onnx-int8", "tflite", "ethos-u", or a folder of "c",
            "firmware" or "verilog". A `Hardware` model is exported as `over_states()`, with states as its `data`.
        data : X or the tuple (X, y) to compare them on; by default generated inputs. The int8 targets take
            their scales from it, and fit their readout on it.
        tolerance : in standard deviations of the target, as in `devices.verify`. Beyond it, `ExportError` is raised
            and nothing is written. A fixed-point model must equal the simulator bit for bit.
        force : whether to replace a file of another kind, or one that was edited.
        settings : `runtime` for "onnx" and "onnx-int8", `profile` and `macs` for "ethos-u", `name` for a folder, and
            `multipliers` for "verilog".
        """
        from rcsim.estimators.deployment import export

        self._require_fitted()
        model = self.over_states() if self.network_.externals else self
        return export(model, path, to, data, tolerance, force, settings)

    def refit(self, X: Any, y: Any) -> Self:
        """A new estimator with the same layer, scaling and formats, and a readout trained on this data alone.

        A board that runs this model can load that readout. In fixed point, alpha is chosen as in `quantize`.
        """
        inputs, new = self._inputs(X, in_blocks=self._in_blocks(X, y)), self._twin()
        new.network_ = quantizing.without_readout(self.network_)
        # The outputs keep their format, which other targets may not fit. So the overflows are counted afterwards.
        with progress.withholding(overflows.OverflowWarning):
            network = new._with_new_readout(inputs, y).network_
        if isinstance(network, IntegerNetwork):
            overflows.warn_of(network, overflows.counted(network, self.washout_, inputs))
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
        assert self.measured_ is not None
        new.seen_ = self.measured_.mapped(partial(hardware.raw_features, self.network_))
        new.direct_, new.measured_ = False, None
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
        """The codes of every signal at every step from the start, by the names of `formats_`."""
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
