"""A result replaces an earlier result, and no other file."""

from pathlib import Path

import numpy as np
import pytest

import rcsim
from rcsim.data.results import save_csv, save_npy

U = np.random.default_rng(0).normal(size=300)
COLUMNS = [("time, s", np.arange(3)), ("=y", np.ones(3))]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "content", [b"u,y\n1,2\n", b'"time, s",\'=y,z\n', b'"time, s",\'=yz\n', b'"time, s"\n', b"\0\xff\r\0"]
)
def test_a_table_replaces_no_other_file_unless_forced(content):
    Path("out.csv").write_bytes(content)
    with pytest.raises(ValueError, match=r"not a table with the header.*force=True"):
        save_csv("out.csv", COLUMNS)
    assert Path("out.csv").read_bytes() == content
    save_csv("out.csv", COLUMNS, force=True)
    assert Path("out.csv").read_text().endswith("2,1.0\n")


@pytest.mark.parametrize("content", [b"", b'"time, s",\'=y\n9,9\n', b'\xef\xbb\xbf"time, s","\'=y"\r\n'])
def test_a_table_replaces_an_empty_file_or_an_earlier_result(content):
    Path("out.csv").write_bytes(content)
    Path("data.csv").write_text("u,y\n1,2\n")
    save_csv("out.csv", COLUMNS, inputs=["data.csv"])
    assert Path("out.csv").read_text().endswith("2,1.0\n")


def test_data_with_the_header_of_the_result_is_kept():
    save_csv("monday.csv", COLUMNS), save_csv("tuesday.csv", COLUMNS)
    for name, cause in {"monday.csv": "may be data", "tuesday.csv": "read as an input"}.items():
        with pytest.raises(ValueError, match=cause):
            save_csv(name, COLUMNS, inputs=["tuesday.csv"])


@pytest.mark.parametrize("old", [np.zeros((3, 3)), np.zeros(3), np.zeros((3, 2), "f4"), np.zeros((3, 2, 2)), None])
def test_an_array_replaces_no_other_file_unless_forced(old):
    Path("out.npy").write_text("notes") if old is None else np.save("out.npy", old)
    before = Path("out.npy").read_bytes()
    with pytest.raises(ValueError, match=r"not an array of float64 with 2 columns.*force=True"):
        save_npy("out.npy", COLUMNS)
    assert Path("out.npy").read_bytes() == before
    save_npy("out.npy", COLUMNS, force=True)
    assert np.load("out.npy").tolist() == [[0, 1], [1, 1], [2, 1]]


def test_labels_replace_labels_of_any_length():
    save_npy("out.npy", [("label", np.array(["a"]))])
    save_npy("out.npy", [("label", np.array(["longer", "b"]))])
    assert np.load("out.npy").tolist() == ["longer", "b"]


def test_predict_replaces_its_earlier_result_but_no_numbered_neighbour_of_its_input():
    model = rcsim.Regressor(rcsim.Identity(), precision="float64").fit(U, 2 * U)
    np.save("day1.npy", U), np.save("day2.npy", U[:100]), np.save("table.npy", np.ones((5, 2)))
    model.predict("day1.npy", out="out.npy"), model.predict("day2.npy", out="out.npy")
    assert len(np.load("out.npy")) == 100
    for out in ("day1.npy", "day2.npy", "table.npy"):
        before = Path(out).read_bytes()
        with pytest.raises(ValueError, match="force=True"):
            model.predict("day2.npy", out=out)
        assert Path(out).read_bytes() == before
