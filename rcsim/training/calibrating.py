"""A classifier's temperature and novelty, from a bounded sample of the rows that its readout was trained on."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import scipy

from rcsim import checks, progress, readouts
from rcsim.network import Array, Dense
from rcsim.network.confidence import DEVIATION, DISTANCE_BITS, WEIGHT_BITS, Confidence, Novelty
from rcsim.network.network import Wired
from rcsim.readouts import LEFT_OUT, Batch
from rcsim.training.bases import Bases

# A sample has about so many rows, or fewer with so many values, but some of each class.
_ROWS, _FEWEST_ROWS, _VALUES, _OF_A_CLASS = 4000, 600, 2**21, 5
# The mean of fewer rows would give them away.
_FEWEST_IN_A_MEAN = 3
# Of standardised features: the ridge's penalty for each row, and what is added to a class's variances.
_STIFFNESS, _LEAST_VARIANCE = 0.1, 0.01


@dataclass(eq=False)
class Sample:
    """Rows at random, and as many of each class if it has them. `counts` has how many each class had in all.

    A row is kept while its random key is below its class's chance. No array here is ever changed in place.
    """

    counts: Array
    rows: Batch | None = None
    keys: Array | None = None

    def take(self, batch: Batch) -> None:
        used = np.flatnonzero((batch.folds != LEFT_OUT) & ~np.isnan(batch.targets[:, 0]))
        labels, width = batch.targets.argmax(axis=1)[used], sum(each.shape[1] for each in batch.features)
        keys = np.random.default_rng(int(self.counts.sum())).random(len(used))
        self.counts = self.counts + np.bincount(labels, minlength=len(self.counts))
        most = min(max(_VALUES // (width + len(self.counts)), _FEWEST_ROWS), _ROWS)
        chances = max(most // len(self.counts), _OF_A_CLASS) / np.maximum(self.counts, 1)
        if not (is_new := keys < chances[labels]).any():
            return
        # The labels take the targets' place.
        weights = np.ones(len(batch.folds)) if batch.weights is None else batch.weights
        new = replace(replace(batch, weights=weights).taken(used[is_new]), targets=labels[is_new])
        if self.rows is None or self.keys is None:
            self.rows, self.keys = new, keys[is_new]
            return
        is_kept = self.keys < chances[self.rows.targets]
        pairs = zip(_arrays(self.rows), _arrays(new), strict=True)
        features, *others = (np.concatenate([old[is_kept], later]) for old, later in pairs)
        self.rows, self.keys = Batch([features], *others), np.concatenate([self.keys[is_kept], keys[is_new]])

    @property
    def has_every_class(self) -> bool:
        return bool(self.counts.min() >= _OF_A_CLASS)


def _arrays(rows: Batch) -> tuple[Array, ...]:
    assert rows.weights is not None
    return rows.features[0], rows.targets, rows.folds, rows.weights


@dataclass(frozen=True)
class Calibration:
    """The `readout` that gave the `network` its weights. `shifts` are those of its `Solution`."""

    sample: Sample
    network: Wired
    weights: Dense
    bases: Bases
    readout: readouts.Readout | None
    shifts: dict[int, Dense] | None
    classes: tuple[object, ...]

    def confidence(self, reject: float | None) -> Confidence:
        if reject and (count := self.sample.counts.sum()) * reject < 1:
            message = (
                f"{checks.option('reject', reject)} needs {math.ceil(1 / reject):,} examples to set its limit on, and "
                f'there are {count:,}. More than that share of the known inputs may be answered "unknown".'
            )
            progress.warn(UserWarning(message))
        return Confidence(self._temperature, lambda: _novelty(*self._rows, count=len(self.classes), reject=reject))

    @property
    def _rows(self) -> tuple[Array, Array, Array, Array]:
        """With weights by which each class counts as it did in the training."""
        assert self.sample.rows is not None
        features, labels, folds, weights = _arrays(self.sample.rows)
        weights = weights * self.sample.counts[labels] / np.bincount(labels)[labels]
        return features, labels, folds, weights / weights.mean()

    @progress.quietly()
    def _temperature(self) -> float:
        """That of the least cross-entropy. As in Platt's method, n rows can show no more than 1 - 1 / (n + 2)."""
        # In any order but that of the classes, which would leave an online rule with the last one.
        order = np.random.default_rng(0).permutation(len(self._rows[1]))[: max(4 * _VALUES // len(self.classes), 100)]
        features, labels, folds, weights = (each[order] for each in self._rows)
        scores, seen = (
            _applied(self.weights, features),
            np.hstack(self.bases.applied_side_by_side(self.network, features)),
        )
        for fold, shift in (self.shifts or self._shifts(seen, order)).items():
            scores[folds == fold] += _applied(shift, seen[folds == fold])
        gaps = scores.max(axis=1, keepdims=True) - scores
        if not 0 < (usual := float(gaps.mean())) < math.inf:
            return 1.0
        doubt = 1 / (len(labels) + 2)
        wanted = (1 - doubt) * gaps[np.arange(len(labels)), labels] + doubt * gaps.sum(axis=1) / (gaps.shape[1] - 1)

        def entropy(log: float) -> float:
            sharpness = math.exp(-log) / usual
            return float(weights @ (sharpness * wanted + np.log(np.exp(-sharpness * gaps).sum(axis=1))))

        return usual * math.exp(scipy.optimize.minimize_scalar(entropy, bounds=(-8, 8), method="bounded").x)

    def _shifts(self, seen: Array, order: Array) -> dict[int, Dense]:
        """By fits on the sample. A readout leans on each row the less, the more rows it was trained on."""
        assert self.sample.rows is not None
        labels, folds, weights = (each[order] for each in _arrays(self.sample.rows)[1:])
        readout, count, is_weighted = self.readout or readouts.Ridge(), len(self.classes), bool((weights != 1).any())
        rows = Batch([seen], np.equal.outer(labels, range(count)) * 1.0, folds, weights if is_weighted else None)

        def fitted(without: int) -> Dense:
            some = rows.taken(folds != without)
            shape = len(some.folds), seen.shape[1], count
            problem = readouts.Problem(lambda: [some], *shape, seen.dtype.name, self.classes, is_weighted=is_weighted)
            return readout.solve(problem).readout

        shifts, share = {}, len(labels) / self.sample.counts.sum()
        with suppress(ValueError, ArithmeticError):  # Such as for a readout that needs a row of every class.
            whole = fitted(LEFT_OUT)
            for fold in _held_out(folds):
                with suppress(ValueError, ArithmeticError):
                    own = fitted(fold)
                    shifts[fold] = Dense(share * (own.weights - whole.weights), share * (own.bias - whole.bias))
        return shifts


def _applied(readout: Dense, features: Array) -> Array:
    return features @ readout.weights.T + readout.bias


def _held_out(folds: Array) -> list[int]:
    found = np.unique(folds).tolist()
    return found if found[1:] else []


def _novelty(features: Array, labels: Array, folds: Array, weights: Array, count: int, reject: float | None) -> Novelty:
    """`reject` is the share of held-out rows that may lie above the limit."""
    features = features.astype(float)
    whole = _fitted_novelty(features, labels, count)
    if reject is None:
        return whole
    held = whole.codes(features)
    for fold in _held_out(folds):
        is_held = folds == fold
        held[is_held] = _fitted_novelty(features[~is_held], labels[~is_held], count).codes(features[is_held])
    level = (1 - reject) * (1 + 1 / len(held))
    return replace(whole, limit=int(np.quantile(held, min(level, 1), method="inverted_cdf", weights=weights)))


def _fitted_novelty(features: Array, labels: Array, count: int) -> Novelty:
    (rows, width), offset, spreads = features.shape, features.mean(axis=0), features.std(axis=0)
    gain = np.divide(1, spreads, out=np.zeros(width), where=spreads > 1e-6 * np.abs(offset) + 1e-30)
    offset *= rows >= _FEWEST_IN_A_MEAN
    z, ones = (features - offset) * gain, scipy.sparse.csr_array((np.ones(rows), (labels, range(rows))), (count, rows))
    sizes, gram = ones.sum(axis=1)[:, None], z.T @ z if width <= rows else z @ z.T
    gram[np.diag_indices_from(gram)] += _STIFFNESS * rows
    sums = ones @ z
    if width <= rows:
        weights = scipy.linalg.solve(gram, sums.T, assume_a="pos").T
    else:
        weights = ones @ scipy.linalg.solve(gram, z, assume_a="pos")
    is_hidden = sizes >= _FEWEST_IN_A_MEAN
    centres = sums / np.maximum(sizes, 1) * is_hidden
    variances = np.where(is_hidden, ones @ np.square(z) / np.maximum(sizes, 1) - np.square(centres), 1)

    def codes(values: Array, unit: float) -> Array:
        return np.rint(values * unit).clip(-(2**15), 2**15 - 1).astype(np.int16)

    return Novelty(
        offset - spreads / (2 * DEVIATION),  # The codes are floored.
        gain * DEVIATION,
        codes(weights, 2**WEIGHT_BITS),
        np.rint(sizes[:, 0] / rows * (DEVIATION << WEIGHT_BITS)).astype(np.int32),
        codes(centres, DEVIATION),
        codes(1 / np.sqrt(np.maximum(variances, 0) + _LEAST_VARIANCE), 2**DISTANCE_BITS),
    )
