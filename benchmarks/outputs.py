"""The time and memory of `fit` as the outputs grow, with alpha chosen and with alpha given."""

import time
import tracemalloc

import numpy as np
from tables import table
from threadpoolctl import threadpool_limits

from rcsim import ESN, Classifier, RandomLayer, Regressor, Ridge

ROWS = 10_000
OUTPUTS = (100, 1000, 5000)


def horizons(outputs, readout):
    random, steps = np.random.default_rng(0), np.arange(ROWS + outputs // 10)[:, None]
    x = np.sin(steps / random.uniform(3, 30, 10)) + 0.1 * random.normal(size=(len(steps), 10))
    return Regressor(ESN(100), readout, horizon=range(1, 1 + outputs // 10), random_state=0), x, x


def classes(outputs, readout):
    random, labels = np.random.default_rng(0), np.arange(ROWS) % outputs
    X = random.normal(size=(outputs, 10))[labels] + 0.1 * random.normal(size=(ROWS, 10))
    return Classifier(RandomLayer(100), readout, random_state=0), X, labels


def seconds(model, X, y):
    spent = []
    for _ in range(3):
        start = time.process_time()
        model.fit(X, y)
        spent.append(time.process_time() - start)
    return min(spent)


def megabytes(model, X, y):
    tracemalloc.start()
    model.fit(X, y)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1e6


def rows():
    for name, task in (("Horizons of 10 channels", horizons), ("Classes", classes)):
        for outputs in OUTPUTS:
            auto, given = task(outputs, Ridge()), task(outputs, Ridge(1.0))
            own, other, peak = seconds(*auto), seconds(*given), megabytes(*auto)
            yield [
                name,
                f"{outputs:,}",
                f"{own:.2f}",
                f"{own / other:.1f}",
                f"{peak:.0f}",
                f"{peak / megabytes(*given):.1f}",
            ]


if __name__ == "__main__":
    with threadpool_limits(1):
        table(
            ["Task", "Outputs", "CPU s", "Times that with a given alpha", "Peak MB", "Times that with a given alpha"],
            list(rows()),
        )
