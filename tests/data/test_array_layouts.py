"""Which way round arrays lie, MATLAB's structs and objects, patterns, codes for a gap, and Parquet."""

import io
import struct
from decimal import Decimal
from itertools import permutations
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.io import savemat

from rcsim import read_table
from tests.array_files import save_mat73

RANDOM = np.random.default_rng(0)
NOISE = RANDOM.normal(size=(5, 400, 2))
SMOOTH = NOISE.cumsum(axis=1)
AXES = ("sequences", "steps", "columns")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_the_axes_of_a_stack_are_given_or_shown_by_the_vectors_beside_it(order):
    stack, t, labels = NOISE.transpose(order), np.arange(400) / 8, np.array([1, 2, 1, 2, 2])
    save_mat73("alone.mat", {"X": stack}), savemat("beside.mat", {"X": stack, "t": t, "label": labels})
    assert_array_equal(read_table("alone.mat", axes=[AXES[axis] for axis in order]), NOISE.reshape(-1, 2))
    frame = read_table("beside.mat")
    assert_array_equal(frame, np.c_[NOISE.reshape(-1, 2), np.tile(t, 5), labels.repeat(400)])
    assert (frame.index[401], frame.attrs["sample_interval"]) == ((1, 1), 0.125)


def test_a_stack_alone_whose_steps_seem_to_lie_elsewhere_is_refused():
    savemat("first.mat", {"X": NOISE.transpose(1, 0, 2)})
    np.save("first.npy", SMOOTH.transpose(1, 0, 2)), np.save("last.npy", SMOOTH.mT)
    for name in ("first.mat", "first.npy", "last.npy"):
        with pytest.raises(ValueError, match=f"axes='{'sequences,columns,steps' if 'last' in name else 'steps,seq'}"):
            read_table(name)
    assert len(read_table("first.mat", axes="sequences,steps,columns").index.levels[0]) == 400
    for axes in ("steps,steps,columns", "sequences,columns", "steps,columns", "steps,runs,columns"):
        with pytest.raises(ValueError, match="axes="):
            read_table("first.npy", axes=axes)


def test_many_short_sequences_are_read_as_they_lie():
    windows = np.lib.stride_tricks.sliding_window_view(SMOOTH[0], 5, axis=0).mT
    for stack in (windows, NOISE.reshape(400, 5, 2), SMOOTH.reshape(100, 20, 2)):
        np.savez("a.npz", X=stack, y=stack[:, -1, 0])
        savemat("a.mat", {"X": stack, "y": np.arange(len(stack)) % 3})
        for frame in (read_table("a.npz:X"), read_table("a.npz"), read_table("a.mat")):
            assert_array_equal(frame.iloc[:, :2], stack.reshape(-1, 2))


def test_a_matrix_that_may_lie_on_its_side_is_refused_and_a_wide_table_is_not():
    for wide in (NOISE[..., 0], RANDOM.normal(size=(30, 400)).cumsum(axis=1)):
        np.save("a.npy", wide)
        with pytest.raises(ValueError, match=r"transpose=True.*axes='steps,columns'"):
            read_table("a.npy")
        assert_array_equal(read_table("a.npy", transpose=True), wide.T)
        assert_array_equal(read_table("a.npy", axes="steps,columns"), wide)
        assert_array_equal(read_table("a.npy", axes="sequences,steps").loc[1][0], wide[1])
        assert_array_equal(read_table("a.npy", row_sequences=False).loc[1, "x"], wide[1])
    np.save("a.npy", features := RANDOM.normal(size=(30, 400)))
    assert_array_equal(read_table("a.npy"), features)


def save_structs(version, fields):
    if version == 5:
        runs = np.empty(3, [(name, object) for name in fields])
        for place, run in enumerate(zip(*fields.values(), strict=True)):
            runs[place] = run
        return savemat("a.mat", {"run": runs})
    cells = {f"#refs#/{name}{at}": cell for name, each in fields.items() for at, cell in enumerate(each)}
    save_mat73("a.mat", cells)
    with h5py.File("a.mat", "r+") as file:
        file.create_group("run").attrs["MATLAB_class"] = np.bytes_("struct")
        for name in fields:
            file[f"run/{name}"] = np.array([[file[f"#refs#/{name}{at}"].ref] for at in range(3)], h5py.ref_dtype)


@pytest.mark.parametrize("version", [5, 7.3])
def test_an_array_of_structs_has_a_row_or_a_sequence_for_each(version):
    save_structs(version, fields := {"u": [1, 2, 3], "y": [2, 4, 6], "way": ["up", "down", "up"]})
    assert read_table("a.mat").to_dict("list") == fields
    save_structs(version, {"u": list(NOISE[:3, :, 0]), "way": fields["way"], "odd": [[1, 2], [1, 2, 3], [4, 5]]})
    frame = read_table("a.mat")
    assert frame.loc[1].to_dict("list") == {"u": NOISE[1, :, 0].tolist(), "way": ["down"] * 400}
    assert "odd, which is no matrix of one size" in frame.attrs["notes"][0]


@pytest.mark.filterwarnings("error")
def test_objects_in_a_workspace_are_left_out():
    def element(kind, data):
        return struct.pack("<II", kind, len(data)) + data + bytes(-len(data) % 8)

    savemat(ids := io.BytesIO(), {"x": np.uint32([[0xDD000000], [2], [1], [1], [1], [1]])})
    savemat("a.mat", {"u": NOISE[0, :, 0], "y": NOISE[0, :, 1]})
    with Path("a.mat").open("ab") as stream:
        for name in (b"port", b"scope"):
            words = b"".join(element(1, word) for word in (name, b"MCOS", b"serial"))
            stream.write(element(14, element(6, struct.pack("<II", 17, 0)) + words + ids.getvalue()[128:]))
    frame = read_table("a.mat")
    assert_array_equal(frame[["u", "y"]], NOISE[0])
    assert [note.split()[2] for note in frame.attrs["notes"]] == ["port,", "scope,"]


@pytest.mark.parametrize("save", [savemat, save_mat73])
def test_a_pattern_gives_the_same_names_in_every_file(save):
    u, y = NOISE[0].T
    save("a.mat", {"R07_ch1": u, "R07_ch2": y, "v1": y, "v2": u, "taps": u[:5]})
    for patterns in ("R*", "R??_ch[12]", ["R*_ch1", "R*_ch2"]):
        assert read_table("a.mat", variable=patterns).to_dict("list") == {"R_ch1": u.tolist(), "R_ch2": y.tolist()}
    assert read_table("a.mat:v*").columns.tolist() == ["v1", "v2"]
    with pytest.raises(ValueError, match=r"no dataset 'S\*'.*R07_ch1"):
        read_table("a.mat", variable="S*")


def test_codes_for_a_gap_follow_the_rule_of_text_files():
    u, levels = NOISE[0, :, 0].copy(), np.resize([-200, 0, 200], 400)
    u[[3, 9]] = -200, 77
    np.savez("a.npz", u=u, levels=levels), np.save("a.npy", np.c_[u, levels])
    pd.DataFrame({"u": u, "levels": levels}).to_parquet("a.parquet")
    for name in ("a.npz", "a.npy", "a.parquet"):
        for missing, row in ((None, 3), (77, 9)):
            with pytest.warns(UserWarning, match=f"Took {u[row]:g} for a gap") as caught:
                assert np.argwhere(read_table(name, missing=missing).isna()).tolist() == [[row, 0]]
            assert len(caught) == 1
        assert_array_equal(read_table(name, missing=False), np.c_[u, levels])


def test_parquet_keeps_its_types_its_gaps_and_its_time():
    given = {
        "u": np.float32([0.5, 1.5, np.nan]),
        "n": pd.array([1, None, 3], "Int64"),
        "on": [True, False, True],
        "gear": pd.Categorical(["low", None, "high"]),
        "price": [Decimal("1.25"), None, Decimal(2)],
        "lag": pd.to_timedelta([1, 2, 5], "ms"),
        "lists": [[1], [2, 3], []],
    }
    pd.DataFrame(given, pd.date_range("2024-01-01", periods=3, freq="250ms", tz="UTC")).to_parquet("a.parquet")
    frame = read_table("a.parquet")
    assert frame.drop(columns="time").astype(object).fillna("gap").to_dict("list") == {
        "u": [0.5, 1.5, "gap"],
        "n": [1, "gap", 3],
        "on": [1, 0, 1],
        "gear": ["low", "gap", "high"],
        "price": [1.25, "gap", 2],
        "lag": [0.001, 0.002, 0.005],
    }
    assert frame.attrs["sample_interval"] == 0.25
    assert "'lists'" in frame.attrs["notes"][0]
    Path("a.parquet").write_bytes(Path("a.parquet").read_bytes()[:-20])
    with pytest.raises(ValueError, match="damaged, or no Parquet file"):
        read_table("a.parquet")


def test_parquet_without_its_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(Exception, match=r"^pyarrow is not installed \(in rcsim's extra parquet\)\. Run: pip install"):
        read_table("a.parquet")
