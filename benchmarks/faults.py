"""The tables of docs/confidence.md and docs/detector.md: python benchmarks/faults.py [FOLDER]

The folder has sensors/motion.csv.gz, sensors/machine_temperature.csv and sensors/taxi_rides.csv.
"""

import os
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.ensemble import IsolationForest, RandomForestClassifier
from sklearn.metrics import roc_auc_score
from tables import table

import rcsim

SEEDS = range(5)
SERIES = {"machine_temperature": 2000, "taxi_rides": 5000}


def usual_features(recordings):
    """For a forest: statistics of each window's axes and of their length, and their differences."""
    axes = (np.column_stack([each, np.linalg.norm(each, axis=1)]) for each in recordings)
    windows = np.vstack([sliding_window_view(each, 128, axis=0)[::64] for each in axes])
    quantiles = np.quantile(windows, [0, 0.25, 0.75, 1], axis=2)
    return np.hstack([windows.mean(axis=2), windows.std(axis=2), *quantiles, np.abs(np.diff(windows)).mean(axis=2)])


def novelty(folder, seeds=SEEDS):
    """Each activity is left out of the training in turn, and people 3, 6, ... 24 are tested on."""
    runs = pd.read_csv(Path(folder, "sensors/motion.csv.gz")).groupby(["person", "recording", "activity"])
    keys, X = zip(*((key, run[["x", "y", "z"]].to_numpy(float)) for key, run in runs if len(run) >= 128), strict=True)
    people, _, labels = map(np.array, zip(*keys, strict=True))
    counts, features, is_test = [(len(x) - 128) // 64 + 1 for x in X], usual_features(X), people % 3 == 0
    tested, truth = [X[at] for at in np.flatnonzero(is_test)], labels.repeat(counts)[is_test.repeat(counts)]

    def figures(left_out, seed):
        is_used, is_new = ~is_test & (labels != left_out), truth == left_out
        layer = rcsim.Stack([rcsim.Resonators(32), rcsim.Thresholds(128)], read="last")
        model = rcsim.Classifier(layer, pool=["positive", "max"], window=128, hop=64, reject=0.05, random_state=seed)
        model.fit([X[at] for at in np.flatnonzero(is_used)], labels[is_used], groups=people[is_used])
        strangeness, answers, shares = (
            np.concatenate(method(tested)) for method in (model.novelty, model.predict, model.predict_proba)
        )
        rows = np.flatnonzero(is_used.repeat(counts))[seed % 3 :: 3]
        forest = RandomForestClassifier(50, random_state=seed).fit(features[rows], labels.repeat(counts)[rows])
        votes, sure = forest.predict_proba(features[is_test.repeat(counts)]).max(axis=1), shares.max(axis=1)
        is_unknown, is_right = answers == "unknown", model.classes_[shares.argmax(axis=1)] == truth
        aucs = (roc_auc_score(is_new, each) for each in (strangeness, -sure, -votes))
        return [*aucs, is_unknown[is_new].mean(), *(each[~is_new].mean() for each in (is_unknown, sure, is_right))]

    found = {name: np.median([figures(name, seed) for seed in seeds], axis=0) for name in np.unique(labels).tolist()}
    found["mean"] = np.mean(list(found.values()), axis=0)
    header = ["Left out", "AUC of `novelty`", "of the top probability", "of a forest's votes", "It is rejected"]
    header += ["The others are rejected", "Their mean top probability", "Their accuracy"]
    table(
        header,
        [
            [name, *(f"{each:.2f}" for each in own[:3]), *(f"{each:.1%}" for each in own[3:])]
            for name, own in found.items()
        ],
    )
    return found


def detection(folder, seeds=SEEDS):
    """Each series is trained on its first rows. A window of 48 is anomalous if any of its steps is."""
    rows, found = [], {}
    for name, count in SERIES.items():
        series = pd.read_csv(Path(folder, f"sensors/{name}.csv"))
        (normal, later), labels = np.split(series.value.to_numpy(float), [count]), series.anomaly.to_numpy()[count:]
        is_anomaly = sliding_window_view(labels, 48).any(axis=1)

        def figures(seed, normal=normal, later=later, labels=labels, is_anomaly=is_anomaly):
            with warnings.catch_warnings(action="ignore"):  # These are too few windows for 1% of false alarms.
                model = rcsim.Detector(window=48, hop=1, random_state=seed).fit(normal)
            own, fixed = (each.evaluate(later, labels) for each in (model, model.quantize(rcsim.Fixed(16), normal)))
            forest = IsolationForest(random_state=seed).fit(sliding_window_view(normal, 48))
            rival = roc_auc_score(is_anomaly, -forest.score_samples(sliding_window_view(later, 48)))
            return own["auc"], fixed["auc"], rival, own["caught"] * own["events"], own["events"], own["false_alarms"]

        *aucs, caught, events, false = found[name] = np.median([figures(seed) for seed in seeds], axis=0)
        rows.append([name, *(f"{each:.3f}" for each in aucs), f"{caught:.0f} of {events:.0f}", f"{false:.1%}"])
    rows.append(["mean", *(f"{each:.3f}" for each in np.mean(list(found.values()), axis=0)[:3]), "", ""])
    table(["Series", "AUC", "at 16 bits", "of an isolation forest", "Events caught", "False alarms"], rows)
    return found


if __name__ == "__main__":
    data = sys.argv[1] if sys.argv[1:] else os.environ.get("RCSIM_DATA", "../shared/data")
    novelty(data)
    detection(data)
