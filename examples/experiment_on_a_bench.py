"""Plan a delay-line experiment in simulation, run it on the virtual bench, and let its twin choose a better drive.

For real instruments: rcsim.devices.connect("visa-bench", address=GENERATOR, scope=SCOPE, ...)
"""

import numpy as np

import rcsim

u = np.random.default_rng(0).uniform(-1, 1, 2000)
y = u * np.roll(u, 1)  # No linear filter can give this.
errors = {}


def regressor(layer):
    """As on a bench, the inputs are not scaled and the readout sees only the nodes."""
    return rcsim.Regressor(layer, scale=False, direct=False, random_state=0)


def tested(name, model):
    errors[name] = 1 - model.fit(u[:1500], y[:1500]).score(u[1500:], y[1500:], warmup=u[1400:1500])
    print(f"{name}: a test NMSE of {errors[name]:.2g}")


# What the data sheets promise: a sine node of one radian a volt, driven with 0.5 V. The real one will differ.
plan = regressor(rcsim.DelayLine(40, feedback_gain=0.7, input_gain=0.5, phase=0.15, spacing=4, noise=3e-4))
tested("Simulated", plan)


def bench(**drive):
    return rcsim.devices.connect("virtual-bench", mask=plan.mask_, limits=[-2, 2], **drive)


# Run again, the script takes these steps from the file.
with rcsim.devices.record(bench(gain=0.5, offset=0), "first.h5") as device:
    tested("On the bench", regressor(rcsim.Hardware(device)))

twin = rcsim.bench.fit_twin("first.h5", nonlinearity="sine")
print(twin)

# Without the noise, the search would choose a drive so weak that the bench buries it.
noisy = regressor(twin.layer).set_params(layer__noise=twin.noise)
space = {"layer__input_gain": (0.05, 1.0, "log"), "layer__phase": (0.0, 1.0)}
tuned = rcsim.tune(noisy, u[:1500], y[:1500], space=space, trials=16)
tested("The tuned twin", tuned)

drive = twin.settings_for(tuned.layer)
with bench(**drive) as device:
    name = f"On the bench, with a gain of {drive['gain']:.2f} and an offset of {drive['offset']:.2f} V"
    tested(name, regressor(rcsim.Hardware(device)))
