"""Find the fewest bits that predict a chaotic series well enough, and write that model as a Verilog core."""

import rcsim

series = rcsim.datasets.mackey_glass(2500)
model = rcsim.Regressor(rcsim.ESN(40), horizon=5, random_state=0)

study = rcsim.word_length_study(model, series, series, bits=(6, 8, 12), seeds=1, trials=20)
print(study)
study.save("word-lengths.html")

small = study.smallest(max_error=0.02)
error = study.test_error(small)
print(f"{small.precision} has a test NMSE of {error:.2g}")
small.save("forecaster.h5")

# The folder is written only if Verilator gives the simulator's bits for every step. It has a test bench too.
report = small.export("rtl", "verilog", data=series, name="forecaster", multipliers=4)
print(report)
