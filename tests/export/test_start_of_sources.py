"""C, firmware and Verilog begin in the network's start state."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import rcsim
from rcsim import Fixed, devices
from rcsim.export.verilog.core import verilog_core
from rcsim.files import install
from tests import toolchains
from tests.devices.boards import Board, compiled, written
from tests.export.models import REMEMBERING, U, released, started, trained
from tests.marks import slow

pytestmark = [pytest.mark.needs("cc", "gcc"), pytest.mark.filterwarnings("ignore::rcsim.OverflowWarning")]


@pytest.fixture(scope="module", params=["float32", Fixed(16), *slow(Fixed(8))], ids=str)
def model(request):
    return started(trained(REMEMBERING, request.param))


def test_c_begins_there_with_a_reset_and_without(model, tmp_path):
    report = model.export(tmp_path, "c", U[:30], name="m")
    assert report.passed
    source = (tmp_path / "m_check.c").read_text()
    (tmp_path / "m_check.c").write_text(source.replace("m_reset(state);", "", 1))
    (tmp_path / "size.c").write_text(
        f'#include "m.h"\ntypedef char fits[sizeof(m_state) == {report.memory} ? 1 : -1];\n'
    )
    assert toolchains.c_self_check(tmp_path).startswith("PASS")


def test_a_boards_state_counts_from_there(model, tmp_path):
    stream, allowed = model.stream(), 1e-3 * (model.precision == "float32")
    with (
        Board(compiled(written(model, tmp_path))) as board,
        board.connect(model) as device,
    ):
        assert not device.state.any()
        device.run(U[:20]), stream.run(U[:20])
        assert_allclose(device.state, stream.state, atol=allowed)
        device.state = np.zeros(len(stream.state))
        assert_allclose(device.run(U[:5]), model.predict(U[:5]), atol=allowed)
        device.state = stream.state
        assert_allclose(device.run(U[:5]), stream.run(U[:5]), atol=allowed)
        device.close()
        with pytest.raises(devices.DeviceError, match="holds another model"):
            board.connect(trained(REMEMBERING, model.precision))


@pytest.mark.needs("iverilog", "verilator")
@pytest.mark.parametrize(("bits", "multipliers"), [(16, 3), *slow((8, 1), (32, 2))])
def test_verilog_begins_there_in_as_many_cycles(bits, multipliers, tmp_path):
    model = trained(REMEMBERING, Fixed(bits))
    plain, begun = (
        verilog_core(each.network_, each.signature_, "m", multipliers, U[:12]) for each in (model, started(model))
    )
    assert plain.costs.cycles == begun.costs.cycles
    assert plain.files["m_outputs.hex"] != begun.files["m_outputs.hex"]
    install(tmp_path, begun.content)
    assert toolchains.test_bench(tmp_path).startswith("PASS")
    toolchains.lint(tmp_path)


@pytest.mark.parametrize("kind", ["float", "fixed"])
def test_firmware_of_the_first_release_still_runs_its_model_and_loads_readouts(kind, narma, tmp_path):
    model, (u, y) = rcsim.load(released(tmp_path) / f"{kind}.h5"), (each[:300] for each in narma)
    retrained = model.refit(u, 0.8 - y)
    with (
        Board(compiled(tmp_path / f"{kind}-firmware")) as board,
        board.connect(model) as device,
    ):
        assert devices.verify(device, model, u).passed
        device.load_readout(retrained)
        assert devices.verify(device, retrained, u).passed
        assert not devices.verify(device, model, u).passed
