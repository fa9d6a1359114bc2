"""What a step costs on the Cortex-M4, and what a bench's faults cost in accuracy. Needs the toolchains in .ci/run."""

import warnings
from dataclasses import replace

from tables import table

import rcsim
from rcsim import ESN, DelayLine, Fixed, Hardware, Identity, RandomLayer, Regressor, bench, devices
from rcsim.component import one_line

u, y = rcsim.datasets.narma(5000, random_state=0)
PERFECT = {"latency": 0, "jitter": 0, "ppm": 0}


def costs():
    dense = [(ESN(100, density=1.0), precision) for precision in (Fixed(16), Fixed(12), Fixed(8), "float32")]
    others = (ESN(100), ESN(100, topology="ring"), DelayLine(100), RandomLayer(100))
    for layer, precision in [*dense, *((layer, Fixed(16)) for layer in others)]:
        model = Regressor(layer, precision=precision, random_state=0).fit(u, y)
        with devices.connect("cortex-m4-qemu", model) as device:
            result = devices.verify(device, model, u)
        assert result.passed, result
        yield [
            f"`{one_line(layer)}`",
            f"`{precision}`",
            *(f"{n:,}" for n in (result.instructions, result.flash, result.ram)),
        ]


def trained(**settings):
    with devices.connect("virtual-bench", **settings) as device:
        model = Regressor(Hardware(device)).fit(u[:3000], y[:3000])
        return 1 - model.score(u[3000:], y[3000:], warmup=u[2900:3000])


def without_clock_correction():
    with devices.connect("virtual-bench") as device:
        capture = device.capture(waveform := bench.waveform(u))
    states = bench.states(capture, waveform, alignment=replace(bench.align(capture, waveform), ppm=0), check=False)
    return 1 - Regressor(Identity(), direct=False).fit(states[200:3000], y[200:3000]).score(states[3000:], y[3000:])


def faults():
    yield "No latency, and one clock", trained(**PERFECT)
    yield "Unknown latency, and clocks 100 ppm apart", trained()
    yield "The same in one capture, without the clock correction", without_clock_correction()
    yield "A gain that drifts by 1% in 1,000 steps", trained(gain_drift=0.01)
    yield "The same with `recalibrate=False`", trained(gain_drift=0.01, recalibrate=False)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    table(["Layer", "Precision", "Instructions a step", "Flash (bytes)", "RAM (bytes)"], list(costs()))
    table(["The virtual bench with", "Test NMSE"], [[name, f"{error:.3g}"] for name, error in faults()])
