"""Random features whose dot product approaches a kernel of the difference of two inputs (Rahimi and Recht 2007)."""

from __future__ import annotations

import math

import numpy as np
from scipy import stats

from rcsim import checks, limits
from rcsim.layers.bandwidth import gamma_of
from rcsim.layers.draft import Draft, Signals
from rcsim.layers.layer import Layer, require_weights
from rcsim.network import Array, Dense, Hadamard

# Few inputs are filled up to a block of this size if there are the frequencies for it: many short ones are slower.
_AMPLE_BLOCK = 256


class RandomFourier(Layer):
    """h = [cos(V u), sin(V u)] / sqrt(B), for B = features / 2 random frequencies V.

    Parameters
    ----------
    features : the width of h, an even number.
    gamma : the kernel's, as in scikit-learn. "auto" follows the spread of the inputs.
    kind : the kernel: "gaussian", exp(-gamma |u - v|**2); "laplacian", exp(-gamma sum |u - v|); or "matern", with the
        length scale 1 / sqrt(2 gamma).
    nu : the smoothness of the Matern kernel.
    sampling : of V: "random"; "sobol", quasi-Monte-Carlo, for few inputs; or "orthogonal", for many.
    """

    def __init__(
        self,
        features: int = 200,
        *,
        gamma: float | str = "auto",
        kind: str = "gaussian",
        nu: float = 1.5,
        sampling: str = "random",
    ) -> None:
        self.features = features
        self.gamma = gamma
        self.kind = kind
        self.nu = nu
        self.sampling = sampling

    def draw(self, draft: Draft, sources: Signals) -> Signals:
        count, inputs = _frequencies(self.features), draft.width(sources)
        require_weights(2 * count, inputs)
        kind = checks.choice("kind", self.kind, ("gaussian", "laplacian", "matern"))
        sampling = checks.choice("sampling", self.sampling, ("random", "sobol", "orthogonal"))
        nu = checks.number("nu", self.nu, 0.1)
        if (kind, sampling) == ("laplacian", "orthogonal"):
            raise ValueError("sampling='orthogonal' needs a kernel that is the same in all directions, unlike this.")
        gamma = gamma_of(self, draft, sources, "distances" if kind == "laplacian" else "squares")
        (random,) = draft.random.spawn(1)
        quantiles = _quantiles(count, inputs + 1, sampling, random)
        if kind == "laplacian":
            weights = gamma * stats.cauchy.ppf(quantiles[:, :-1])
        else:
            normal = (
                _orthogonal(count, inputs, random) if sampling == "orthogonal" else stats.norm.ppf(quantiles[:, :-1])
            )
            weights = math.sqrt(2 * gamma) * normal
        if kind == "matern":  # Its spectrum is Student's distribution.
            weights *= np.sqrt(2 * nu / stats.chi2.ppf(quantiles[:, -1:], 2 * nu))
        phases = np.repeat([math.pi / 2, 0], count)
        return draft.add(Dense(np.vstack([weights, weights]), phases, "sine", 1 / math.sqrt(count)), sources)


class Fastfood(Layer):
    """`RandomFourier` for the Gaussian kernel, with Hadamard transforms in the place of V (Le et al. 2013).

    A step costs features times log(inputs), and the constants are as many as the features.
    """

    def __init__(self, features: int = 200, *, gamma: float | str = "auto") -> None:
        self.features = features
        self.gamma = gamma

    def draw(self, draft: Draft, sources: Signals) -> Signals:
        count, inputs, gamma = _frequencies(self.features), draft.width(sources), gamma_of(self, draft, sources)
        size = 1 << (max(2, inputs, min(count, _AMPLE_BLOCK)) - 1).bit_length()
        shape = (-(-count // size), size)
        (random,) = draft.random.spawn(1)
        signs, gaussian = random.choice([-1.0, 1.0], shape), random.normal(size=shape)
        order = random.permuted(np.broadcast_to(np.arange(size, dtype=np.int64), shape), axis=1)
        # The rows of a block all have one length. These give them the lengths of normal vectors.
        scales = np.sqrt(2 * gamma * random.chisquare(size, shape) / (size * np.square(gaussian).sum(axis=1)[:, None]))
        stage = Hadamard(inputs, signs, order, gaussian, scales.ravel()[:count], 1 / math.sqrt(count))
        return draft.add(stage, sources)


def _frequencies(features: int) -> int:
    if checks.integer("features", features, 2, limits.UNITS) % 2:
        raise ValueError(f"features={features} is not allowed: it must be even, for a cosine and a sine each.")
    return features // 2


def _quantiles(count: int, columns: int, sampling: str, random: np.random.Generator) -> Array:
    """Strictly between 0 and 1."""
    if sampling == "sobol":
        limits.require(columns - 1, stats.qmc.Sobol.MAXDIM - 1, "sampling='sobol' has {} inputs", "Use 'orthogonal'.")
        points = stats.qmc.Sobol(columns, seed=random).random_base2((count - 1).bit_length())[:count]
    else:
        points = random.random((count, columns))
    return np.clip(points, 2.0**-32, 1 - 2.0**-32)


def _orthogonal(count: int, inputs: int, random: np.random.Generator) -> Array:
    """Each row is standard normal, and those of a block are at right angles (Yu et al. 2016)."""
    size = min(count, inputs)
    directions, triangles = np.linalg.qr(random.normal(size=(-(-count // size), inputs, size)))
    directions = directions * np.sign(triangles.diagonal(axis1=1, axis2=2))[:, None]
    return directions.mT.reshape(-1, inputs)[:count] * np.sqrt(random.chisquare(inputs, (count, 1)))
