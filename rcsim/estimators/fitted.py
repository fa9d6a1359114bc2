"""An estimator's parameters, what it has learnt, and how it reads data for that."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, TransformerTags

from rcsim import readouts
from rcsim.component import Component
from rcsim.data.sequences import Sequences, as_inputs
from rcsim.data.stored import on_disk
from rcsim.estimators import running, unlabelled
from rcsim.estimators.washouts import require_rows
from rcsim.fixed.settings import Fixed
from rcsim.layers import ESN, Layer, require_layer
from rcsim.network import AnyNetwork, Array, DelayLoop, IntegerNetwork, Signature
from rcsim.network.rows import taken
from rcsim.network.statistics import Seen

if TYPE_CHECKING:
    import pandas as pd


class FittedState(TransformerMixin, Component, BaseEstimator):
    """The base of `Fitting`, which sets these attributes, and so of `Estimator`."""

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
    # The training inputs and, of a `Hardware` model, what its readout read.
    seen_: Seen
    measured_: Seen | None
    # Of a model from `tune`, a row for each trial. Files do not keep it.
    search_: pd.DataFrame

    @property
    def probe_(self) -> Array:
        """Generated inputs like those of the training, on which an export is checked if the user gives no data."""
        return self.seen_.generated

    @property
    def first_rows_(self) -> Array | None:
        """The first training inputs themselves, which no file or pickle keeps."""
        return self.seen_.first_rows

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
        return len(self.signature_.columns) or self.network_.inputs

    @property
    def feature_names_in_(self) -> Array:
        self._require_fitted()
        if self.signature_.inputs is None:
            raise AttributeError("This model was trained on data without column names.")
        return np.array(self.signature_.columns, dtype=object)

    __sklearn_clone__ = BaseEstimator.__sklearn_clone__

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
        return self._inputs_of(self.network_, self.signature_, X, name, in_blocks)

    def _inputs_of(self, network: AnyNetwork, signature: Signature, X: Any, name: str, in_blocks: bool) -> Sequences:
        return as_inputs(
            X,
            network.inputs,
            signature,
            name,
            type(self).__name__,
            in_blocks=in_blocks,
            in_time=bool(network.state_size or any(signature.horizons) or signature.fill),
            before=network.input_scaling.offset,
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

    def _layer(self) -> Layer:
        return ESN() if self.layer is None else require_layer("layer", self.layer)

    def _readout(self) -> readouts.Readout:
        return readouts.Ridge() if self.readout is None else readouts.require_readout(self.readout)
