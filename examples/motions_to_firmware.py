"""From recordings of an accelerometer to firmware that names each motion, verified on an emulated Cortex-M4.

For recordings of your own, give a FOLDER with files called MOTION_PERSON_TAKE.csv. Without one, they are simulated.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import rcsim

PACES = {"walk": 1.8, "run": 2.8, "wave": 1.8}  # in Hz


def recorded(folder, people=10, rate=50):
    random, time = np.random.default_rng(0), np.arange(20 * rate) / rate
    Path(folder).mkdir(exist_ok=True)
    for person in range(people):
        for motion, pace in PACES.items():
            turn = 2 * np.pi * pace * random.normal(1, 0.06) * time[:, None] + random.uniform(0, 6, 3)
            shape = np.sin(turn) if motion == "wave" else np.exp(2 * np.sin(turn)) / 3
            values = random.normal([0, 0, 1] + random.uniform(0.3, 0.8, 3) * shape, 0.1)
            pd.DataFrame(values.round(3), columns=["x", "y", "z"]).to_csv(
                f"{folder}/{motion}_p{person}_1.csv", index=False
            )
    return folder


files = rcsim.read_table(sys.argv[1] if sys.argv[1:] else recorded("motions"), names="{motion}_{person}_{take}")
recordings = [each for _, each in files.groupby(level=0)]
people = sorted(set(files["person"]))
known = [each for each in recordings if each["person"].iloc[0] not in people[::5]]
new = [each for each in recordings if each["person"].iloc[0] in people[::5]]


def examples(some):
    return [each.drop(columns=["motion", "person", "take"]) for each in some], [each["motion"].iloc[0] for each in some]


# With groups, the layer and the penalty are chosen for people who were not trained on.
groups = [each["person"].iloc[0] for each in known]
model = rcsim.Classifier(window=128, hop=64, random_state=0).fit(*examples(known), groups=groups)
fixed = model.quantize(rcsim.Fixed(16), *examples(known), groups=groups)
error = 1 - fixed.score(*examples(new))
print(fixed.layer_, fixed.pool_)
print(f"Of the new people's windows, {model.score(*examples(new)):.1%} are right, and {1 - error:.1%} in 16 bits")

print(fixed.export("motion", "firmware"))  # On the chip, motion_ready says when motion_class has a new answer.
with rcsim.devices.connect("cortex-m4-qemu", fixed, address="motion") as board:
    check = rcsim.devices.verify(board, fixed, examples(new)[0][0])
print(check)
