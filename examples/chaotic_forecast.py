"""Let two models continue the Lorenz system on their own, and see how long they stay near the truth."""

import numpy as np

import rcsim

LYAPUNOV_TIME = 55  # In steps of 0.02: the time in which an error grows by the factor e.

series = rcsim.datasets.lorenz(6200)
past, future = series[:5000], series[5000:]
print("The truth's standard deviations:", future.std(axis=0).round(1))

models = {
    "NVAR": rcsim.NVAR(2, order=3),
    "ESN": rcsim.ESN(200, spectral_radius=0.4, input_scaling=0.3, bias_scaling=1),
}
for name, layer in models.items():
    model = rcsim.Regressor(layer, horizon=1, precision="float64", random_state=0).fit(past, past)
    forecast = model.forecast(past, len(future))
    distance = np.sqrt(np.mean(((forecast - future) / past.std(axis=0)) ** 2, axis=1))
    valid, error = np.cumprod(distance <= 0.4).sum() / LYAPUNOV_TIME, distance[: 5 * LYAPUNOV_TIME].max()
    print(f"{name}: valid for {valid:.1f} Lyapunov times, and within {error:.2g} deviations for the first five")
    # Chaos parts the two in the end, but a good model stays on the attractor.
    print("  its standard deviations:", forecast.std(axis=0).round(1))
