"""The errors of a regression, gathered block by block."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rcsim import progress
from rcsim.network import Array
from rcsim.network.moments import Moments
from rcsim.network.rows import blocks


@dataclass(frozen=True)
class Errors:
    """Output by output. A truth that is NaN does not count."""

    rows: int
    truth: Moments
    misses: Moments

    @classmethod
    def of(cls, truth: Array, answers: Array, *weights: Array) -> Errors:
        """`weights` are one column, if any."""
        total: tuple[Moments, Moments] | None = None
        for wanted, given, *shares in blocks(truth, answers, *weights):
            if shares and (shares[0] < 0).any():
                raise ValueError("sample_weight cannot be negative.")
            used = ~np.isnan(wanted) * (shares[0][:, :1] if shares else 1.0)
            own = Moments.of(wanted, used), Moments.of(given - wanted, used)
            total = own if total is None else (total[0] + own[0], total[1] + own[1])
        if total is None or not total[0].weight.all():
            raise ValueError("y has nothing but NaN in the steps that are scored, or those have no weight.")
        return cls(len(truth), *total)

    @property
    def rmse(self) -> Array:
        return self.misses.root_mean_square

    @property
    def nmse(self) -> Array:
        """NaN for a constant truth."""
        return np.square(self.rmse / np.where(self.truth.spread > 0, self.truth.spread, np.nan))

    def r_squared(self) -> float:
        """As in scikit-learn, a constant truth scores 1 if it is met exactly and 0 otherwise."""
        if self.rows < 2:
            progress.warn(UserWarning("R squared is not defined on one row."))
            return np.nan
        return float(np.where(self.truth.spread > 0, 1 - self.nmse, self.rmse == 0).mean())
