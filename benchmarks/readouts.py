"""The readouts side by side: frozen and learning, on a drifting bench, with few labels, and their cost."""

import time
import warnings

import numpy as np
from sklearn.datasets import load_digits, make_moons
from tables import table

import rcsim
from rcsim import BPDC, ESN, LMS, RLS, Classifier, Hardware, ManifoldRidge, RandomLayer, Regressor, Ridge

u, y = rcsim.datasets.narma(10_000, random_state=0)


def streamed(model, X, y, split):
    """The answers after `split`, learning if the readout can."""
    stream = model.fit(X[:split], y[:split]).stream()
    stream.run(X[:split])
    return stream.run(X[split:], None if isinstance(model.readout, Ridge) else y[split:])


def online():
    x = rcsim.datasets.mackey_glass(10_000)
    for readout in (Ridge(), RLS(), RLS(forgetting=0.999), LMS(), BPDC(), BPDC(0.5, time_step=0.1)):
        model = Regressor(ESN(100, leak=0.3, input_scaling=1), readout, horizon=5, random_state=0)
        learning = rcsim.metrics.nmse(x[8005:], streamed(model, x, x, 8000)[:-5])
        frozen, stream, spent = 1 - model.score(x[8000:], x[8000:], warmup=x[:8000]), model.stream(), []
        for _ in range(5):
            start = time.process_time()
            for value in x[:2000].tolist():
                stream.step(value, None if isinstance(readout, Ridge) else value)
            spent.append((time.process_time() - start) / 2000)
        yield [f"`{readout}`", f"{frozen:.2g}", f"{learning:.2g}", f"{1e6 * min(spent):.0f}"]


def drifting():
    for readout in (Ridge(), RLS(), RLS(forgetting=0.999)):
        errors = []
        for drift in (0, 0.05):
            with rcsim.devices.connect("virtual-bench", gain_drift=drift, recalibrate=False) as device:
                stream = Regressor(Hardware(device), readout).fit(u[:2000], y[:2000]).stream()
                answers = stream.run(u[2000:], None if isinstance(readout, Ridge) else y[2000:])
            errors.append(rcsim.metrics.nmse(y[-2000:], answers[-2000:]))
        yield [f"`{readout}`", *(f"{error:.3f}" for error in errors)]


def few_labels():
    moons = make_moons(400, noise=0.06, random_state=0)
    for name, (X, labels), each, layer in [
        ("Two moons, 2 labels a class", moons, 2, RandomLayer(200, scaling=8, bias_scaling=8)),
        ("scikit-learn's digits, 5 labels a class", load_digits(return_X_y=True), 5, RandomLayer(300)),
    ]:
        accuracies = []
        for seed in range(10):
            random = np.random.default_rng(seed)
            few = [random.choice(np.flatnonzero(labels == label), each, replace=False) for label in np.unique(labels)]
            is_known = np.isin(np.arange(len(X)), few)
            marked = np.where(is_known, labels, -1)
            models = (Classifier(layer, ManifoldRidge(smoothing=s), random_state=seed) for s in (0, 1, 100))
            accuracies.append([model.fit(X, marked).score(X[~is_known], labels[~is_known]) for model in models])
        yield [name, *(f"{accuracy:.1%}" for accuracy in np.median(accuracies, axis=0))]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    table(["Readout", "NMSE, frozen", "NMSE, learning", "µs a `step`"], list(online()))
    table(["NMSE on the virtual bench", "No drift", "5% in 1,000 steps"], list(drifting()))
    table(["Accuracy on the unlabelled rows", "`smoothing=0`", "1", "100"], list(few_labels()))
