"""The same numbers in .npy, .npz, MATLAB and HDF5 files give the table of the CSV file."""

import io
import zipfile

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat
from scipy.sparse import eye_array

import rcsim
from rcsim import read_table
from tests.array_files import save_mat73

RANDOM = np.random.default_rng(0)
T, U, X = np.arange(40) / 8, RANDOM.normal(size=40), RANDOM.normal(size=(40, 2))
CLEAN = pd.DataFrame({"t": T, "u": U, "X0": X[:, 0], "X1": X[:, 1]})


def save_hdf5(path, variables):
    with h5py.File(path, "w") as file:
        file.update(variables)


WRITERS = {
    "a.npz": lambda path, variables: np.savez_compressed(path, **variables),
    "a.h5": save_hdf5,
    "rows.mat": savemat,
    "columns.mat": lambda path, variables: savemat(path, variables, oned_as="column", do_compression=True),
    "v73.mat": save_mat73,
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", WRITERS)
def test_variables_of_one_length_stand_side_by_side(name):
    for matrix in (X, X.T):
        WRITERS[name](name, {"t": T, "u": U, "X": matrix, "gain": 3.0})
        frame = read_table(name)
        pd.testing.assert_frame_equal(frame, CLEAN, check_like=True)
        assert frame.attrs["sample_interval"] == 0.125
        assert "gain" in frame.attrs["notes"][0]


@pytest.mark.parametrize("name", WRITERS)
def test_variables_of_other_lengths_must_be_named(name):
    WRITERS[name](name, {"X": X, "u": U, "taps": U[:5], "fs": 250})
    with pytest.raises(ValueError, match=r"different lengths.*taps \(5,\).*variable="):
        read_table(name)
    for frame in (read_table(name, variable="X"), read_table(f"{name}:X"), read_table(f"{name}:/X")):
        pd.testing.assert_frame_equal(frame, pd.DataFrame(X))
    frame = read_table(name, variable=["u", "X", "fs"])
    pd.testing.assert_frame_equal(frame, CLEAN[["u", "X0", "X1"]])
    assert frame.attrs["sample_interval"] == 0.004
    with pytest.raises(ValueError, match=r"no dataset 'x'.*taps"):
        read_table(name, variable="x")


@pytest.mark.parametrize("name", WRITERS)
def test_a_stack_keeps_its_axes_and_fit_takes_the_names(name):
    stack = np.random.default_rng(1).normal(size=(4, 30, 2))
    WRITERS[name](name, {"stack": stack, "turned": stack.mT, "X": X, "u": U})
    for frame in (read_table(f"{name}:stack"), read_table(f"{name}:turned", transpose=True)):
        assert np.array_equal(frame.to_numpy(), stack.reshape(-1, 2))
        assert frame.index[31] == (1, 1)
    stored, plain = (
        rcsim.Regressor(rcsim.Identity(), random_state=0).fit(*data) for data in [(f"{name}:X", f"{name}:u"), (X, U)]
    )
    np.testing.assert_allclose(stored.predict(f"{name}:stack"), plain.predict(stack), atol=1e-9)


def test_matlab_structs_text_and_what_is_no_array():
    words = np.array(["up", "down"] * 20)
    run = {"u": U, "cells": words.astype(object), "chars": words, "title": "cold run"}
    savemat("a.mat", {"run": run, "W": eye_array(40, format="csc")})
    frame = read_table("a.mat")
    assert frame.to_dict("list") == {"u": U.tolist(), "cells": words.tolist(), "chars": words.tolist()}
    assert "W, which is no numeric MATLAB array" in frame.attrs["notes"][0]
    assert read_table("a.mat:run.u")[0].tolist() == U.tolist()
    save_mat73("b.mat", {"run/u": U, "run/title": "forty characters, that are no samples...", "run/t": T})
    assert read_table("b.mat:run").to_dict("list") == {"t": T.tolist(), "u": U.tolist()}
    assert read_table("b.mat:run.u")[0].tolist() == U.tolist()
    np.savetxt("ascii.mat", X), savemat("v4.mat", {"X": X}, format="4")
    assert np.array_equal(read_table("ascii.mat"), X) and np.array_equal(read_table("v4.mat"), X)


def test_pickles_and_claimed_sizes_are_refused():
    np.save("objects.npy", np.array([{}, {}])), np.savez("objects.npz", x=np.array([{}, {}]))
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (10**11, 2)})
    with zipfile.ZipFile("claims.npz", "w") as archive, open("claims.npy", "wb") as stream:  # noqa: PTH123
        archive.writestr("x.npy", header.getvalue()), stream.write(header.getvalue())
    savemat(image := io.BytesIO(), {"x": np.empty((3, 5), object) == 0})
    with open("claims.mat", "wb") as stream:  # noqa: PTH123
        stream.write(image.getvalue().replace(np.int32([3, 5]).tobytes(), np.int32([2**30, 2**30]).tobytes()))
    with h5py.File("claims.h5", "w") as file:
        for name, shape in {"long": (10**13, 2), "wide": (2, 10**10), "many": (10**12, 2, 2)}.items():
            file.create_dataset(name, shape, "f8", chunks=True)
        file.create_group("frame").attrs["pandas_type"] = "frame"
        file["frame/block0_values"] = X
    for name, message in {
        "objects.npy": "Python objects",
        "objects.npz": "pickled",
        "claims.npy": "no whole .npy file",
        "claims.npz": "claims 1,600,000,000,000 bytes",
        "claims.mat": "claims",
        "claims.h5:long": "GB of memory",
        "claims.h5:wide": "the limit is 100,000",
        "claims.h5:many": "GB of memory",
        "claims.h5:frame": "pandas' own layout",
    }.items():
        with pytest.raises(ValueError, match=message):
            read_table(name)


@pytest.mark.parametrize("name", WRITERS)
def test_a_truncated_file_is_refused(name, tmp_path):
    WRITERS[name](name, {"X": X})
    whole = (tmp_path / name).read_bytes()
    for length in range(0, len(whole) - 8, len(whole) // 7):
        (tmp_path / name).write_bytes(whole[:length])
        with pytest.raises(ValueError, match=name):
            read_table(name)
