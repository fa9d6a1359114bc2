"""Draws docs/picture.png, for the README, from a forecast and a word-length study."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import rcsim

# Middle tones on a clear ground, which show on light and on dark pages.
GREY, BLUE, ORANGE, GREEN = "#7d8590", "#2f81f7", "#db6d28", "#2ea043"
LYAPUNOV_TIME = 1 / 0.906 / 0.02


def draw_forecast(axes):
    series = rcsim.datasets.lorenz(5850)
    past, future = series[:5000], series[5000:]
    layer = rcsim.ESN(200, spectral_radius=0.4, input_scaling=0.3, bias_scaling=1)
    forecast = rcsim.Regressor(layer, horizon=1, random_state=0).fit(past, past).forecast(past, len(future))
    time = np.arange(len(future)) / LYAPUNOV_TIME
    axes.plot(time, future[:, 0], color=GREY, linewidth=2.6, label="truth")
    axes.plot(time, forecast[:, 0], color=BLUE, linewidth=1.2, label="forecast")
    axes.set(title="Lorenz in closed loop, 200 units in float32", xlabel="Lyapunov times", ylabel="x", ylim=(-20, 26))
    axes.legend(loc="upper left", ncols=2)


def draw_study(axes):
    series = rcsim.datasets.mackey_glass(4000)
    model = rcsim.Regressor(rcsim.ESN(100), horizon=20, random_state=0)
    table = rcsim.word_length_study(model, series, series, bits=(6, 8, 10, 12, 16), seeds=3, trials=24).table
    for method, colour, marker in (("rounded", ORANGE, "^"), ("refit", GREEN, "s"), ("retuned", BLUE, "o")):
        rows = table[table["method"] == method]
        axes.semilogy(rows["bits"], rows["error"], color=colour, marker=marker, markersize=4, label=method)
    axes.axhline(table[table["method"] == "float"]["error"].item(), color=GREY, linestyle="--", label="float32")
    axes.set(title="Mackey-Glass 20 steps ahead, 100 units", xlabel="Bits", ylabel="Test NMSE", xticks=rows["bits"])
    axes.legend()


if __name__ == "__main__":
    plt.rcParams |= dict.fromkeys(
        ["text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"], GREY
    )
    plt.rcParams |= {"axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False, "font.size": 11}
    plt.rcParams["axes.titlesize"] = 11
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.2), width_ratios=(3, 2), layout="constrained")
    draw_forecast(left)
    draw_study(right)
    figure.savefig(Path(__file__).parents[1] / "docs" / "picture.png", dpi=120, transparent=True)
