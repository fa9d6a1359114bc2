"""A .mat file of version 7.3 as MathWorks documents it: HDF5 behind a header of 512 bytes, in Fortran's order."""

from pathlib import Path

import h5py
import numpy as np


def save_mat73(path, variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            is_text = isinstance(value, str)
            file[name] = np.atleast_2d(np.uint16([*map(ord, value)]) if is_text else np.float64(value)).T
            file[name].attrs["MATLAB_class"] = np.bytes_("char" if is_text else "double")
    with Path(path).open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
