"""The search against Optuna with ReservoirPy, on NARMA10: trials a second, and the test error that each reaches.

    python benchmarks/search.py [cascaded_tanks.csv]

Both have one thread, the same space, the same five blocks and one draw of the weights. The peer's trial runs the
reservoir once and then chooses alpha on those states. Its ridge is ReservoirPy's, on a coarser grid than rcsim's.
The third row leaves alpha to Optuna, with one held-out block, which is the cheapest trial that ReservoirPy allows.

With the file, the tanks are also tuned by the command line on the estimation record and scored on the validation one.
"""

import json
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial

import numpy as np
import optuna
from reservoirpy.nodes import Reservoir, Ridge
from scipy.linalg import LinAlgWarning
from tables import table
from threadpoolctl import threadpool_limits

import rcsim
from rcsim.studies.tuning.spaces import default_space

UNITS, STEPS, TEST_STEPS, WASHOUT, TRIALS, SEEDS = 200, 5000, 2000, 200, 100, 3
ALPHAS = 10.0 ** np.arange(-10, 1, 2)
SPACE = default_space(rcsim.Regressor(rcsim.ESN()).plan())


def own(u, y, seed, trials, threads=1):
    with rcsim.options(threads=threads):
        model = rcsim.Regressor(rcsim.ESN(UNITS), random_state=seed)
        return rcsim.tune(model, u, y, trials=trials, verbose=False).predict


def peer(u, y, seed, trials, alpha_is_a_parameter=False):
    mean, spread = u.mean(), u.std()
    bias = np.random.default_rng(seed).uniform(-1, 1, UNITS)

    def features(settings, inputs):
        inputs = (inputs.reshape(-1, 1) - mean) / spread
        reservoir = Reservoir(
            UNITS,
            lr=settings["layer__leak"],
            sr=settings["layer__spectral_radius"],
            input_scaling=settings["layer__input_scaling"],
            input_connectivity=1.0,
            rc_connectivity=10 / UNITS,
            bias=settings["layer__bias_scaling"] * bias,
            seed=seed,
        )
        return np.hstack([reservoir.run(inputs), inputs])

    targets = y.reshape(-1, 1)[WASHOUT:]
    blocks = np.array_split(np.arange(len(targets)), 5)

    def held_out(states, alpha, block):
        readout = Ridge(alpha).fit(np.delete(states, block, axis=0), np.delete(targets, block, axis=0))
        return np.mean((readout.run(states[block]) - targets[block]) ** 2)

    def objective(trial):
        for name, limits in SPACE.items():
            trial.suggest_float(name, limits.low, limits.high, log=limits.is_logarithmic)
        states = features(trial.params, u)[WASHOUT:]
        if alpha_is_a_parameter:
            alphas, used = [trial.suggest_float("alpha", ALPHAS[0], ALPHAS[-1], log=True)], blocks[-1:]
        else:
            alphas, used = ALPHAS, blocks
        errors = [np.mean([held_out(states, alpha, block) for block in used]) for alpha in alphas]
        trial.set_user_attr("alpha", alphas[np.argmin(errors)])
        return np.log(min(errors))

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed, multivariate=True))
    study.optimize(objective, n_trials=trials)
    readout = Ridge(study.best_trial.user_attrs["alpha"]).fit(features(study.best_params, u)[WASHOUT:], targets)
    return lambda inputs: readout.run(features(study.best_params, inputs)).ravel()


def tanks(path):
    def command(*words):
        line = [sys.executable, "-m", "rcsim", *words, "--json"]
        return json.loads(subprocess.run(line, check=True, capture_output=True).stdout)

    with tempfile.TemporaryDirectory() as folder:
        errors, model = [], f"{folder}/tanks.h5"
        for seed in range(10):
            options = f"--input uEst --target yEst --model esn --test 0 --tune {TRIALS} --seed {seed}"
            command("train", path, *options.split(), "-o", model)
            errors.append(command("score", model, path, "--input", "uVal", "--target", "yVal")["rmse"])
    print(f"Tanks: RMSE {np.median(errors):.3f}, the median of", ", ".join(f"{error:.2f}" for error in errors))


def main():
    warnings.simplefilter("ignore", LinAlgWarning)  # The peer's smallest alphas.
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    searches = {
        "`tune`": own,
        "Optuna and ReservoirPy, 6 alphas on 5 blocks": peer,
        "Optuna and ReservoirPy, alpha as a parameter, 1 block": partial(peer, alpha_is_a_parameter=True),
        "`tune` on two threads": partial(own, threads=2),
    }
    rates, errors = {name: [] for name in searches}, {name: [] for name in searches}
    for seed in range(SEEDS):
        u, y = rcsim.datasets.narma(STEPS + TEST_STEPS, random_state=seed)
        for name, search in searches.items():
            search(u[:STEPS], y[:STEPS], seed, 4)
            start = time.perf_counter()
            predict = search(u[:STEPS], y[:STEPS], seed, TRIALS)
            rates[name].append(TRIALS / (time.perf_counter() - start))
            errors[name].append(rcsim.metrics.nmse(y[STEPS:], predict(u)[STEPS:]))
    rate = {name: np.median(each) for name, each in rates.items()}
    rows = [
        [name, f"{rate[name]:.1f}", f"{rate['`tune`'] / rate[name]:.1f}", ", ".join(f"{e:.3f}" for e in errors[name])]
        for name in searches
    ]
    table(["Search", "Trials a second", "`tune` is faster by", "Test NMSE, by seed"], rows)


if __name__ == "__main__":
    with threadpool_limits(1, "blas"):
        main()
    for path in sys.argv[1:]:
        tanks(path)
