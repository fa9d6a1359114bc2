"""From recordings of a healthy machine to firmware that raises an alarm, verified on an emulated Cortex-M4.

The vibration is synthetic: a shaft's harmonics in noise, to which a worn bearing or an imbalance is added.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import rcsim

RATE, WINDOW = 8000, 1024
random = np.random.default_rng(0)


def record(path, seconds, fault=None):
    time = np.arange(seconds * RATE) / RATE
    turn = 2 * np.pi * random.normal(100, 0.3) * time + random.uniform(0, 6)
    shaft = np.sin(turn) * (1.5 if fault == "imbalance" else 1) + 0.4 * np.sin(3 * turn) + 0.2 * np.sin(7 * turn)
    knocks = lfilter([1], [1, 0.8, 0.9], (fault == "bearing") * (np.arange(len(time)) % 90 == 0) * 0.8)
    Path(path).parent.mkdir(exist_ok=True)
    vibration = shaft + knocks + random.normal(0, 0.2, len(time))
    pd.DataFrame({"acceleration": vibration}).to_csv(path, index=False, float_format="%.4f")


for day in range(8):
    record(f"healthy/day{day}.csv", 4)
for fault in ("none", "bearing", "imbalance"):
    record(f"later/{fault}.csv", 4, fault)

healthy = [rcsim.read_table(path) for path in sorted(Path("healthy").glob("*.csv"))]
later = {path.stem: rcsim.read_table(path) for path in sorted(Path("later").glob("*.csv"))}

model = rcsim.Detector(window=WINDOW, false_alarms=0.01, precision=rcsim.Fixed(16)).fit(healthy)
for name, recording in later.items():
    print(f"With the fault {name!r}, {np.mean(model.predict(recording) == -1):.0%} of the windows raise the alarm")
error = 1 - model.score(list(later.values()), [name != "none" for name in later])

print(model.export("monitor", "firmware"))  # On the chip, monitor_alarm says whether a score passes the threshold.
with rcsim.devices.connect("cortex-m4-qemu", model, address="monitor") as board:
    check = rcsim.devices.verify(board, model, later["bearing"][: 3 * WINDOW])
print(check)
assert check.exact
