"""Layers that multiply their inputs."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from rcsim import checks, limits
from rcsim.layers.bandwidth import gamma_of, typical
from rcsim.layers.draft import Draft, Signals
from rcsim.layers.feedforward import Taps
from rcsim.layers.layer import Layer, require_weights
from rcsim.network import Array, Dense, Product

# float64 holds its highest power.
_LARGEST_CONSTANT = 1e18


class NVAR(Layer):
    """The monomials of `Taps(delays, stride=stride)` up to `order`, lowest degree first (Gauthier et al. 2021).

    This is next-generation reservoir computing. Nothing in it is random, and the constant is the readout's intercept.
    """

    def __init__(self, delays: int = 2, *, order: int = 2, stride: int = 1) -> None:
        self.delays = delays
        self.order = order
        self.stride = stride

    @property
    def has_state(self) -> bool:
        return self.delays != 1

    def draw(self, draft: Draft, sources: Signals) -> Signals:
        order = checks.integer("order", self.order, 1, limits.DEGREE)
        taps = Taps(self.delays, stride=self.stride).draw(draft, sources)
        count = draft.width(taps)
        if (width := math.comb(count + order, order) - 1) > limits.UNITS:
            raise ValueError(
                f"{count:,} taps have {width:,} monomials up to order={order}, over the limit of {limits.UNITS:,}. "
                "Lower delays or order, or stack RandomMaclaurin on Taps."
            )
        # Each monomial goes on with the taps from its own last factor on, so that none comes twice.
        signals, last = taps, np.arange(count)
        latest: Signals = ()
        for _ in range(order - 1):
            left, last = np.nonzero(last[:, None] <= np.arange(count))
            reads = latest + taps
            latest = draft.add(Product(draft.width(reads), left, draft.width(latest) + last), reads)
            signals += latest
        return signals


class RandomMaclaurin(Layer):
    """Random features of a kernel that is a polynomial of gamma u.v (Kar and Karnick 2012).

    A feature of degree n is the product of n projections of u on random signs.

    Parameters
    ----------
    features : the width. Each term of the polynomial gets a share by its size on the training inputs.
    degree, gamma, coef0 : of the kernel (gamma u.v + coef0)**degree, as in scikit-learn.
    coefficients : in the place of degree and coef0, any a[0], a[1], ... of the kernel sum a[n] (gamma u.v)**n.
    """

    def __init__(
        self,
        features: int = 200,
        *,
        degree: int = 3,
        gamma: float | str = "auto",
        coef0: float = 1.0,
        coefficients: ArrayLike | None = None,
    ) -> None:
        self.features = features
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.coefficients = coefficients

    def draw(self, draft: Draft, sources: Signals) -> Signals:
        series, inputs = self._series(), draft.width(sources)
        features = checks.integer("features", self.features, int(np.count_nonzero(series)), limits.UNITS)
        require_weights((len(series) - 1) * features, inputs)
        length = typical("RandomMaclaurin", draft, sources, "products")
        gamma = 1 / length if checks.is_auto(self.gamma) else gamma_of(self, draft, sources)
        with np.errstate(all="ignore"):
            sizes = series * (gamma * length) ** np.arange(len(series))
            if not 0 < sizes[1:].sum() < math.inf:
                raise ValueError(
                    f"gamma={gamma:g} takes the kernel's values out of float64's range. Leave it at 'auto'."
                )
        counts = _shares(sizes, features)
        degrees, most = np.repeat(np.arange(len(series)), counts), len(series) - 1
        # Every feature has `most` factors of a like size, of which those beyond its degree are constants.
        gains = (sizes[degrees] / counts[degrees]) ** (0.5 / most)
        signs = draft.random.spawn(1)[0].choice([-1.0, 1.0], (most, features, inputs))
        is_projection = np.arange(most)[:, None] < degrees
        weights = signs * (is_projection * gains / math.sqrt(length))[..., None]
        factors = draft.add(Dense(weights.reshape(-1, inputs), (~is_projection * gains).ravel()), sources)
        result, each = factors, np.arange(features)
        for factor in range(1, most):
            reads = factors if factor == 1 else result + factors
            start = draft.width(reads) - (most - factor) * features
            result = draft.add(Product(draft.width(reads), each, start + each), reads)
        return result

    def _series(self) -> Array:
        if self.coefficients is None:
            degree = checks.integer("degree", self.degree, 1, limits.DEGREE)
            constant = checks.number("coef0", self.coef0, 0, _LARGEST_CONSTANT)
            return np.array([math.comb(degree, n) * constant ** (degree - n) for n in range(degree + 1)])
        terms = math.prod(checks.shape_of("coefficients", self.coefficients))
        series = np.trim_zeros(checks.array("coefficients", self.coefficients, terms=terms), "b")
        if not 2 <= len(series) <= limits.DEGREE + 1 or series.min() < 0:
            raise ValueError(f"coefficients must be those of a degree from 1 to {limits.DEGREE}, with none below 0.")
        return series


def _shares(sizes: Array, features: int) -> Array:
    """One feature for each term, and the rest by size. A constant is exact with one."""
    counts = (sizes > 0).astype(int)
    edges = np.cumsum(sizes[1:]) / sizes[1:].sum() * (features - counts.sum())
    counts[1:] += np.diff(np.round(edges).astype(int), prepend=0)
    return counts


def raised(draft: Draft, base: Signals, degree: int) -> Signals:
    """Each value to that power, by repeated squaring."""
    width, result = draft.width(base), base
    each = np.arange(width)
    for bit in f"{degree:b}"[1:]:
        result = draft.add(Product(width, each, each), result)
        if bit == "1":
            result = draft.add(Product(2 * width, each, width + each), result + base)
    return result
