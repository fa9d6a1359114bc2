"""A file as text. A worksheet becomes CSV with a line for each row, so both are read by the same rules."""

import csv
import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

_BINARY = {
    b"\x93NUMPY": "a NumPy",
    b"\x89HDF": "an HDF5",
    b"MATLAB 5.0 MAT": "a MATLAB",
    b"MATLAB 7.3 MAT": "a MATLAB",
    b"PAR1\x15": "a Parquet",
    b"\x1f\x8b": "a gzip",
    b"\xd0\xcf\x11\xe0": "an old (.xls) or password-protected Excel",
}
_ARRAYS = "It is read once its name ends in .npy, .mat or .h5, whichever it is."
_WAY_OUT = "Save the table as CSV or as a plain .xlsx workbook."


def read_source(path: Path, encoding: str, sheet: str | int | None, notes: list[str]) -> tuple[str, bool]:
    """The text, with every line ending in a line feed, and whether it came from a workbook."""
    data = path.read_bytes()
    if data.startswith(b"PK\x03\x04"):
        return _worksheet(data, sheet, notes), True
    for signature, kind in _BINARY.items():
        if data.startswith(signature):
            advice = _ARRAYS if kind in ("a NumPy", "an HDF5", "a MATLAB") else _WAY_OUT
            raise ValueError(f"This is {kind} file, which is binary. {advice}")
    if data.startswith(b"# Created by Octave"):
        raise ValueError("This is Octave's own text format. Save the variables with save -v7, or with csvwrite.")
    if sheet is not None:
        raise ValueError(f"This is a text file, so it has no sheet {sheet!r}. Leave out --sheet.")
    advice = (
        "Give its encoding with --encoding (such as cp1252 for a Windows CSV, or utf-16 for Excel's "
        "Unicode Text). If it is a binary file, save the table as CSV or .xlsx."
    )
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding).read()
    except LookupError:
        raise ValueError(f"There is no encoding called {encoding!r}. {advice}") from None
    except UnicodeError as error:
        raise ValueError(f"The file is not {encoding} text ({error}). {advice}") from None
    if (place := text.find("\0")) >= 0:
        line = text.count("\n", 0, place) + 1
        raise ValueError(f"The file is not plain {encoding} text: line {line} holds a NUL byte. {advice}")
    return text.removeprefix("\ufeff"), False


def _worksheet(data: bytes, sheet: str | int | None, notes: list[str]) -> str:
    import openpyxl  # Slow to import, and most files are text.

    try:
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        sheets = {page.title: page for page in book.worksheets}
        for page in sheets.values():
            page.reset_dimensions()  # Some programs store a size that is too small, which would cut rows off.
        if sheet is None:
            filled = [name for name, page in sheets.items() if _holds_numbers(page.iter_rows(max_row=500))]
            chosen = filled or list(sheets)
        else:
            chosen = [name for name in sheets if name.casefold() == str(sheet).casefold()]
            chosen = chosen or [name for number, name in enumerate(sheets, 1) if str(number) == str(sheet)]
        if len(chosen) != 1:
            cause = "Several sheets could hold the table" if sheet is None else f"There is no sheet {sheet!r}"
            raise ValueError(f"{cause}. Choose one of {', '.join(map(repr, sheets))} with --sheet.")
        if sheet is None and len(sheets) > 1:
            notes.append(f"Read sheet {chosen[0]!r}, the only one with rows of numbers.")
        text = io.StringIO()
        writer = csv.writer(text, delimiter="\t", lineterminator="\n")
        rows = list(sheets[chosen[0]].values)
        width = max(map(len, rows), default=0)
        for row in rows:
            cells = ["" if cell is None else " ".join(str(cell).splitlines()) for cell in row]
            writer.writerow(cells + [""] * (width - len(cells)) if any(cells) else [])
        return text.getvalue()
    except (BadZipFile, KeyError, OSError, ParseError):
        raise ValueError(f"This is a damaged workbook or another kind of zip archive. {_WAY_OUT}") from None


def _holds_numbers(rows: Iterable[Iterable[Any]]) -> bool:
    return sum(any(isinstance(cell.value, int | float) for cell in row) for row in rows) > 1
