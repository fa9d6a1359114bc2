"""HDF5 gives a number for whatever was never written, and packed numbers as they are stored."""

import subprocess
import sys
from pathlib import Path

import dask.array as da
import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rcsim
from rcsim import read_table

U, Y = np.random.default_rng(0).normal(size=(2, 400))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def linear():
    return rcsim.Regressor(rcsim.Identity(), rcsim.Ridge(1e-9), precision="float64")


def until(values, end):
    return np.where(np.arange(len(values)) < end, values, np.nan)


@pytest.mark.parametrize(
    "storage",
    [{}, {"chunks": (100,)}, {"chunks": (64,), "compression": "gzip"}, {"maxshape": (None,)}, {"fillvalue": -1}],
)
@pytest.mark.parametrize("end", [0, 200, 250])
def test_rows_that_were_never_written_are_gaps(storage, end):
    with h5py.File("a.h5", "w") as file:
        file["t"] = np.arange(400)
        for name, values in {"u": U, "y": Y}.items():
            file.create_dataset(name, (400,), "f8", **storage)[:end] = values[:end]
    with pytest.warns(UserWarning, match="never written"):
        frame = read_table("a.h5")
    assert_array_equal(frame[["u", "y"]].T, [until(U, end), until(Y, end)])
    assert read_table("a.h5", missing=False)["u"].iloc[-1] == storage.get("fillvalue", 0)
    with h5py.File("a.h5") as file:
        for X in ("a.h5:u", file["u"]):
            with pytest.warns(UserWarning, match="never"), pytest.raises(ValueError, match=f"NaN in row {end}"):
                linear().fit(X, Y)


def test_chunks_in_the_middle_whole_numbers_and_records():
    with h5py.File("a.h5", "w") as file:
        counts = file.create_dataset("counts", (400, 2), "i2", chunks=(100, 1))
        counts[:100], counts[100:, 0], counts[300:, 1] = 0, 5, 7
        records = file.create_dataset("records", (400,), [("n", "i4"), ("u", "f8")])
        records[:250] = np.rec.fromarrays([np.arange(250), U[:250]], records.dtype)
    with pytest.warns(UserWarning, match="never written"):
        assert_array_equal(read_table("a.h5:counts")[::100], [[0, 0], [5, np.nan], [5, np.nan], [5, 7]])
        assert_array_equal(read_table("a.h5:records")["u"], until(U, 250))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("storage", [{}, {"chunks": True}])
def test_a_signal_that_falls_silent_keeps_its_zeros(storage):
    burst, spikes = np.nan_to_num(until(U, 300)), np.nan_to_num(until(np.abs(U) > 1, 300))
    for arrays in ({"u": burst}, {"u": burst, "v": 2 * burst, "y": Y}, {"a": spikes, "b": spikes}, {"u": 0 * U}):
        with h5py.File("a.h5", "w") as file:
            for name, values in arrays.items():
                file.create_dataset(name, data=values, **storage)
        assert_array_equal(read_table("a.h5").T, list(arrays.values()))


@pytest.mark.parametrize("parts", [(np.s_[:200], np.s_[200:]), (np.s_[::2], np.s_[1::2])])
def test_a_missing_source_of_a_virtual_dataset_is_a_gap(parts):
    Path("run").mkdir()
    layout, values = h5py.VirtualLayout((400,), "f8"), np.where(np.arange(400) == 10, 0, U)
    for number, part in enumerate(parts):
        with h5py.File(f"run/{number}.h5", "w") as file:
            file["u"] = values[part]
        layout[part] = h5py.VirtualSource(f"{number}.h5", "u", (200,))
    with h5py.File("run/all.h5", "w") as file:
        file.create_virtual_dataset("u", layout)
    frame = read_table("run/all.h5")
    assert (frame[0].tolist(), frame.attrs["notes"]) == (values.tolist(), [])
    Path("run/1.h5").unlink()
    values[parts[1]] = np.nan
    with pytest.warns(UserWarning, match="source file is missing"):
        assert_array_equal(read_table("run/all.h5")[0], values)


def test_packed_values_are_unpacked_for_every_caller():
    codes = np.int16(U * 1000)
    with h5py.File("a.h5", "w") as file:
        file["u"], file["holed"] = codes, np.where(np.arange(400) == 7, -32767, codes)
        for each in file.values():
            each.attrs.update(scale_factor=0.01, add_offset=[20.0], _FillValue=np.int16(-32767))
    values = codes * 0.01 + 20
    assert_array_equal(read_table("a.h5")["holed"], np.where(np.arange(400) == 7, np.nan, values))
    with h5py.File("a.h5") as file:
        for X in ("a.h5:u", file["u"]):
            assert_allclose(linear().fit(X, values).predict(values), values)


def test_masked_values_of_a_stored_array_are_gaps():
    with pytest.raises(ValueError, match="NaN in row 7"):
        linear().fit(da.ma.masked_equal(da.from_array(U), U[7]), Y)


def test_links_are_followed_and_give_no_second_column():
    with h5py.File("other.h5", "w") as file:
        file["w"] = -U
    with h5py.File("a.h5", "w") as file:
        file["raw/adc/0"], file["raw/adc/1"] = U, Y
        file["data/u"], file["data/y"] = h5py.SoftLink("/raw/adc/0"), h5py.SoftLink("/raw/adc/1")
        file["data/w"], file["data/lost"] = h5py.ExternalLink("other.h5", "w"), h5py.SoftLink("/nowhere")
        file["data/loop"] = h5py.SoftLink("/data")
    for frame in (read_table("a.h5:/data"), read_table("a.h5")):
        assert frame.to_dict("list") == {"u": U.tolist(), "w": (-U).tolist(), "y": Y.tolist()}
        assert "/data/lost, which is a link" in frame.attrs["notes"][0]


@pytest.mark.parametrize("more", ["", ", libver='latest'"])
def test_a_file_that_another_program_writes_is_not_called_damaged(more, monkeypatch):
    monkeypatch.delenv("HDF5_USE_FILE_LOCKING", raising=False)
    code = f"import h5py; f = h5py.File('a.h5', 'w'{more}); f['u'] = [1, 2]; f.flush(); "
    code += "f.swmr_mode = True; " * bool(more) + "print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        with pytest.raises(ValueError, match="is open in another program"):
            read_table("a.h5")
        writer.communicate(b"\n")
    assert read_table("a.h5")[0].tolist() == [1, 2]


def test_a_filter_that_is_not_installed_is_named():
    with h5py.File("a.h5", "w") as file:
        packed = file.create_dataset("u", (400,), "f8", chunks=(400,), compression=511, allow_unknown_filter=True)
        packed.id.write_direct_chunk((0,), b"packed")
        file["y"] = Y
    assert read_table("a.h5:y")[0].tolist() == Y.tolist()
    with h5py.File("a.h5") as file:
        for action in (lambda: read_table("a.h5"), lambda: linear().fit(file["u"], Y)):
            with pytest.raises(ValueError, match=r"/u compressed with the filter 511.*pip install hdf5plugin"):
                action()
