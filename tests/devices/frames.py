"""The frames of docs/firmware.md, written without rcsim's own link."""

import struct
import zlib

from cobs import cobs

HELLO, RESET, RUN, GET_STATE, SET_STATE, GET_SIGNAL, LOAD_READOUT, USE_READOUT = range(1, 9)
REPLY, FAULT = 0x80, 0xFF


def word(value):
    return struct.pack("<I", value)


def sealed(contents):
    return b"\0" + cobs.encode(contents + word(zlib.crc32(contents))) + b"\0"


def frame(command, number, payload=b"", version=1):
    return sealed(struct.pack("<BBH", version, command, number) + payload)


def opened(data):
    """The contents of each frame. All must be sound."""
    decoded = [cobs.decode(part) for part in data.split(b"\0") if part]
    assert all(word(zlib.crc32(part[:-4])) == part[-4:] for part in decoded)
    return [part[:-4] for part in decoded]


def damaged(random, sound):
    """Noise, or a frame that is cut, changed, or too short to have a head."""
    at = random.randrange(2, len(sound) - 2)
    return random.choice(
        [
            random.randbytes(random.choice([1, 9, 700])),
            bytes([random.choice([1, 254, 255])]) * random.choice([3, 255, 256, 2000]),
            sound[:at],
            sound[at:],
            sound[:at] + bytes([sound[at] ^ 1 << random.randrange(8)]) + sound[at + 1 :],
            sealed(random.randbytes(random.randrange(4))),
        ]
    )
