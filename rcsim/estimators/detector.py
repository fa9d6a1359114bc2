"""Anomaly detection that is trained on normal data alone."""

from __future__ import annotations

from typing import Any, Self

from sklearn.base import OutlierMixin
from sklearn.utils import Tags

from rcsim.data.sequences import Sequences, as_first_inputs
from rcsim.data.stored import on_disk
from rcsim.estimators.holder import Holder, holding
from rcsim.estimators.streams import DetectorStream
from rcsim.fixed import Fixed
from rcsim.layers import Layer
from rcsim.network import Array
from rcsim.network.rows import mapped
from rcsim.trained.detection import Detection
from rcsim.trained.record import Trained
from rcsim.trained.tasks import Scores
from rcsim.training import detecting
from rcsim.training.annotating import annotated


class Detector(OutlierMixin, Holder):
    """score = |W (features - their normal mean)|^2, where W whitens them. A score above `threshold_` is an anomaly.

    Parameters
    ----------
    layer : its states are the features. Without one, they are the inputs of a table, band levels in long windows of
        vibration or sound, and in other windows the level, its differences and the errors of linear predictions.
    window, hop : a decision pools the last `window` steps, every `hop`. Without a window, each row has one.
    false_alarms : the share of the decisions on new normal data that may raise the alarm.
    washout : the steps in which a layer's start still shows. The scores of the decisions that have any are damped.
    precision, random_state : as in `Regressor`.
    """

    _PARAMETERS = ("layer", "window", "hop", "false_alarms", "washout", "precision", "random_state")

    def __init__(
        self,
        layer: Layer | None = None,
        *,
        window: int | None = None,
        hop: int | None = None,
        false_alarms: float = 0.01,
        washout: int | str = "auto",
        precision: str | Fixed = "float32",
        random_state: Any = None,
    ) -> None:
        self.layer = layer
        self.window = window
        self.hop = hop
        self.false_alarms = false_alarms
        self.washout = washout
        self.precision = precision
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Learns what is normal, and sets the threshold on held-out parts of the data.

        Parameters
        ----------
        y : labels as in `evaluate`, which only leave the known anomalies out.
        groups : the machine or day of each row, or of each of several sequences. Whole groups are then held out.
        """
        in_time = bool(self.window) or bool(getattr(self.layer, "has_state", False))
        inputs = as_first_inputs(X, in_blocks=on_disk(X, y), in_time=in_time)
        examples = annotated(Detection.of(self.window, self.hop).examples(inputs, y), groups, None)
        self.trained_ = detecting.trained(self._given(), examples)
        return self

    def quantize(self, fixed: Fixed, X: Any, y: Any = None) -> Self:
        """A new detector in integers, whose formats and threshold are set on the normal data in `X`."""
        model = self._record
        return holding(self, detecting.quantized(model, fixed, model.examples(X, y, in_blocks=on_disk(X, y))))

    def predict(self, X: Any, warmup: Any = None, *, out: Any = None, force: bool = False) -> Any:
        """-1 for an anomaly and 1 otherwise, for each window or else each row."""
        return super().predict(X, warmup, out=out, force=force)

    def score_samples(self, X: Any, warmup: Any = None, *, out: Any = None, force: bool = False) -> Any:
        """The negative of the anomaly score, so that it is lower for an anomaly."""
        return self._below(0.0, X, warmup, out, force)

    def decision_function(self, X: Any, warmup: Any = None, *, out: Any = None, force: bool = False) -> Any:
        """The threshold less the anomaly score, which is negative for an anomaly."""
        return self._below(self.threshold_, X, warmup, out, force)

    def evaluate(self, X: Any, y: Any, warmup: Any = None) -> Scores:
        """The number of `events`, the share of them that is `caught`, the share of `false_alarms`, and the `auc`.

        `y` has a label for each step or each sequence: 0 where it is normal and any other number in an anomaly, or
        else 1 and -1 as `predict` gives them. An event is caught if any window with a step of it raises the alarm.
        """
        exam = self._exam(X, y, warmup)
        return exam.results(exam.answers())[0]

    def score(self, X: Any, y: Any, warmup: Any = None) -> float:
        """The share of the events that is caught, less the share of false alarms. At best it is 1."""
        exam = self._exam(X, y, warmup)
        return exam.model.task.score(exam.truth, exam.answers())

    def stream(self) -> DetectorStream:
        """An object that carries a state of its own from call to call."""
        return DetectorStream(self)

    @property
    def threshold_(self) -> float:
        """The score is scaled so that this is 1, but for what fixed point moves it by."""
        return float(self.signature_.threshold or 0)

    @property
    def offset_(self) -> float:
        """As in scikit-learn, `decision_function` is `score_samples` less this."""
        return -self.threshold_

    def _below(self, level: float, X: Any, warmup: Any, out: Any, force: bool) -> Any:
        def margins(model: Trained, inputs: Sequences, earlier: Sequences | None) -> Array:
            return mapped(lambda scores: level - scores[:, 0], model.outputs(inputs, earlier))

        return self._for_each_decision(margins, X, warmup, out, force)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags
