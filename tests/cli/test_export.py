from pathlib import Path

import pytest


def case(options, *tools):
    return pytest.param(options, marks=pytest.mark.needs(*tools))


@pytest.fixture
def rcsim_(rcsim_, model_file):
    for name, bits in (("float", ""), ("fixed", "--bits 12")):
        Path(f"{name}.h5").write_bytes(model_file(f"series.csv --target y --units 20 --set input_scaling=1 {bits}"))
    return rcsim_


@pytest.mark.parametrize(
    "options",
    [
        case("float.h5 --set runtime=openvino", "openvino"),
        case("fixed.h5 --set runtime=tract", "tract"),
        case("float.h5 --to onnx-int8"),
        case("float.h5 --to ethos-u --set profile=u65 --set macs=512", "litert", "vela"),
        case("float.h5 --to c", "cc"),
        case("fixed.h5 --to c --set name=narma", "cc"),
        case("fixed.h5 --to verilog --set multipliers=4", "verilator"),
    ],
)
def test_each_target(options, rcsim_):
    report = rcsim_.json(f"export {options} --data series.csv -o out")
    assert (report["passed"], report["checked"], report["steps"]) == (True, True, 1000)
    assert min(report["size"], report["memory"], report["operations"], report["constants"]) > 0
    assert (report["nmse"] is not None) == ("int8" in options or "ethos" in options)
    assert Path("out").is_dir() == ("--to c" in options or "verilog" in options)


def test_int8_takes_the_labels_of_sequences_from_the_data(rcsim_):
    rcsim_("train tones.csv --target pitch --classify --pool mean --sequence take --units 30 -o tones.h5")
    assert rcsim_.json("export tones.h5 --to onnx-int8 --data tones.csv -o out")["accuracy"] > 0.9


def test_a_file_that_is_no_graph_is_replaced_only_with_force(rcsim_):
    before = Path("series.csv").read_bytes()
    assert "--force" in rcsim_("export float.h5 -o series.csv", 2).stderr
    assert Path("series.csv").read_bytes() == before
    for options in ("--force", ""):
        assert rcsim_.json(f"export float.h5 -o series.csv {options}")["passed"]


def test_a_refusal_has_the_alternative(rcsim_):
    assert "--bits" in " ".join(rcsim_("export float.h5 --to verilog -o out", 2).stderr.split())
    assert "multipliers" in rcsim_("export fixed.h5 --to verilog --set multiplier=2 -o out", 2).stderr
    assert not Path("out").exists()
    assert "--data" in rcsim_("export float.h5 --to onnx-int8 -o out", 2).stderr
