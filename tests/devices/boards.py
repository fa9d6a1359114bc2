"""The firmware as a program of the host, behind a pseudo-terminal and a cable that can misbehave."""

import os
import select
import subprocess
import threading
import tty
from contextlib import suppress

import numpy as np

from rcsim import devices
from rcsim.export.c.firmware import firmware
from rcsim.files import install
from tests import toolchains

PORT = """
#include <stdio.h>
#include <stdlib.h>
#include "rcsim_firmware.h"
uint8_t rcsim_read_byte(void) { const int byte = getchar(); if (byte < 0) exit(0); return (uint8_t)byte; }
void rcsim_write_byte(uint8_t byte) { putchar(byte); if (!byte) fflush(stdout); }
int main(void) { rcsim_serve(); }
"""


def written(model, folder):
    install(folder, firmware(model.network_, model.signature_, "m", model.probe_, 0).content)
    return folder


def compiled(folder, port=PORT):
    """Strictly, and under the sanitizers."""
    (folder / "port.c").write_text(port)
    sources = ["m.c", "rcsim_firmware.c", "port.c"]
    assert not toolchains.run("gcc", *toolchains.STRICT, *toolchains.SANITIZED, *sources, "-o", "board", folder=folder)
    return folder / "board"


class Board:
    """`cable(data, is_request)` gives what arrives of the data, and may call `reboot` or `unplug`."""

    def __init__(self, program, cable=lambda data, is_request: data):
        self.program, self.cable, self.process, self.is_plugged = program, cable, None, True
        self.master, self.slave = os.openpty()
        tty.setraw(self.slave)
        self.address = os.ttyname(self.slave)
        self.reboot()
        self.thread = threading.Thread(target=self.carry, daemon=True)
        self.thread.start()

    def connect(self, model, **settings):
        """It has no bootloader to wait for."""
        return devices.connect("serial", model, address=self.address, boot_time=0, **settings)

    def reboot(self):
        self.stop()
        self.process = subprocess.Popen([self.program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)

    def unplug(self):
        self.is_plugged = False

    def stop(self):
        if self.process:
            self.process.communicate()
            assert self.process.returncode == 0

    def carry(self):
        while self.is_plugged:
            for source in select.select([self.master, self.process.stdout.fileno()], [], [], 0.02)[0][:1]:
                is_request = source == self.master
                data = self.cable(os.read(source, 4096), is_request)
                with suppress(BrokenPipeError):
                    os.write(self.process.stdin.fileno() if is_request else self.master, data)
        os.close(self.master)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.unplug()
        self.thread.join()
        os.close(self.slave)
        self.stop()


class Noise:
    """Drops, flips and repeats bytes, and now and then drops or repeats all that it is given."""

    def __init__(self, seed, rate):
        self.random, self.rate, self.faults = np.random.default_rng(seed), rate, 0

    def __call__(self, data, is_request):
        result = bytearray()
        for byte, kind in zip(data, self.random.uniform(0, 1 / self.rate, len(data)).astype(int), strict=True):
            result += bytes(
                [[], [byte ^ 1 << int(self.random.integers(8))], [byte, byte]][kind] if kind < 3 else [byte]
            )
            self.faults += kind < 3
        return bytes(result) * int(self.random.choice(3, p=[0.02, 0.93, 0.05]))
