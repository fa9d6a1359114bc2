"""Learn a chaotic series one step ahead, forecast it in closed loop, and export the step for a device."""

import rcsim

series = rcsim.datasets.mackey_glass(5084)
past, future = series[:5000], series[5000:]

model = rcsim.Regressor(horizon=1, random_state=0).fit(past, past)
print(f"fit chose {model.layer_}")
error = rcsim.metrics.nrmse(future, model.forecast(past, len(future)))
print(f"NRMSE over {len(future)} steps of closed loop: {error:.2g}")

model.save("mackey-glass.h5")
print(model.export("mackey-glass.onnx"))
