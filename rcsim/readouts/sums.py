"""What is kept of the rows, fold by fold, in memory that does not grow with them.

A row is z = [features, targets, 1] - centre. The centre is the mean of some early rows: any constant near the
true mean keeps the sums free of cancellation, and the column of ones gives the exact mean afterwards.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import linalg

from rcsim import progress, simulate
from rcsim.kernels import gram
from rcsim.kernels.tile import TILE
from rcsim.kernels.vector import aligned_zeros
from rcsim.network import Array, Dense

LEFT_OUT = -1


@dataclass(frozen=True)
class Batch:
    """The signals that the readout reads, side by side; the targets; each row's fold, or LEFT_OUT."""

    features: list[Array]
    targets: Array
    folds: Array


@dataclass(frozen=True)
class Sums(ABC):
    """`parts` has a matrix for each fold that has rows. Unless `by_fold`, all rows are in one."""

    by_fold: bool
    parts: dict[int, Array]
    centre: Array | None = None
    outputs: int = 0

    def added(self, batches: Iterable[Batch]) -> Self:
        """New sums, with these rows too."""
        sums = replace(self, parts={fold: part.copy() for fold, part in self.parts.items()})
        for batch in batches:
            used = np.flatnonzero(batch.folds != LEFT_OUT)
            if not len(used):
                continue
            # The first signal is as a rule the wide one, and is read where it lies.
            wide = batch.features[0]
            narrow = np.column_stack([*batch.features[1:], batch.targets, np.ones(len(wide))])
            if sums.centre is None:
                sample = used[:: 1 + len(used) // 256]
                rows = np.hstack([wide[sample], narrow[sample]])
                centre = rows[0] + (rows - rows[0]).mean(axis=0)
                centre[-1] = 0
                sums = replace(sums, centre=centre, outputs=batch.targets.shape[1])
            folds = batch.folds[used] * self.by_fold
            for fold in np.flatnonzero(np.bincount(folds)):
                sums._add(int(fold), wide, narrow, used[folds == fold])
        return sums

    def plus(self, other: Self) -> Self:
        """New sums, of the rows of both."""
        if self.centre is None or other.centre is None:
            return other if self.centre is None else self
        parts = dict(self.parts)
        for fold, part in other.parts.items():
            parts[fold] = self._together(parts.get(fold), part, other.centre - self.centre)
        return replace(self, parts=dict(sorted(parts.items())))

    @abstractmethod
    def _together(self, ours: Array | None, theirs: Array, shift: Array) -> Array:
        """One part for the rows of two, where `shift` is added to each of theirs."""

    @abstractmethod
    def _add(self, fold: int, wide: Array, narrow: Array, rows: Array) -> None: ...

    @abstractmethod
    def joined(self, without: int | None = None) -> Array:
        """The folds as one matrix."""

    @abstractmethod
    def squares(self, fold: int, vectors: Array) -> Array:
        """The sum of (z v)**2 over the fold's rows, for each column v."""

    @abstractmethod
    def moments(self) -> tuple[float, Array, Array]:
        """The number of rows, and the sum of each column and of its squares."""

    @abstractmethod
    def as_grams(self) -> Grams: ...

    def merged(self) -> Self:
        return replace(self, by_fold=False, parts={0: self.joined()})

    def nmse(self, readout: Dense) -> float:
        """Of any readout, on all the rows."""
        assert self.centre is not None
        vectors = np.vstack([readout.weights.T, -np.eye(self.outputs), readout.bias])
        vectors[-1] += self.centre @ vectors
        rows, totals, squares = self.moments()
        scatter = (squares - totals**2 / rows)[-1 - self.outputs : -1]
        return float(
            np.mean(sum(self.squares(fold, vectors) for fold in self.parts) / np.where(scatter > 0, scatter, rows))
        )


class Grams(Sums):
    """Z'Z, in the lower triangle of each part. The fastest, but it squares the condition number."""

    def _add(self, fold: int, wide: Array, narrow: Array, rows: Array) -> None:
        assert self.centre is not None
        centre, columns = self.centre, len(self.centre)
        tiles = -(-columns // TILE)
        lower = aligned_zeros((tiles * TILE, tiles * TILE), np.float64)
        shares = max(1, min(simulate.thread_count(), tiles // 6, len(rows) * lower.size // 20_000_000))

        def work(share: int) -> None:
            panels = aligned_zeros((tiles, gram.PANEL), np.float64)
            for piece in progress.pieces(len(rows), lower.size // (32 * shares), gram.DEPTH):
                gram.add_gram(wide, narrow, rows[piece], centre, panels, lower, share, shares)

        simulate.run_threads(work, range(shares))
        if fold in self.parts:
            self.parts[fold] += lower[:columns, :columns]
        else:
            self.parts[fold] = lower[:columns, :columns]

    def _together(self, ours: Array | None, theirs: Array, shift: Array) -> Array:
        cross = np.outer(theirs[-1] + theirs[-1, -1] / 2 * shift, shift)
        return theirs + cross + cross.T + (0 if ours is None else ours)

    def joined(self, without: int | None = None) -> Array:
        first, *others = (part for fold, part in self.parts.items() if fold != without)
        lower = first.copy()
        for part in others:
            lower += part
        gram.mirror(lower)
        return lower

    def squares(self, fold: int, vectors: Array) -> Array:
        return (vectors * linalg.blas.dsymm(1.0, self.parts[fold].T, vectors)).sum(axis=0)

    def moments(self) -> tuple[float, Array, Array]:
        totals = np.sum([part[-1] for part in self.parts.values()], axis=0)
        return totals[-1], totals, np.sum([part.diagonal() for part in self.parts.values()], axis=0)

    def as_grams(self) -> Grams:
        return self

    def as_factors(self) -> Factors:
        """A square root, which has no more digits than the sums had."""
        values, vectors = linalg.eigh(self.joined())
        root = np.sqrt(np.maximum(values, 0))[:, None] * vectors.T
        return Factors(False, {0: root}, self.centre, self.outputs)


class Factors(Sums):
    """A matrix F with F'F = Z'Z: the rows themselves while they are few, then the R of their QR."""

    def _add(self, fold: int, wide: Array, narrow: Array, rows: Array) -> None:
        columns = wide.shape[1] + narrow.shape[1]
        factor = self.parts.get(fold, np.empty((0, columns)))
        step = max(4 * columns, 2048)
        for start in range(0, len(rows), step):
            progress.checkpoint()
            chosen = rows[start : start + step]
            factor = triangular(np.vstack([factor, np.hstack([wide[chosen], narrow[chosen]]) - self.centre]))
        self.parts[fold] = factor

    def _together(self, ours: Array | None, theirs: Array, shift: Array) -> Array:
        theirs = theirs + theirs[:, -1:] * shift
        return theirs if ours is None else triangular(np.vstack([ours, theirs]))

    def joined(self, without: int | None = None) -> Array:
        return np.vstack([part for fold, part in self.parts.items() if fold != without])

    def squares(self, fold: int, vectors: Array) -> Array:
        return np.square(self.parts[fold] @ vectors).sum(axis=0)

    def moments(self) -> tuple[float, Array, Array]:
        factor = self.joined()
        totals = factor[:, -1] @ factor
        return totals[-1], totals, np.square(factor).sum(axis=0)

    def merged(self) -> Self:
        return replace(self, by_fold=False, parts={0: triangular(self.joined())})

    def as_grams(self) -> Grams:
        parts = {fold: part.T @ part for fold, part in self.parts.items()}
        return Grams(self.by_fold, parts, self.centre, self.outputs)


def too_large() -> ValueError:
    return ValueError("The states or targets are too large to square in float64. Train with scale=True.")


def triangular(rows: Array) -> Array:
    """A factor with the same Gram matrix and no more rows than columns."""
    return np.asarray(np.linalg.qr(rows, mode="r")) if len(rows) > rows.shape[1] else rows
