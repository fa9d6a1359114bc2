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
from rcsim.estimators import early_rows, unlabelled
from rcsim.estimators.estimator import Estimator
from rcsim.estimators.quantizing import exact_means
from rcsim.estimators.streams import ClassifierStream
from rcsim.estimators.training import Examples, Training, in_blocks
from rcsim.estimators.washouts import longer_than, require_rows
from rcsim.fixed import Fixed
from rcsim.layers import Layer
from rcsim.network import Array, Signature
from rcsim.network.network import require_ends
from rcsim.network.rows import are_lazy, block_length, blocks, mapped, slices, taken, tiled
from rcsim.readouts import Readout


class Classifier(ClassifierMixin, Estimator):
    """One output for each class, trained towards 1 for that class and 0 for the others. The largest decides.

    Parameters
    ----------
    pool : None for a label at each step or row. "mean" or "last" for one label a sequence, from the mean or
        the last of its scores; X is then a 3-D array or a list of 2-D arrays.

    The others are those of `Regressor`. With `pool`, washout="auto" is 0. A label that is None or NaN is neither
    trained on nor scored.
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

        The first call fixes the classes: give `classes` unless its `y` has them all. The washout and the scaling follow
        the first 10,000 rows or sequences, and then stay.
        """
        before, new = self._next_inputs(X, is_pooled=bool(self._pool()))
        labels, is_known = _some_labels(y, new, before.signature.pool if before else self.pool, self.readout)
        if before and classes is None:
            known = self.classes_
        else:
            known = _classes(labels, is_known, self.readout) if classes is None else class_list(classes)
        if before and not np.array_equal(known, self.classes_):
            raise ValueError(f"classes={classes!r} differs from the first call's {self.classes_.tolist()}.")
        names = target_names(y)

        def start(model: Classifier, inputs: Sequences, _: Array) -> Training:
            return model._start(inputs, names, known)

        def advance(training: Training, inputs: Sequences, codes: Array, _: bool) -> Training:
            if training.signature.pool:
                require_rows(inputs, training.signature.washout, 0, in_each=True)
            return training.continued(self._readout(), _examples(inputs, codes, len(known)))

        codes = _known_codes(labels, is_known, known)
        self._adopt(*early_rows.advanced(self, before, new, codes, start, advance)).classes_ = known
        return self

    def decision_function(self, X: Any, warmup: Any = None, *, out: Any = None, force: bool = False) -> Any:
        """A score for each class. For two classes, as in scikit-learn, the second's less the first's."""
        return self._answers(
            lambda scores: np.diff(scores)[:, 0] if scores.shape[1] == 2 else scores, X, warmup, out, force
        )

    def predict(self, X: Any, warmup: Any = None, *, out: Any = None, force: bool = False) -> Any:
        """A label for each step or, with `pool`, for each sequence.

        They are written to `out`, if that is an array of their shape or the path of a .npy file. A file that is no
        earlier result, of the same columns and type, is replaced only with `force`.
        """
        return self._answers(partial(self._labels_of, is_plain=out is not None), X, warmup, out, force)

    def score(self, X: Any, y: Any, warmup: Any = None, *, sample_weight: Any = None) -> float:
        """The share of right labels; without `warmup`, after the washout."""
        inputs, pool = self._inputs(X, in_blocks=self._in_blocks(X, y, sample_weight)), self.signature_.pool
        labels, weights = _some_labels(y, inputs, pool, self.readout)
        _require_label(weights, self.readout)
        codes = mapped(lambda some: codes_of(some, self.classes_), labels)
        scores = self._scores(inputs, warmup)
        is_right = mapped(lambda own, some: own == some.argmax(axis=1), codes, scores)
        rows = np.arange(len(inputs)) if pool else inputs.inner_rows(self._scored_from(inputs, warmup))
        if sample_weight is not None:
            given = np.asarray(sample_weight) if pool else as_targets(sample_weight, inputs).values
            if pool and given.shape != labels.shape:
                raise ValueError(f"sample_weight has the shape {given.shape}, but X has {len(inputs)} sequences.")
            weights = mapped(lambda is_known, some: is_known * some.reshape(len(some), -1)[:, 0], weights, given)
        is_right, weights = taken(is_right, rows), taken(weights, rows)
        parts = ((is_right[part], weights[part]) for part in slices(len(rows), block_length(scores)))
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
        """With a class in the place of each missing one."""
        return _some_labels(y, inputs, self._pool(), None)[0]

    def _begin(self, inputs: Sequences, y: Any) -> Training:
        labels, is_known = _some_labels(y, inputs, self._pool(), self._readout())
        classes = _classes(labels, is_known, self.readout)
        if not self.pool:
            inputs, _ = longer_than(self._washout(inputs), inputs, labels)
        return self._start(inputs, target_names(y), classes)

    def _train(self, training: Training, readout: Readout, inputs: Sequences, y: Any) -> Self:
        examples = self._usable(training.signature, inputs, y)
        self._adopt(training.fitted(readout, examples), examples.inputs, is_new=True)
        if training.labels is not None:
            self.classes_ = training.labels
        return self

    def _examples(self, signature: Signature, inputs: Sequences, y: Any) -> Examples:
        return self._usable(signature, inputs, y).held()

    def _usable(self, signature: Signature, inputs: Sequences, y: Any) -> Examples:
        require_rows(inputs, signature.washout, 0, in_each=bool(signature.pool))
        labels, is_known = _some_labels(y, inputs, signature.pool, self.readout)
        _require_label(is_known, self.readout)
        classes = np.array(signature.classes)
        codes = mapped(lambda some, known: _known_codes(some, known, classes), labels, is_known)
        inputs, codes = longer_than(signature.washout, inputs, codes)
        return _examples(inputs, codes, len(classes))

    def _start(self, inputs: Sequences, names: tuple[str, ...] | None, classes: Array) -> Training:
        require_ends(inputs.channels, len(classes))
        signature = Signature(
            inputs=inputs.names,
            categories=inputs.categories,
            targets=names,
            units=inputs.units,
            classes=tuple(classes.tolist()),
            pool=self.pool,
            spread=(1.0,) * len(classes),
        )
        return replace(self._draw(inputs, np.eye(1, len(classes)), signature), labels=classes)

    def _scores(self, inputs: Sequences, warmup: Any) -> Array:
        inputs = replace(inputs, values=in_blocks(inputs.values, self.network_.outputs))
        if (pool := self.signature_.pool) is None:
            return self._outputs(inputs, warmup)
        _require_several(inputs, pool)
        washout = self.washout_ if pool == "mean" and warmup is None else 0
        require_rows(inputs, washout, 0, "score", "Give more steps, or the earlier ones as warmup", in_each=True)
        outputs = self._outputs(inputs, warmup)
        parts = ((rows, [outputs[rows]]) for rows in slices(len(outputs), block_length(outputs)))
        scores = np.vstack([scores for _, scores in pooled(inputs, pool, washout, parts)])
        return exact_means(self.network_, scores, inputs.lengths[:, None] - washout) if pool == "mean" else scores

    def _labels_of(self, scores: Array, is_plain: bool = True) -> Array:
        """Plain labels are no Python objects, so a file can hold them."""
        classes = self.classes_.astype(str) if is_plain and self.classes_.dtype == object else self.classes_
        return classes[scores.argmax(axis=1)]

    def _answers(self, answer: Callable[[Array], Array], X: Any, warmup: Any, out: Any, force: bool) -> Any:
        inputs = self._inputs(X, in_blocks=out is not None or on_disk(X))
        scores = self._scores(inputs, warmup)
        answers = (
            tiled(len(scores), block_length(scores), lambda rows: answer(scores[rows]))
            if are_lazy(scores)
            else answer(scores)
        )
        return delivered(answers, inputs, out, [X, warmup], per_sequence=bool(self.signature_.pool), force=force)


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


def _some_labels(y: Any, inputs: Sequences, pool: str | None, readout: Any) -> tuple[Array, Array]:
    if pool:
        _require_several(inputs, pool)
    return unlabelled.some_labels(y, inputs, bool(pool), readout)


def _require_label(is_known: Array, readout: Any) -> None:
    if not any(some.any() for (some,) in blocks(is_known)):
        marker = f", or unlabelled={readout.unlabelled!r}" if unlabelled.are_allowed(readout) else ""
        raise ValueError(f"y has no label: all of it is None or NaN{marker}.")


def _classes(labels: Array, is_known: Array, readout: Any) -> Array:
    _require_label(is_known, readout)
    if unlabelled.are_allowed(readout) and not is_known[:].all() and (labels[:] == labels[0]).all():
        raise ValueError(
            f"y has only one class, {labels[:1].tolist()}, beside the rows that count as unlabelled. If their "
            "label is a class, give ManifoldRidge(unlabelled=None)."
        )
    return class_list(labels)


def _examples(inputs: Sequences, codes: Array, count: int) -> Examples:
    def targets(some: Array) -> Array:
        ones, is_known = np.zeros((len(some), count)), some < count
        ones[is_known, some[is_known]], ones[~is_known] = 1, np.nan
        return ones

    return Examples(inputs, mapped(targets, in_blocks(codes, count)), codes)


def _known_codes(labels: Array, is_known: Array, classes: Array) -> Array:
    """A missing label comes after the last class."""
    codes = np.full(len(labels), len(classes))
    if is_known.any():
        codes[is_known] = codes_of(labels[is_known], classes)
    for unknown in labels[codes < 0][:1].tolist():
        raise ValueError(
            f"y has the label {unknown!r}, which is not among {classes.tolist()}. "
            "The first fit settles the classes; partial_fit takes them all as `classes`."
        )
    return codes
