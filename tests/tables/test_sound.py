"""Sound files, against the samples that the standard library's wave module and SciPy wrote."""

import sys
import tracemalloc
import wave

import numpy as np
import pytest
import soundfile
from scipy.io import wavfile

from rcsim import read_table
from rcsim.tables import sound
from rcsim.tables.collecting import collect
from rcsim.tables.sources import read_tables

CODES = np.random.default_rng(0).integers(-128, 128, (3000, 2))
TONE = 0.5 * np.sin(np.arange(40_000) / 10)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("size", [1, 2, 3, 4])
@pytest.mark.parametrize("names", [["x"], ["x0", "x1"]])
def test_full_scale_is_one_at_every_word_length(size, names):
    codes = CODES[:, : len(names)]
    words = (codes + 128 if size == 1 else codes << 8 * (size - 1)).astype("<i4", order="C")
    with wave.open("a.WAV", "wb") as file:
        file.setparams((len(names), size, 44100, 0, "NONE", ""))
        file.writeframes(words.view("u1").reshape(-1, 4)[:, :size].tobytes())
    frame = read_table("a.WAV")
    assert (list(frame), frame.attrs["sample_interval"]) == (names, 1 / 44100)
    assert np.array_equal(frame, codes / 128)


def test_floats_flac_and_ogg():
    wavfile.write("a.wav", 8000, np.float32(CODES / 128))
    soundfile.write("a.flac", np.int16(CODES << 8), 8000)
    soundfile.write("a.ogg", TONE, 8000)
    assert np.array_equal(read_table("a.wav"), CODES / 128) and np.array_equal(read_table("a.flac"), CODES / 128)
    assert np.abs(read_table("a.ogg")["x"] - TONE).max() < 0.05


@pytest.mark.parametrize("kind", ["wav", "flac", "ogg"])
def test_a_broken_file_is_named_with_its_fault(tmp_path, kind):
    soundfile.write(path := tmp_path / f"a.{kind}", CODES.repeat(20, axis=0) / 128, 8000)
    whole = path.read_bytes()
    faults = {b"": "is empty", b"u,y\n1,2\n": "no sound file", whole[: len(whole) // 2]: "(cut short|damaged)"}
    for content, fault in faults.items():
        path.write_bytes(content)
        with pytest.raises(ValueError, match=rf"a\.{kind} .*{fault}"):
            read_table(path)


def test_a_header_without_samples():
    wavfile.write("a.wav", 8000, np.zeros(0, np.int16))
    with pytest.raises(ValueError, match="holds no samples"):
        read_table("a.wav")


def test_a_file_that_was_recorded_through_a_pipe(tmp_path):
    wavfile.write(path := tmp_path / "a.wav", 8000, np.int16(CODES << 8))
    path.write_bytes(path.read_bytes()[:40] + b"\xff" * 4 + path.read_bytes()[44:])
    assert np.array_equal(read_table(path), CODES / 128)


def test_without_soundfile_the_error_names_the_extra(monkeypatch):
    wavfile.write("a.wav", 8000, TONE)
    monkeypatch.setitem(sys.modules, "soundfile", None)
    with pytest.raises(Exception, match=r"extra sound\). Run: pip install soundfile"):
        read_table("a.wav")


@pytest.mark.parametrize("kind", ["wav", "flac", "ogg"])
def test_a_long_file_is_read_in_blocks(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(sound, "LOADED_VALUES", 100)
    soundfile.write(path := tmp_path / f"1500_a.{kind}", TONE, 8000)
    data, whole = collect(read_tables([path], "{rpm}_*"), ["x"], ["rpm"]), soundfile.read(path)[0]
    assert data.inputs.is_lazy and data.inputs.rate == 8000
    for rows in (np.s_[:10], np.s_[12_345:23_456], np.s_[-50:]):
        assert np.array_equal(data.inputs.values[rows][:, 0], whole[rows])
        assert (data.targets[rows] == 1500).all()


def test_a_long_file_is_in_memory_once():
    wavfile.write("a.wav", 8000, np.zeros((2**20, 2), np.int16))
    tracemalloc.start()
    try:
        frame = read_table("a.wav")
        assert tracemalloc.get_traced_memory()[1] < 1.2 * 8 * frame.size
    finally:
        tracemalloc.stop()
