"""Classification of rows, steps or whole sequences."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from rcsim import checks
from rcsim.data.labels import class_list, codes_of
from rcsim.data.pooling import POOLS, pooled
from rcsim.data.results import delivered
from rcsim.data.sequences import Sequences, as_targets
from rcsim.data.stored import on_disk
from rcsim.estimators import unlabelled
from rcsim.estimators.estimator import Estimator
from rcsim.estimators.streams import ClassifierStream
from rcsim.estimators.training import Examples, Training, require_targets
from rcsim.estimators.washouts import require_rows
from rcsim.fixed import Fixed
from rcsim.layers import Layer
from rcsim.network import Array, Signature
from rcsim.network.rows import block_length, blocks, mapped, slices, taken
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

    def fit(self, X: Any, y: Any, *, client: Any = None) -> Self:
        """Draws the layer and trains the readout. The workers of a Dask `client` share the rows."""
        return self._fit(X, y, client)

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

    def decision_function(self, X: Any, warmup: Any = None, *, out: Any = None) -> Any:
        """A score for each class. For two classes, as in scikit-learn, the second's less the first's."""
        return self._answers(lambda scores: np.diff(scores)[:, 0] if scores.shape[1] == 2 else scores, X, warmup, out)

    def predict(self, X: Any, warmup: Any = None, *, out: Any = None) -> Any:
        """A label for each step or, with `pool`, for each sequence.

        They are written to `out`, if that is an array of their shape or the path of a .npy file.
        """
        return self._answers(partial(self._labels_of, is_plain=out is not None), X, warmup, out)

    def score(self, X: Any, y: Any, warmup: Any = None, *, sample_weight: Any = None) -> float:
        """The share of right labels; without `warmup`, after the washout."""
        inputs, pool = self._inputs(X, in_blocks=self._in_blocks(X, y, sample_weight)), self.signature_.pool
        labels, weights = _some_labels(y, inputs, pool, self.readout)
        codes = mapped(lambda some: codes_of(some, self.classes_), labels)
        is_right = mapped(lambda own, scores: own == scores.argmax(axis=1), codes, self._scores(inputs, warmup))
        rows = np.arange(len(inputs)) if pool else inputs.inner_rows(self._scored_from(inputs, warmup))
        if sample_weight is not None:
            given = np.asarray(sample_weight) if pool else as_targets(sample_weight, inputs).values
            if pool and given.shape != labels.shape:
                raise ValueError(f"sample_weight has the shape {given.shape}, but X has {len(inputs)} sequences.")
            weights = mapped(lambda is_known, some: is_known * some.reshape(len(some), -1)[:, 0], weights, given)
        parts = blocks(taken(is_right, rows), taken(weights, rows))
        right, total = np.sum([(some[is_so].sum(), some.sum()) for is_so, some in parts], axis=0)
        if not total:
            raise ValueError("y has no label in the steps that are scored, or none of any weight.")
        return float(right / total)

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
        if not inputs.is_lazy and not is_known.all() and (labels == labels[0]).all():
            raise ValueError(
                f"y has only one class, {labels[:1].tolist()}, beside the rows that count as unlabelled. If their "
                "label is a class, give ManifoldRidge(unlabelled=None)."
            )
        return class_list(labels)

    def _begin(self, inputs: Sequences, y: Any) -> Training:
        return self._start(inputs, y, self._classes(inputs, y))

    def _train(self, training: Training, readout: Readout, inputs: Sequences, y: Any) -> Self:
        examples = self._examples(training.signature, inputs, y)
        self._adopt(training.fitted(readout, examples), inputs, is_new=True)
        if training.labels is not None:
            self.classes_ = training.labels
        return self

    def _examples(self, signature: Signature, inputs: Sequences, y: Any) -> Examples:
        require_rows(inputs, signature.washout, 0)
        labels, is_known = _some_labels(y, inputs, signature.pool, self.readout)
        examples = _examples(inputs, labels, np.array(signature.classes))
        if not inputs.is_lazy:
            examples.targets[~is_known], examples.strata[~is_known] = np.nan, examples.targets.shape[1]
        return examples

    def _start(self, inputs: Sequences, y: Any, classes: Array) -> Training:
        require_targets(inputs, len(classes), bool(self.pool))
        signature = Signature(
            inputs=inputs.names,
            categories=inputs.categories,
            targets=target_names(y),
            classes=tuple(classes.tolist()),
            pool=self.pool,
            spread=(1.0,) * len(classes),
        )
        return replace(self._draw(inputs, np.eye(1, len(classes)), signature), labels=classes)

    def _scores(self, inputs: Sequences, warmup: Any) -> Array:
        if (pool := self.signature_.pool) is None:
            return self._outputs(inputs, warmup)
        _require_several(inputs, pool)
        washout = self._scored_from(inputs, warmup) if pool == "mean" else 0
        outputs = self._outputs(inputs, warmup)
        parts = ((rows, [outputs[rows]]) for rows in slices(len(outputs), block_length(outputs)))
        return np.vstack([scores for _, scores in pooled(inputs, pool, washout, parts)])

    def _labels_of(self, scores: Array, is_plain: bool = True) -> Array:
        """Plain labels are no Python objects, so a file can hold them."""
        classes = self.classes_.astype(str) if is_plain and self.classes_.dtype == object else self.classes_
        return classes[scores.argmax(axis=1)]

    def _answers(self, answer: Callable[[Array], Array], X: Any, warmup: Any, out: Any) -> Any:
        inputs = self._inputs(X, in_blocks=out is not None or on_disk(X))
        answers = mapped(answer, self._scores(inputs, warmup))
        return delivered(answers, inputs, out, [X, warmup], per_sequence=bool(self.signature_.pool))


def target_names(y: Any) -> tuple[str, ...] | None:
    """The labels' own name, as a Series has it. An HDF5 dataset's is only its path."""
    if isinstance(y, Sequences):
        return y.names and y.names[:1]
    first = y[0] if isinstance(y, list) else y
    name = None if on_disk(first) else getattr(first, "name", None)
    return (name,) if isinstance(name, str) else None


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
    codes = mapped(lambda some: _known_codes(some, classes), labels)
    return Examples(inputs, mapped(lambda some: 1.0 * (some[:, None] == np.arange(len(classes))), codes), codes)


def _known_codes(labels: Array, classes: Array) -> Array:
    codes = codes_of(labels, classes)
    for unknown in labels[codes < 0][:1].tolist():
        raise ValueError(
            f"y has the label {unknown!r}, which is not among {classes.tolist()}. "
            "The first fit settles the classes; partial_fit takes them all as `classes`."
        )
    return codes
