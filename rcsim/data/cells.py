"""Lines split into cells, and what a cell holds."""

import csv
import re
from collections.abc import Iterator
from typing import Literal

Kind = Literal["empty", "gap", "number", "date", "text"]
VALUES = ("number", "date")

# The ASCII unit separator, which no line holds, stands as the delimiter of a file with one column.
ONE_COLUMN = "\x1f"

_GAP_WORDS = "nan -nan na n/a n.a. <na> null none missing ? - -- --- err error #n/a #div/0! #value! #ref! #num!"
GAPS = frozenset(form for word in _GAP_WORDS.split() for form in (word, word.upper(), word.title())) | {"NaN"}

MOST_COLUMNS = 100_000
# Longer than any float64 written out in full.
_LONGEST_VALUE = 1100

PLAIN = {
    mark: re.compile(rf"[+-]?(?:(?:\d+(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?|inf(?:inity)?)", re.I)
    for mark in ".,"
}
INTEGER = re.compile(r"[+-]?\d+")
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,'\xa0\u202f])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
# Meant as a number, even if it cannot be read as one: 1,234.5, (3.5), 12 %, 5 V.
_NUMBER = re.compile(
    rf"[(<>$€£+\u2212-]{{0,2}}(?:{GROUPED.pattern}|\d+(?:[.,]\d+)?|[.,]\d+|\d+\.|inf(?:inity)?)"
    r"(?:e[+-]?\d+)?(?:[)-]| ?[%€]| °?[a-zµ]{1,3})?",
    re.I,
)
_CLOCK = r"\d+:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?(?: ?(?:z|utc|[+-]\d\d:?\d\d))?"
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?:{'|'.join(MONTHS)})[a-z]*\.?"
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?|\d{4}-[01]\d"
    rf"|(?:\d\d?[ -])?{_MONTH}[ -](?:\d\d?,? )?\d\d(?:\d\d)?"
)
_DATE = re.compile(rf"(?:{_DAY})(?:[T ]+{_CLOCK})?|{_CLOCK}", re.I)


def kind(cell: str) -> Kind:
    if not cell:
        return "empty"
    if cell in GAPS:
        return "gap"
    if len(cell) > _LONGEST_VALUE:
        return "text"
    if _NUMBER.fullmatch(cell.replace("\uff0e", ".")):  # The point among full-width digits.
        return "number"
    return "date" if _DATE.fullmatch(cell) else "text"


def each_line(text: str) -> Iterator[str]:
    """Lines with their ends, lazily: splitting would copy the whole of a large file."""
    return (match[0] for match in re.finditer(r".*\n|.+", text))


def records(text: str, delimiter: str, first_line: int = 1) -> Iterator[tuple[int, list[str]]]:
    """Each row's first line number and its cells, lazily. The delimiter " " means any run of blanks."""
    lines = each_line(text)
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line = first_line
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = first_line + reader.line_num
    except csv.Error:
        raise ValueError(
            f"The cell on line {line} does not end. Close or remove its quotation mark, or give --delimiter."
        ) from None


def split(line: str, delimiter: str) -> list[str]:
    """The cells of one line."""
    return next(records(line, delimiter), (0, []))[1]
