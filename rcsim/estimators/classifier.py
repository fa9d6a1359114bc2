"""Classification of rows, steps or whole sequences."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from rcsim import checks
from rcsim.data.labels import class_list, codes_of
from rcsim.data.pooling import POOLS, pooling
from rcsim.data.sequences import Sequences, as_targets
from rcsim.estimators import unlabelled
from rcsim.estimators.estimator import Estimator
from rcsim.estimators.streams import ClassifierStream
from rcsim.estimators.training import Examples, Training
from rcsim.estimators.washouts import require_rows
from rcsim.fixed import Fixed
from rcsim.layers import Layer
from rcsim.network import Array, Signature
from rcsim.readouts import Readout


class Classifier(ClassifierMixin, Estimator):
    """One output for each class, trained towards 1 for that class and 0 for the others. The largest decides.

    Parameters
    ----------
    pool : None for a label at each step or row. "mean" or "last" for one label a sequence, from the mean or
        the last of its scores; X is then a 3-D array or a list of 2-D arrays.

    The others are those of `Regressor`. With `pool`, washout="auto" is 0.
    """

    classes_: Array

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
        pool: str | None = None,
    ) -> None:
        self.layer = layer
        self.readout = readout
        self.washout = washout
        self.direct = direct
        self.scale = scale
        self.precision = precision
        self.random_state = random_state
        self.pool = pool

    def fit(self, X: Any, y: Any) -> Self:
        """Draws the layer and trains the readout."""
        inputs = self._first_inputs(X)
        classes = self._classes(inputs, y)
        self._train(self._start(inputs, y, classes), self._readout(), inputs, y).classes_ = classes
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Continues one sequence or, with `pool`, adds sequences.

        The first call fixes the layer, the scaling, the washout and the classes: give `classes` unless its
        `y` has them all.
        """
        before, inputs = self._next_inputs(X, is_pooled=bool(self._pool()))
        labels = _labels(y, inputs, before.signature.pool if before else self.pool)
        known = self.classes_ if before and classes is None else class_list(labels if classes is None else classes)
        if before and not np.array_equal(known, self.classes_):
            raise ValueError(f"classes={classes!r} differs from the first call's {self.classes_.tolist()}.")
        training = before or self._start(inputs, y, known)
        if training.signature.pool:
            require_rows(inputs, training.signature.washout, 0)
        training = training.continued(self._readout(), _examples(inputs, labels, known))
        self._adopt(training, inputs, is_new=before is None).classes_ = known
        return self

    def decision_function(self, X: Any, warmup: Any = None) -> Any:
        """A score for each class. For two classes, as in scikit-learn, the second's less the first's."""
        inputs = self._inputs(X)
        scores = self._scores(inputs, warmup)
        return self._like(inputs, scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores)

    def predict(self, X: Any, warmup: Any = None) -> Any:
        """A label for each step or, with `pool`, for each sequence."""
        inputs = self._inputs(X)
        return self._like(inputs, self.classes_[self._scores(inputs, warmup).argmax(axis=1)])

    def score(self, X: Any, y: Any, warmup: Any = None, *, sample_weight: Any = None) -> float:
        """The share of right labels; without `warmup`, after the washout."""
        inputs, pool = self._inputs(X), self.signature_.pool
        labels, is_known = _some_labels(y, inputs, pool, self.readout)
        is_right = codes_of(labels, self.classes_) == self._scores(inputs, warmup).argmax(axis=1)
        rows = np.arange(len(inputs)) if pool else inputs.inner_rows(self._scored_from(inputs, warmup))
        if not len(rows := rows[is_known[rows]]):
            raise ValueError("y has no label in the steps that are scored.")
        if sample_weight is None:
            return float(is_right[rows].mean())
        weights = np.asarray(sample_weight) if pool else as_targets(sample_weight, inputs).values[:, 0]
        if weights.shape != is_right.shape:
            raise ValueError(f"sample_weight has the shape {weights.shape}, but X has {len(inputs)} sequences.")
        return float(np.average(is_right[rows], weights=weights[rows]))

    def stream(self) -> ClassifierStream:
        """An object that carries a state of its own from call to call."""
        self._require_fitted()
        return ClassifierStream(self, self.classes_)

    def _pool(self) -> str | None:
        return None if self.pool is None else checks.choice("pool", self.pool, POOLS, also="None")

    def _labels(self, y: Any, inputs: Sequences) -> Array:
        return _labels(y, inputs, self._pool())

    def _classes(self, inputs: Sequences, y: Any) -> Array:
        labels, is_known = _some_labels(y, inputs, self._pool(), self._readout())
        if not is_known.all() and (labels == labels[0]).all():
            raise ValueError(
                f"y has only one class, {labels[:1].tolist()}, beside the rows that count as unlabelled. If their "
                "label is a class, give ManifoldRidge(unlabelled=None)."
            )
        return class_list(labels)

    def _begin(self, inputs: Sequences, y: Any) -> Training:
        return self._start(inputs, y, self._classes(inputs, y))

    def _train(self, training: Training, readout: Readout, inputs: Sequences, y: Any) -> Self:
        examples = self._examples(training.signature, inputs, y)
        return self._adopt(training.fitted(readout, examples), inputs, is_new=True)

    def _examples(self, signature: Signature, inputs: Sequences, y: Any) -> Examples:
        require_rows(inputs, signature.washout, 0)
        labels, is_known = _some_labels(y, inputs, signature.pool, self.readout)
        examples = _examples(inputs, labels, np.array(signature.classes))
        examples.targets[~is_known], examples.strata[~is_known] = np.nan, examples.targets.shape[1]
        return examples

    def _start(self, inputs: Sequences, y: Any, classes: Array) -> Training:
        name = getattr(y[0] if isinstance(y, list) else y, "name", None)
        signature = Signature(
            inputs=inputs.names,
            targets=(name,) if isinstance(name, str) else None,
            classes=tuple(classes.tolist()),
            pool=self.pool,
            spread=(1.0,) * len(classes),
        )
        return self._draw(inputs, np.eye(1, len(classes)), signature)

    def _scores(self, inputs: Sequences, warmup: Any) -> Array:
        if (pool := self.signature_.pool) is None:
            return self._outputs(inputs, warmup)
        _require_several(inputs, pool)
        washout = self._scored_from(inputs, warmup) if pool == "mean" else 0
        return pooling(inputs, pool, washout) @ self._outputs(inputs, warmup)

    def _like(self, inputs: Sequences, result: Array) -> Any:
        return result if self.signature_.pool else inputs.like(result)


def _require_several(inputs: Sequences, pool: str) -> None:
    if inputs.form == "one":
        raise ValueError(
            f"pool={pool!r} needs several sequences, as a 3-D array or a list of 2-D arrays. If each row of X is "
            "a sequence of one channel, give X[..., None]; if X is a single sequence, give [X]."
        )


def _labels(y: Any, inputs: Sequences, pool: str | None) -> Array:
    return _some_labels(y, inputs, pool, None)[0]


def _some_labels(y: Any, inputs: Sequences, pool: str | None, readout: Any) -> tuple[Array, Array]:
    if pool:
        _require_several(inputs, pool)
    return unlabelled.some_labels(y, inputs, bool(pool), readout)


def _examples(inputs: Sequences, labels: Array, classes: Array) -> Examples:
    codes = codes_of(labels, classes)
    for unknown in labels[codes < 0][:1].tolist():
        raise ValueError(
            f"y has the label {unknown!r}, which is not among {classes.tolist()}. "
            "The first fit settles the classes; partial_fit takes them all as `classes`."
        )
    return Examples(inputs, (codes[:, None] == np.arange(len(classes))).astype(np.float64), codes)
