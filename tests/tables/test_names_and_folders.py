"""Parts of paths as columns, the files of folders and archives, and their sample rates."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat, wavfile

from rcsim import read_table
from rcsim.tables.collecting import collect
from rcsim.tables.sources import read_tables

TABLE = "u,y\n0.5,1.5\n2.5,3.5\n"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, text=TABLE, rate=8000):
    (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".wav":
        wavfile.write(path, rate, np.array([0.25, -0.5, 0.125]))
    else:
        path.write_text(text)
    return path


@pytest.mark.parametrize(
    ("name", "pattern", "parts"),
    [
        ("7_ann_03.csv", "{digit}_{speaker}_{take}", {"digit": 7, "speaker": "ann", "take": "03"}),
        ("set/ann/walk.csv", "{person}/{label}", {"person": "ann", "label": "walk"}),
        ("set/ann/walk/1.csv", "{person}/{label}/*", {"person": "ann", "label": "walk"}),
        ("wave.1.x.csv", "{label}.*", {"label": "wave"}),
        ("wave.csv", "{label}.*", {"label": "wave"}),
        ("sit_down_3.csv", "{label}_{take:d}.csv", {"label": "sit_down", "take": 3}),
        ("walk12.csv", "{label}{take:d}", {"label": "walk", "take": 12}),
        ("run (0.5V).csv", "run ({level}V)", {"level": 0.5}),
    ],
)
def test_parts_of_a_path(name, pattern, parts):
    assert read_table(write(name), names=pattern).iloc[1].to_dict() == {"u": 2.5, "y": 3.5} | parts


@pytest.mark.parametrize(
    ("pattern", "error"),
    [
        ("{a}-{b}", r"sit_down_3.csv does not fit names='\{a\}-\{b\}'"),
        ("{a}_{b}", "a could be 'sit' or 'sit_down'"),
        ("{u}_*", "has a column 'u' already"),
        *((pattern, "is not allowed") for pattern in ("label", "{a}_{a}", "{a}_{b", "{}_{a}", "{a:s}")),
    ],
)
def test_a_pattern_that_does_not_settle_the_parts(pattern, error):
    with pytest.raises(ValueError, match=error):
        read_table(write("sit_down_3.csv"), names=pattern)


def test_parts_beside_numbered_columns_and_a_named_variable():
    savemat("ann_1.mat", {"u": np.arange(3.0), "v": np.arange(5.0)})
    assert read_table("ann_1.mat:u", names="{who}_*").to_dict("list") == {0: [0, 1, 2], "who": ["ann"] * 3}


@pytest.mark.parametrize("given", ["set", "set.zip"])
def test_a_folder_or_its_archive_is_one_frame(given):
    for name in ("2_bo.wav", "10_ann.wav", "README.txt", "list.csv", "settings.json", "._2_bo.wav"):
        write(f"set/{name}")
    shutil.make_archive("set", "zip", ".", "set")
    frame = read_table(given, names="{n}_{who}")
    assert frame.loc[1].to_dict("list") == {"x": [0.25, -0.5, 0.125], "n": [10] * 3, "who": ["ann"] * 3}
    assert [Path(file).name for file in frame.attrs["files"]] == ["2_bo.wav", "10_ann.wav"]
    assert frame.attrs["sample_interval"] == 1 / 8000 and "and 2 more" in frame.attrs["notes"][0]


def test_tables_stay_the_data_beside_a_drive_and_settings():
    for name in ("a.csv", "b.csv", "drive.wav", "a.json", "b.json"):
        write(f"set/{name}", '{"payload": 2.5}' if name.endswith("json") else TABLE)
    assert read_table("set")["u"].tolist() == [0.5, 2.5] * 2
    write("set/c.csv", TABLE.replace("y", "z"))
    with pytest.raises(ValueError, match=r"c\.csv has the columns 'u', 'z', but set/a\.csv has 'u', 'y'"):
        read_table("set")


def test_the_folders_in_an_archive_are_labels():
    write("set/idle/1.csv"), write("set/wave/1.csv")
    tables = read_tables([Path(shutil.make_archive("set", "zip", ".", "set"))])
    assert collect(tables, ["u"], [], are_labels=True).classes.tolist() == ["idle", "wave"]


def test_archives_that_cannot_be_read():
    np.save(write("set/a.csv").with_name("b.npy"), np.zeros(3))
    Path("set/a.csv").rename("set/a.npy")
    archive = Path(shutil.make_archive("set", "zip", "set"))
    with pytest.raises(ValueError, match=r"a\.npy is an array file.*Unpack"):
        read_table(archive)
    archive.write_bytes(archive.read_bytes()[:100])
    with pytest.raises(ValueError, match="does not open as a zip archive"):
        read_table(archive)


def test_files_of_two_rates_and_a_rate_that_is_wanted():
    one = read_tables([write("set/a.wav", rate=44100)])
    data = collect(one, ["x"], None, rate=44100.0)
    assert data.inputs.rate == data.windows(2, 1).inputs.rate == 44100
    assert collect(read_tables([write("a.csv")]), ["u"], None, rate=44100.0).inputs.rate is None
    with pytest.raises(ValueError, match=r"a\.wav has a sample rate of 44,100 Hz, but the model was trained on 8,000"):
        collect(one, ["x"], None, rate=8000.0)
    write("set/b.wav", rate=48000)
    with pytest.raises(ValueError, match=r"b\.wav has a sample rate of 48,000 Hz, but set/a\.wav has 44,100 Hz"):
        read_table("set")


def test_columns_of_time_show_the_rate_where_the_order_matters():
    def log(name, unit, step):
        return write(name, f"time [{unit}],u\n" + "".join(f"{n * step:g},{np.sin(n)}\n" for n in range(30)))

    tables = read_tables([log("a.csv", "s", 0.01), log("b.csv", "ms", 10.1), log("c.csv", "s", 0.02)])
    assert len(collect(tables[:2], ["u"], None, order_matters=True)) == 2
    assert len(collect(tables, ["u"], None)) == 3
    with pytest.raises(ValueError, match=r"c\.csv has a sample rate of 50 Hz, but a\.csv has 100 Hz"):
        collect(tables, ["u"], None, order_matters=True)
