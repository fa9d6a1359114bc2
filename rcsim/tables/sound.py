"""WAV, FLAC and OGG files as tables with a column for each channel, in which full scale is 1."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rcsim import checks, toolchains
from rcsim.network import Array
from rcsim.network.rows import made
from rcsim.tables.array_tables import LOADED_VALUES, ArrayTable
from rcsim.tables.gaps import Missing

SOUND_SUFFIXES = (".wav", ".flac", ".ogg")
# libsndfile reads a file that was cut short, and only logs that.
_CUT_SHORT = re.compile(r"^data : (\d+) \(should be|lacks an end-of-stream", re.MULTILINE)
# A recorder that writes to a pipe cannot go back to its header, so it claims at least this many bytes.
_ENDLESS = 0x7FFF0000


def load_sound(path: Path, content: bytes | None, missing: Missing, is_loaded: bool | None) -> ArrayTable:
    """Unless `is_loaded` settles it, a short file is loaded and a long one is read in blocks."""
    with _opened(path, content) as file:
        frames, channels, rate, is_ogg = file.frames, file.channels, file.samplerate, file.format == "OGG"
        if any(int(claimed or 0) < _ENDLESS for claimed in _CUT_SHORT.findall(file.extra_info)):
            raise ValueError(f"{path} is cut short after {frames:,} samples. Copy it again, or leave it out.")
        if not frames:
            raise ValueError(f"{path} holds no samples. Leave it out.")

    def read(rows: slice) -> Array:
        with _opened(path, content) as file:
            file.seek(rows.start)
            values = file.read(rows.stop - rows.start, always_2d=True)
        if len(values) < rows.stop - rows.start:
            raise ValueError(f"{path} is damaged: some of its {frames:,} samples cannot be decoded. Leave it out.")
        return values

    is_loaded = frames * channels <= LOADED_VALUES if is_loaded is None else is_loaded
    if is_loaded or is_ogg:
        checks.require_memory(8 * frames * channels, f"The sound in {path}", "A command reads WAV and FLAC in blocks.")
    # A seek into the last page of an OGG file lands on the wrong sample, so that is decoded in one go.
    values = made(frames, read(slice(0, frames)).__getitem__ if is_ogg else read, not is_loaded)
    return ArrayTable.of_channels(path, values, 1 / rate, False if missing is None else missing)


@contextmanager
def _opened(path: Path, content: bytes | None) -> Iterator[Any]:
    soundfile = toolchains.package("soundfile")
    with path.open("rb") if content is None else io.BytesIO(content) as stream:
        try:
            with soundfile.SoundFile(stream) as file:
                yield file
        except soundfile.LibsndfileError as error:
            fault = f"damaged, or no sound file: {error.error_string}" if stream.seek(0, io.SEEK_END) else "empty."
            raise ValueError(f"{path} is {fault}") from None
