"""From a logger's CSV file to an int8 graph for an NPU, and to C that is verified on an emulated Cortex-M4.

The model is a soft sensor: it estimates one column from others. Give LOG.csv TARGET INPUT... for a log of your own.
Without one, the log is that of a simulated motor, whose winding warms with the square of its current.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import rcsim


def motor_log(path, rows=3000):
    random = np.random.default_rng(0)
    current = random.uniform(-8, 8, rows // 10).repeat(10)
    ambient = 21 + 3 * np.sin(np.arange(rows) / 70)
    winding = ambient + lfilter([0.2], [1, -0.8], 0.6 * current**2)
    values = random.normal(np.column_stack([current, ambient, winding]), 0.05)
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        file.write("Logger,DL-4\r\nChannels,3\r\n\r\nTime,Current,Ambient,Winding\r\n,A,°C,°C\r\n")
        table = pd.DataFrame(values, pd.date_range("2025-03-01 08:00", periods=rows, freq="10s"))
        table.to_csv(file, header=False, float_format="%.2f", lineterminator="\r\n")
    return path, "Winding", "Current", "Ambient"


path, target, *inputs = sys.argv[1:] or motor_log("motor.csv")
log = rcsim.read_table(path)
print(*log.attrs["notes"], sep="\n")
X, y, split = log[inputs], log[target], len(log) * 4 // 5
training, errors = (X[:split], y[:split]), {}


def tested(name, predictions):
    errors[name] = rcsim.metrics.nmse(y[split:], predictions[split:])
    print(f"{name}: a test NMSE of {errors[name]:.2g}")


# Settings that are found in 8 bits suit int8 too.
short = rcsim.Regressor(rcsim.ESN(40), precision=rcsim.Fixed(8), random_state=0)
model = rcsim.Regressor(rcsim.tune(short, *training, trials=30).layer, random_state=0).fit(*training)
tested("float32", model.predict(X))

print(model.export("sensor-int8.onnx", "onnx-int8", data=training))
with rcsim.devices.connect("onnxruntime", address="sensor-int8.onnx") as graph:
    tested("int8", graph.run(X))

fixed = model.quantize(rcsim.Fixed(16), *training)
print(fixed.export("sensor", "firmware"))  # The C library, with a server for a serial link.
with rcsim.devices.connect("cortex-m4-qemu", fixed, address="sensor") as board:
    check = rcsim.devices.verify(board, fixed, X)
    print(check)
    board.reset()
    tested("16 bits on the Cortex-M4", board.run(X))
