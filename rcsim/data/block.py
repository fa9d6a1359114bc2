"""The block of data, parsed by pandas, and the way back from a row to its line in the file."""

import io
import re
import unicodedata
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np
import pandas as pd

from rcsim.data import summaries
from rcsim.data.cells import GAPS, GROUPED, PLAIN, VALUES, each_line, kind, records
from rcsim.data.layout import Layout

# Before 3.1 pandas' default parser could miss the last digit. From 3.1 it is exact, and the option warns.
_PANDAS = tuple(int(part) for part in pd.__version__.split(".")[:2])
_EXACT_FLOATS = {"float_precision": "round_trip"} if _PANDAS < (3, 1) else {}


@dataclass(frozen=True)
class Block:
    text: str = field(repr=False)
    first_line: int
    delimiter: str
    keep_empty_lines: bool
    left_out: frozenset[int] = frozenset()  # Lines that were parsed, and are no rows of the frame.

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """The line number and the cells of each row of the frame. Slow, so only for finding a fault."""
        lines = self.text.split("\n")
        skipped = re.compile(self.skipped)
        for line, cells in records(self.text, self.delimiter, self.first_line):
            if line not in self.left_out and not skipped.fullmatch(lines[line - self.first_line]):
                yield line, cells

    def cell(self, row: int, column: int) -> tuple[int, str]:
        line, cells = next(islice(self.rows(), row, None), (self.first_line + row, []))
        return line, cells[column] if column < len(cells) else ""

    @property
    def skipped(self) -> str:
        """The pattern of a line that is no row: a comment or, where it cannot be a sample, an empty one."""
        return "# .*" if self.keep_empty_lines else rf'# .*|(?:[ \t{re.escape(self.delimiter)}]|"")*'


def parse_block(text: str, layout: Layout, delimiter: str, notes: list[str]) -> tuple[pd.DataFrame, Block]:
    """The data under the file's own column numbers, and the block that it came from."""
    begin = sum(map(len, islice(each_line(text), layout.start)))
    text = text[begin : summaries.end_of_data(text, begin, layout, delimiter, notes)]
    # In one column an empty line is a missing sample, unless the whole file is double-spaced.
    single = sum(each != "empty" for each in layout.kinds) == 1
    block = Block(text, layout.start + 1, delimiter, single and text.count("\n") != 2 * text.count("\n\n"))
    text, count = re.subn(rf"\n(?![-0-9])(?:{block.skipped})(?=\n)", "", text)
    if count:
        notes.append(f"Skipped {count} empty or comment line{'s' * (count > 1)} between the rows of data.")
    try:
        frame = _parse(text, layout, delimiter)
    except pd.errors.ParserError as error:
        _check_rows(block, layout)
        raise ValueError(f"The rows cannot be parsed ({error}). Check its quotation marks.") from None
    named = layout.width
    ragged = delimiter == " " and frame[named - 1].isna().any()
    if ragged or len(frame) != text.count("\n") + 1 or frame.iloc[:, named:].notna().any(axis=None):
        _check_rows(block, layout)
    frame, block = _without_summaries(frame, block, layout, notes)
    for column in frame.columns:
        dates = layout.kinds[column : column + 1] == ["date"]
        if frame[column].dtype.kind not in "iuf" and not dates:
            frame[column] = _tidy(frame[column], layout)
    if count := summaries.rows_from_the_sums_on(frame):
        which = "row, which holds" if count == 1 else f"{count} rows, which start with"
        notes.append(f"Left out the last {which} the sums of the rows above.")
        frame = frame.iloc[:-count]
    return frame.iloc[:, :named], block


def _without_summaries(
    frame: pd.DataFrame, block: Block, layout: Layout, notes: list[str]
) -> tuple[pd.DataFrame, Block]:
    sure, doubtful = summaries.worded_rows(frame, layout)
    walked = islice(block.rows(), max([*sure, *doubtful], default=-1) + 1)
    lines = {row: line for row, (line, _) in enumerate(walked)}

    def named(words: dict[int, str]) -> str:
        more = f" and {len(words) - 1} more like it" * (len(words) > 1)
        return f"line {lines.get(min(words))} ({words[min(words)][:40]!r}){more}"

    if doubtful:
        notes.append(f"Took {named(doubtful)} for data. Remove any that is a summary.")
    if not sure:
        return frame, block
    notes.append(f"Left out {named(sure)}, as no row of data.")
    left_out = frozenset(line for row, line in lines.items() if row in sure)
    return frame.drop(index=list(sure)).reset_index(drop=True), replace(block, left_out=left_out)


def _parse(text: str, layout: Layout, delimiter: str) -> pd.DataFrame:
    width = max(len(layout.kinds), len(layout.names))
    measured = {column for column, each in enumerate(layout.kinds) if each in VALUES}
    # A column with a bad cell comes back with mixed types, which _tidy settles.
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        return pd.read_csv(
            io.BytesIO(text.encode()),
            sep=r"\s+" if delimiter == " " else delimiter,
            decimal=layout.decimal,
            header=None,
            names=range(width + 1),  # One to spare, for a delimiter at the end of a line.
            dtype={column: str for column, each in enumerate(layout.kinds) if each in ("text", "date")},
            na_values={column: ["", *GAPS] if column in measured else [""] for column in range(width + 1)},
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            **_EXACT_FLOATS,
        )


def _check_rows(block: Block, layout: Layout) -> None:
    width = layout.width
    source = f"the header on line {layout.header} has" if layout.header else "the other rows have"
    for line, cells in block.rows():
        if any("\n" in cell and cell.count(block.delimiter) >= width - 1 for cell in cells):
            raise ValueError(f"A quotation mark on line {line} takes in the rows below it. Close or remove it.")
        if any(cells[width:]) or (block.delimiter == " " and 0 < len(cells) < width):
            hint = " Decimal commas need semicolons between the columns." if block.delimiter == "," else ""
            raise ValueError(
                f"Line {line} has {len(cells)} cells, but {source} {width}. "
                f"Correct the line, or give the layout with --delimiter and --header.{hint}"
            )


def _tidy(column: pd.Series, layout: Layout) -> pd.Series:
    """Text without outer spaces. Where most cells are meant as numbers, floats with the bad cells as text."""
    codes, distinct = pd.factorize(column)
    written = (cell if isinstance(cell, str) else str(cell).replace(".", layout.decimal) for cell in distinct)
    cells = [unicodedata.normalize("NFC", cell).strip() for cell in written]
    kinds = np.array([kind(cell) for cell in cells], dtype=str)
    counts = np.bincount(codes[codes >= 0])  # A gap has the code -1, which picks the NaN appended below.
    if set(cells) <= GAPS | {""} and not {"none", "None", "NONE"} & set(cells):
        return pd.Series(np.nan, index=column.index)
    if not 0 < counts[kinds == "number"].sum() >= counts[np.isin(kinds, ("text", "date"))].sum():
        labels = [np.nan if cell in ("", "nan", "NaN") else cell for cell in cells]
        return pd.Series(np.array([*labels, np.nan], dtype=object)[codes])
    values = [_number(cell, layout) for cell in cells]
    dtype = object if any(isinstance(value, str) for value in values) else float
    return pd.Series(np.array([*values, np.nan], dtype=dtype)[codes], dtype=dtype)


def _number(cell: str, layout: Layout) -> float | str:
    decimal = layout.decimal
    plain = cell.replace("\u2212", "-").replace("\uff0e", ".")
    # Thousands separators go, but for the two forms that may be fractions instead: 1,234 and 1.234.
    grouped = GROUPED.fullmatch(plain)
    is_clear = layout.is_decimal_given or not any(form.fullmatch(plain) for form in PLAIN.values())
    if grouped and grouped[1] != decimal and is_clear:
        plain = plain.replace(grouped[1], "")
    if PLAIN[decimal].fullmatch(plain):
        return float(plain.replace(",", "."))
    return np.nan if not cell or cell in GAPS else cell
