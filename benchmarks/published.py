"""Prints the tables of docs/accuracy.md that compare rcsim with the literature, and fails if a figure misses its goal.

Every figure is taken on data that no choice has seen. Rows whose file is not given are left out.
"""

import argparse
import sys
import warnings
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice, product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_score
from tables import table
from threadpoolctl import threadpool_limits

import rcsim
from rcsim import ESN, NVAR, Classifier, DelayLine, Identity, Kernel, RandomLayer, Regressor, Ridge, datasets
from rcsim.component import one_line

SEEDS = range(10)
# Searches draw their weights, and their series if it is generated, from a seed that is never tested.
SEARCH_SEED = 100
TRIALS = 30
SPACE = {
    "layer__spectral_radius": (0.5, 1.2),
    "layer__input_scaling": (1e-3, 1.0, "log"),
    "layer__bias_scaling": (0.02, 2.0, "log"),
}
PRESET = {
    "ESN": ESN(200, spectral_radius=0.8, input_scaling=0.2, bias_scaling=0.5),
    "sine node": DelayLine(200, feedback_gain=0.8, input_gain=0.1, phase=0.2),
}

regressor = partial(Regressor, precision="float64", random_state=SEARCH_SEED)
tune = partial(rcsim.tune, trials=TRIALS, verbose=False)
narma = cache(datasets.narma)
lorenz = cache(datasets.lorenz)
mackey_glass = cache(datasets.mackey_glass)


@dataclass(frozen=True)
class Figure:
    """A value for each seed. Their median may fall short of `goal` by the share `slack`."""

    task: str
    model: str
    values: list[float]
    goal: float | None = None
    published: str = ""
    more_is_better: bool = False
    slack: float = 0.15

    @property
    def is_missed(self):
        if self.goal is None:
            return False
        ratio = np.median(self.values) / self.goal
        return not (ratio >= 1 - self.slack if self.more_is_better else ratio <= 1 + self.slack)

    def row(self):
        median, low, high = (f"{value:.3g}" for value in np.percentile(self.values, [50, 0, 100]))
        goal = "" if self.goal is None else f"{self.goal:.3g}, {'MISSED' if self.is_missed else 'met'}"
        return [self.task, self.model, median, f"{low} to {high}", self.published, goal]


def over_seeds(measure, model, seeds=SEEDS):
    return [measure(clone(model).set_params(random_state=seed)) for seed in seeds]


def chosen(task, model):
    print(f"{task}: the search chose {one_line(model.layer)}", file=sys.stderr)
    return model


def nmse(model, X, y, train):
    return 1 - model.fit(X[:train], y[:train]).score(X[train:], y[train:], warmup=X[:train])


def narma_nmse(model, train=8000):
    return nmse(model, *narma(train + 2000, random_state=model.random_state), train)


def delay_lines():
    """As in the papers: raw inputs, no direct links, and 3,000 training steps after the washout."""
    electronic = DelayLine(400, nonlinearity="mackey-glass", spacing=0.2, shift=0, mask="binary")
    electronic.set_params(feedback_gain=0.5, input_gain=0.001, phase=0)
    optical = DelayLine(50, feedback_gain=0.7, input_gain=0.2, phase=0)

    def errors(*parts, **settings):
        return over_seeds(partial(narma_nmse, train=3200), regressor(*parts, direct=False, scale=False, **settings))

    task = "NARMA10, raw, NRMSE"
    yield Figure(task, "Mackey-Glass node, 400", np.sqrt(errors(electronic, Ridge(0))), 0.149, "0.15, Appeltant")
    yield Figure(task, "The same in float32", np.sqrt(errors(electronic, Ridge(0), precision="float32")), 0.35)
    yield Figure("NARMA10, raw, NMSE", "Sine node, 50", errors(optical), 0.142, "0.168 ± 0.015, Paquot")


def narma_models():
    task, (u, y) = "NARMA10, NMSE", narma(8000, random_state=SEARCH_SEED)
    for (name, layer), goal in zip(PRESET.items(), (0.11, 0.085), strict=True):
        yield Figure(task, f"Preset {name}, 200", over_seeds(narma_nmse, regressor(layer)), goal)
    for name, topology, goals in (
        ("ESN", "random", {100: 0.05, 200: 0.015}),
        ("ring", "ring", {100: 0.08, 200: 0.03}),
        ("ring with jumps", "jumps", {100: 0.072, 200: 0.024}),
    ):
        for units, goal in goals.items():
            model = tune(regressor(ESN(units, topology=topology)), u, y, space=SPACE)
            yield Figure(task, f"Tuned {name}, {units}", over_seeds(narma_nmse, chosen(task, model)), goal)


def laser(path):
    x = rcsim.read_table(path)["intensity"].to_numpy()
    task, train = "Santa Fe laser, NMSE", len(x) * 4 // 5
    measure = partial(nmse, X=x, y=x, train=train)
    for (name, layer), goal in zip(PRESET.items(), (0.0033, 0.0051), strict=True):
        yield Figure(task, f"Preset {name}, 200", over_seeds(measure, regressor(layer, horizon=1)), goal)
    model = tune(regressor(ESN(200), horizon=1), x[:train], x[:train], space=SPACE)
    yield Figure(task, "Tuned ESN, 200", over_seeds(measure, chosen(task, model)), 0.005)


def memory(units=50, weight=0.95):
    def capacity(model):
        u = np.random.default_rng(model.random_state).uniform(-1, 1, 20_000)
        return rcsim.analysis.memory_capacity(model.fit(u, u).transform(u), u, max_delay=3 * units).total

    ring = regressor(ESN(units, topology="ring", spectral_radius=weight, activation="identity"), Ridge(1.0))
    theory = units - 1 + weight ** (2 * units)
    values, published = over_seeds(capacity, ring), f"{theory:.3g}, Rodan and Tiňo"
    yield Figure("Memory capacity", f"Linear ring, {units}", values, theory, published, more_is_better=True, slack=0.03)


def forecast_errors(model, series, train, steps):
    """(starts, steps, channels) in standard deviations, for 20 starts after the training part."""
    model.fit(series[:train], series[:train])
    starts = train + 200 * np.arange(20)
    forecasts = np.array(model.forecast([series[start - 1000 : start] for start in starts], steps))
    return (forecasts - [series[start : start + steps] for start in starts]) / series[:train].std(axis=0)


def error_at_step_84(model):
    series = mackey_glass(7200, random_state=model.random_state)[:, None]
    return np.sqrt(np.mean(forecast_errors(model, series, 3200, 84)[:, -1] ** 2))


def lyapunov_times(model):
    errors = forecast_errors(model, lorenz(10_000, random_state=model.random_state), 5000, 1200)
    is_valid = np.sqrt(np.mean(errors**2, axis=2)) <= 0.4
    return np.median(is_valid.cumprod(axis=1).sum(axis=1)) * 0.02 * 0.906


def closed_loops():
    task, plain = "Mackey-Glass, NRMSE at step 84", regressor(ESN(400, input_scaling=0.5), horizon=1)
    yield Figure(task, "ESN without leak, 400", over_seeds(error_at_step_84, plain))
    grid = product((0.3, 0.45, 0.7), (0.25, 0.5, 1.0))
    candidates = (clone(plain).set_params(layer__leak=leak, layer__input_scaling=gain) for leak, gain in grid)
    with warnings.catch_warnings(action="ignore"):  # A candidate may run away.
        best = chosen(task, min(candidates, key=error_at_step_84))
    yield Figure(task, "Tuned ESN, 400", over_seeds(error_at_step_84, best), 1.6e-3, "0.00028, Jaeger")

    layer = ESN(200, spectral_radius=0.4, input_scaling=0.3, bias_scaling=1)
    for name, precision, goal in (("ESN, 200", "float64", 11), ("The same in float32", "float32", 10)):
        times = over_seeds(lyapunov_times, regressor(layer, horizon=1, precision=precision))
        yield Figure("Lorenz, Lyapunov times", name, times, goal, more_is_better=True)
    times = over_seeds(lyapunov_times, regressor(NVAR(2, order=3), Ridge(1e-6), horizon=1))
    yield Figure("Lorenz, Lyapunov times", "Cubic NVAR, 83", times, 8, more_is_better=True, slack=0)


def utterances(path):
    groups = rcsim.read_table(path).groupby("utterance")
    return [rows.drop(columns=["utterance", "speaker"]) for _, rows in groups], groups["speaker"].first().to_numpy()


def vowels(train_path, test_path):
    task, train, test = "Japanese vowels, % right", utterances(train_path), utterances(test_path)
    default = Classifier(ESN(), pool="mean", random_state=SEARCH_SEED)
    tuned = chosen(task, tune(default, *train))
    for name, model, goal in (("Default ESN, 200", default, None), ("Tuned ESN, 200", tuned, 97.5)):
        scores = over_seeds(lambda model: 100 * model.fit(*train).score(*test), model)
        yield Figure(task, name, scores, goal, more_is_better=True, slack=0)


def comparison(path):
    """Each model's test score on a table. A target of at most ten values is a class."""
    frame = rcsim.read_table(path)
    X, y = pd.get_dummies(frame.iloc[:, :-1], dtype=float), frame.iloc[:, -1]
    is_classes = y.nunique() <= 10
    estimator, folds = (Classifier, StratifiedKFold) if is_classes else (Regressor, KFold)
    # One fifth of a large table is test enough, and the exact kernel's cost grows with the cube of the rows.
    seeds, tested = (3, 1) if len(y) > 2000 else (5, 5)

    def measure(model):
        splits = folds(5, shuffle=True, random_state=model.random_state)
        score = cross_val_score(model, X, y, cv=islice(splits.split(X, y), tested)).mean()
        return score if is_classes else 1 - score

    layers = ((RandomLayer(), True), (RandomLayer(), False), (Kernel(), False), (Identity(), False))
    scores = [over_seeds(measure, estimator(layer, direct=direct), range(seeds)) for layer, direct in layers]
    cells = [f"{np.median(each):.3f} ± {np.ptp(each) / 2:.3f}" for each in scores]
    return [f"{path.stem}, {len(y):,} rows", "Accuracy" if is_classes else "NMSE", *cells]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--laser", type=Path, help="the Santa Fe laser series, in a column named intensity")
    parser.add_argument(
        "--vowels",
        type=Path,
        nargs=2,
        metavar=("TRAIN", "TEST"),
        help="the Japanese vowels: a row for each frame, with the columns utterance and speaker",
    )
    parser.add_argument("--tables", type=Path, nargs="+", help="tables whose last column is the target")
    files = parser.parse_args()
    figures = [*delay_lines(), *narma_models(), *memory(), *closed_loops()]
    figures += laser(files.laser) if files.laser else []
    figures += vowels(*files.vowels) if files.vowels else []
    table(["Task", "Model, units", "Median", "Range", "Published", "Goal"], [figure.row() for figure in figures])
    if files.tables:
        table(["Table", "Figure", "RVFL", "ELM", "Kernel ridge", "Linear"], [comparison(path) for path in files.tables])
    return int(any(figure.is_missed for figure in figures))


if __name__ == "__main__":
    with threadpool_limits(1, "blas"):
        sys.exit(main())
