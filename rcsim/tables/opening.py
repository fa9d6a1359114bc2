"""A file as text. A worksheet becomes CSV with a line for each row, so both are read by the same rules."""

import csv
import io
import lzma
import re
import tarfile
import zlib
from pathlib import Path
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

import pandas as pd
from charset_normalizer import from_bytes
from pandas.io.common import get_handle, infer_compression

from rcsim.checks import option

_DAMAGE = (BadZipFile, EOFError, KeyError, OSError, ParseError, lzma.LZMAError, tarfile.TarError, zlib.error)
_CONTROL = re.compile(rb"[\x01-\x08\x0e-\x19]")
_WAY_OUT = "Save the table as CSV or as a plain .xlsx workbook."


def read_source(path: Path, encoding: str | None, sheet: str | int | None, notes: list[str]) -> tuple[str, bool]:
    """The text, with every line ending in a line feed, and whether it came from a workbook."""
    data = path.read_bytes()
    if packing := infer_compression(path.name, "infer"):
        try:
            with get_handle(io.BytesIO(data), "rb", compression=packing, is_text=False) as opened:
                data = opened.handle.read()
        except (*_DAMAGE, ImportError, ValueError) as error:
            raise ValueError(f"It does not open as one {packing} file ({error!s:.80}). Unpack it first.") from None
    if data.startswith(b"PK\x03\x04"):
        try:
            return _worksheet(data, sheet, notes), True
        except _DAMAGE:
            raise ValueError(f"This is a damaged workbook or another kind of zip archive. {_WAY_OUT}") from None
    text = _decoded(data, encoding).replace("\0", "")  # Loggers leave them behind.
    if sheet is not None:
        raise ValueError(f"This is a text file, so it has no sheet {sheet!r}. Leave out {option('sheet')}.")
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"), False


def _decoded(data: bytes, encoding: str | None) -> str:
    sample = data[:100_000].replace(b"\0", b"")
    is_wide = data[:2] in (b"\xff\xfe", b"\xfe\xff") or "16" in (encoding or "")  # UTF-16's letters have such bytes.
    if not is_wide and 100 * len(_CONTROL.findall(sample)) > len(sample):
        raise ValueError(f"This is a binary file. {_WAY_OUT} The name of an array file must end in .npy, .mat or .h5.")
    try:
        # A table looks like a mess to the library, so it gets one character to judge and no reason to refuse.
        found = from_bytes(data, 1, 1, 1e9, ["utf_8", "utf_16", "cp1252"], preemptive_behaviour=False).best()
        return data.decode(encoding or (found.encoding if found else "utf_8"))
    except LookupError:
        raise ValueError(f"There is no encoding called {encoding!r}. Leave out {option('encoding')}.") from None
    except UnicodeError as error:
        raise ValueError(f"It cannot be decoded ({error}). Give its encoding with {option('encoding')}.") from None


def _worksheet(data: bytes, sheet: str | int | None, notes: list[str]) -> str:
    book = pd.ExcelFile(io.BytesIO(data), "openpyxl")
    names, as_stored = book.sheet_names, {"header": None, "dtype": object, "na_filter": False}
    if sheet is not None:
        chosen = [name for name in names if name.casefold() == str(sheet).casefold()]
        chosen = chosen or [name for number, name in enumerate(names, 1) if str(number) == str(sheet)]
    elif len(chosen := names) > 1:
        heads = pd.read_excel(book, None, nrows=500, **as_stored).items()
        chosen = [name for name, head in heads if head.map(pd.api.types.is_number).any(axis=1).sum() > 1]
    if len(chosen) != 1:
        cause = "Several sheets could hold the table" if sheet is None else f"There is no sheet {sheet!r}"
        raise ValueError(f"{cause}. Choose one of {', '.join(map(repr, names))} with {option('sheet')}.")
    if sheet is None and len(names) > 1:
        notes.append(f"Read sheet {chosen[0]!r}, the only one with rows of numbers.")
    cells = pd.read_excel(book, chosen[0], **as_stored)
    # Libraries store a formula without a value or with 0, and leave the rest to the program that opens the file.
    if not re.search(rb'<calcPr(?![^>]*fullCalcOnLoad="[1t])', ZipFile(io.BytesIO(data)).read("xl/workbook.xml")):
        typed = pd.read_excel(io.BytesIO(data), chosen[0], nrows=100, engine_kwargs={"data_only": False}, **as_stored)
        for place, column in typed.items():
            formulas = column[column.astype(str).str.startswith("=")]
            if 2 * len(formulas) >= len(column) and not any(cells.get(place, pd.Series()).filter(formulas.index)):
                raise ValueError(
                    f"Its formulas, such as {formulas.iloc[0]!r} in row {formulas.index[0] + 1}, were never "
                    "calculated. Open the workbook in a spreadsheet program, and save it."
                )
    rows = ([" ".join(str(cell).splitlines()) for cell in row] for row in cells.to_numpy())
    text = io.StringIO()
    csv.writer(text, "excel-tab", lineterminator="\n").writerows(row if any(row) else [] for row in rows)
    return text.getvalue()
