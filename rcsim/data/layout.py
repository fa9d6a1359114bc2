"""Where the block of numbers starts, and which of the lines above it name its columns."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_high

from rcsim.data.cells import GAPS, INTEGER, MOST_COLUMNS, VALUES, Kind, kind, split
from rcsim.data.dialect import densest_run, find_decimal
from rcsim.data.roles import stated_interval

_UNIT = re.compile(
    r"[(\[].*[)\]]|[-%1]|°.?|(?:1|[^\W\d]+)/[^\W\d]\S*|a\.?u\.?"
    r"|[pnuµμmckMG]?(?:s|m|g|V|A|W|Wh|Hz|Pa|N|Nm|J|K|C|F|Ω|[lL]|bar)|hPa"
    r"|(?i:(?:milli|micro)?(?:sec(?:ond)?|volt|amp(?:ere)?|watt|ohm)s?|deg(?:rees)? ?[cf]?|rad|rpm|ppm|psi"
    r"|dbm?|min|h|units?|counts?|sequence|eur|usd)"
)
# NumPy and MATLAB write the header as a comment, but # alone can be a column's name.
_COMMENT_MARK = re.compile(r"^(?:# *|% +)(?=[\w\"(\[°%])")
_HOLDS_NUMBER = re.compile(r"\d[.,]\d|^[a-z~<>.]* ?\b\d+\b")


@dataclass(frozen=True)
class Layout:
    start: int  # The number of lines above the first row of data.
    header: int | None  # The header's line number.
    names: list[str]  # Empty without a header; "" for a column that the header leaves unnamed.
    width: int  # A row with more cells than this is at fault.
    units: list[str]
    kinds: list[Kind]  # What each column mostly holds.
    decimal: str
    is_decimal_given: bool  # Then the other mark is known to separate thousands.
    preamble: list[list[str]]


def stated_header(lines: list[str]) -> int | None:
    """The header's line in the formats that name themselves, whose other lines look like names or like data."""
    if lines[0].lstrip('"').startswith("TOA5"):  # Campbell Scientific's loggers.
        return 2
    if lines[0].startswith("LabVIEW Measurement"):
        return next((number for number, line in enumerate(lines, 1) if line.startswith("X_Value")), None)
    return None


def find_layout(lines: list[str], delimiter: str, decimal: str | None, header: int | None, notes: list[str]) -> Layout:
    rows = [split(_COMMENT_MARK.sub("", line) if line.startswith("# ") else line, delimiter) for line in lines]
    width = max(map(len, rows), default=0)
    if width > MOST_COLUMNS:
        raise ValueError(
            f"Line {[*map(len, rows)].index(width) + 1} has {width:,} cells, and the limit is {MOST_COLUMNS:,}. "
            "Save the table with a line for each step."
        )
    kinds = [[kind(cell) for cell in row + [""] * (width - len(row))] for row in rows]
    for row, line in enumerate(lines):
        if row < (header or 0) or re.match(r"#(?: |$)|% ", line):
            kinds[row] = ["text" if each != "empty" else each for each in kinds[row]]
        elif line == '""':  # How pandas writes a gap in a file with one column.
            kinds[row][0] = "gap"
    run = densest_run(kinds)
    if not run:
        below = f" below line {header}" if header else ""
        raise ValueError(
            f"There are no rows of numbers{below} up to line {len(lines)}. "
            "Check the file, or give its layout with --delimiter and --header."
        )
    body = run[len(run) // 2 :]
    columns = [[kinds[row][column] for row in body] for column in range(width)]
    usual = [_usual(column) for column in columns]
    valued = [column for column in range(width) if usual[column] in VALUES]
    steady = [column for column in valued if 2 * columns[column].count(usual[column]) > len(body)]
    start = next((row for row in range(body[0]) if all(kinds[row][c] == usual[c] for c in steady)), body[0])
    start = start if steady else run[0]
    filled = [column for column in range(width) if usual[column] != "empty"]

    def held(row: int) -> list[Kind]:
        return [kinds[row][column] for column in valued]

    def numbers(row: int) -> list[str]:
        return [cell for cell, each in zip(rows[row], kinds[row], strict=False) if each == "number"]

    def is_units(row: int) -> bool:
        cells = [rows[row][column] for column in valued if kinds[row][column] != "empty"]
        units = [cell for cell in cells if _UNIT.fullmatch(cell) and (cell == "-" or cell not in GAPS)]
        if not units or (set(VALUES) & set(held(row)) and (units != cells or "text" not in held(row))):
            return False
        words = [cell for cell, each in zip(rows[row], usual, strict=False) if cell and each == "text"]
        if max(map(len, units)) == 1 and "-" not in units and not all(map(_UNIT.fullmatch, words)):
            return False  # V or m beside the name of a column of text.
        return len(units) == len(cells) or (2 * len(units) >= len(cells) and max(map(len, units)) > 1)

    def is_setting(row: int) -> bool:
        return rows[row][0].endswith((":", "=")) or stated_interval([rows[row]], ",") is not None

    def names_all(row: int) -> bool:
        # pandas leaves its index unnamed.
        return all(each == "text" for each in held(row)[len(valued) > 1 and kinds[row][0] == "empty" :])

    # Rows of data with gaps or bad cells may stand above the first complete one.
    above = [row for row in range(start) if set(kinds[row]) != {"empty"}]
    # A comment right below such a row is among the data, and no header.
    for upper, row in pairwise(list(above)):
        is_data = len(rows[upper]) > filled[-1] and "text" not in held(upper)
        if lines[row].startswith("# ") and is_data and set(VALUES) & set(held(upper)):
            above.remove(row)
    floor = len(above)
    while floor and {*VALUES, "gap"} & set(held(above[floor - 1])) and not is_units(above[floor - 1]):
        floor -= 1
    headed = bool(header) or (floor > 0 and (names_all(above[floor - 1]) or is_units(above[floor - 1])))
    while len(above) > floor:
        row = above[-1]
        if "text" in held(row) and not header:
            setting = is_setting(row) or len(rows[row]) <= filled[-1]
            if setting or (header is None and len(numbers(row)) > 1 and _count_up(numbers(row))):
                break
            if not headed and header is None:
                if 2 * held(row).count("text") > len(valued) or _count_up(["0", *numbers(row)]):
                    break
                raise _ambiguous(row, lines)
        start = above.pop()

    # A header may itself be numbers: pandas' 0, 1, 2, or wavelengths.
    if header is None and not (above and names_all(above[-1])):
        first, rest = numbers(start), [cell for row in run if row != start for cell in numbers(row)]
        if all(map(INTEGER.fullmatch, first)) and 2 * sum(not INTEGER.fullmatch(c) for c in rest) >= len(rest) > 0:
            rises = first[:1] != ["0"] and all(int(a) < int(b) for a, b in pairwise(first))
            if rises and (len(first) > 2 or _names_classes(rows, start, run, usual)):
                raise _ambiguous(start, lines)
            counts_from_zero = first[:1] == ["0"] and _count_up(first)
            if counts_from_zero and (len(first) > 2 or not rows[start][0]):
                notes.append(f"Took line {start + 1} for column numbers; give --header none if it is data.")
                above.append(start)
                start += 1
            elif counts_from_zero and not above:
                notes.append(f"Took line {start + 1} for data; give --header {start + 1} if it numbers the columns.")

    names_row = units_row = None
    if header:
        names_row = header - 1
        between = [row for row in above if row > names_row]
        if len(filled) == 1 and between and _HOLDS_NUMBER.search(lines[between[-1]]):
            start = above.pop()
        units_row = next((row for row in above if row > names_row), None)
    elif above and header is None:
        names_row = above[-1]
        is_second = len(above) > 1 and sum(map(bool, rows[above[-2]])) >= len(valued)
        if is_second and is_units(names_row) and "date" not in kinds[above[-2]]:
            names_row, units_row = above[-2:]
        elif len(filled) == 1 and names_row - 1 in above and _HOLDS_NUMBER.search(lines[names_row]):
            raise _ambiguous(names_row, lines, names_row)  # "about 3.5" below the true header.
        if len(filled) > 1 and (not any(rows[names_row][1:]) or is_setting(names_row)):
            names_row = units_row = None  # A title or a setting.
    names = [] if names_row is None else _names(lines[names_row], delimiter)
    if lines[names_row or 0].startswith("#") and len(names) != len(filled) and delimiter == " " and not header:
        names, names_row, units_row = [], None, None  # A comment in prose.
    if names and units_row is None and _lack_a_name([rows[row] for row in body], lines[body[0]], names, delimiter):
        names = ["", *names]
    if names_row is not None:
        names = _distinct(names, rows[:names_row], notes)
    if units_row is not None:
        notes.append(f"Took line {units_row + 1} for units, not data.")
    if skipped := [row + 1 for row in above if row not in (names_row, units_row)]:
        which = f"line {skipped[0]}" if len(skipped) == 1 else f"{len(skipped)} lines"
        taken = "no line" if names_row is None else f"line {names_row + 1}"
        notes.append(f"Skipped {which} above the data, and took {taken} for the header.")
    return Layout(
        start=start,
        header=None if names_row is None else names_row + 1,
        names=names,
        width=len(names) or median_high(len(rows[row]) for row in body),
        units=[] if units_row is None else rows[units_row],
        kinds=usual[: max(map(len, rows[start:]))],
        decimal=decimal or find_decimal(_numbers_by_column(rows[start:], kinds[start:]), delimiter),
        is_decimal_given=decimal is not None,
        preamble=rows[:start],
    )


def _usual(column: list[Kind]) -> Kind:
    order: tuple[Kind, ...] = ("empty", "number", "date", "text")
    if set(column) <= {"empty", "gap"}:
        return "gap" if "gap" in column else "empty"
    return max(order[1:], key=column.count)


def _numbers_by_column(rows: list[list[str]], kinds: list[list[Kind]]) -> list[list[str]]:
    columns: list[list[str]] = [[] for _ in kinds[0]]
    for cells, held in zip(rows, kinds, strict=True):
        for column, cell, each in zip(columns, cells, held, strict=False):
            if each == "number":
                column.append(cell)
    return columns


def _names_classes(rows: list[list[str]], top: int, run: list[int], usual: list[Kind]) -> bool:
    """Whether the top row has a word of its own above a column of a few words that repeat."""
    for column in (column for column, each in enumerate(usual) if each == "text" and rows[top][column : column + 1]):
        below = [cell for row in run if row > top for cell in rows[row][column : column + 1]]
        if rows[top][column] not in below and 0 < 4 * len(set(below)) <= len(below):
            return True
    return False


def _lack_a_name(rows: list[list[str]], line: str, names: list[str], delimiter: str) -> bool:
    """Whether the rows start with a cell that the header leaves out: R's row name, or the date before a clock time."""
    if len(rows) < 2 or not all(len(row) == len(names) + 1 and row[-1] for row in rows):
        return False
    first = [row[0] for row in rows]
    if delimiter == " " and all(kind(cell) == "date" for cell in rows[0][:2]):
        return True
    is_quoted = line.startswith('"') and not line.rstrip().endswith('"')
    return (is_quoted and len(set(first)) == len(first)) or (delimiter != "," and _count_up(first))


def _count_up(cells: list[str]) -> bool:
    return all(map(INTEGER.fullmatch, cells)) and all(int(b) - int(a) == 1 for a, b in pairwise(cells))


def _ambiguous(row: int, lines: list[str], otherwise: int | str = "none") -> ValueError:
    return ValueError(
        f"Line {row + 1}, {lines[row][:60]!r}, may be a header or the first row of data. "
        f"Give --header {row + 1} if it names the columns, or --header {otherwise} if it is data."
    )


def _names(line: str, delimiter: str) -> list[str]:
    line = _COMMENT_MARK.sub("", unicodedata.normalize("NFC", line))
    names: list[str] = []
    for cell in split(line, delimiter):
        if delimiter == " " and names and cell.startswith(("(", "[")):
            names[-1] += " " + cell
        else:
            names.append(cell)
    return names


def _distinct(names: list[str], preamble: list[list[str]], notes: list[str]) -> list[str]:
    """Repeated names give way to the channel names higher up, as in Rigol's files, or else are numbered."""
    counts = Counter(names)
    repeated = [column for column, name in enumerate(names) if name and counts[name] > 1]
    if not repeated:
        return names
    for row in reversed(preamble):
        channels = {c: row[c] for c in repeated if c < len(row) and kind(row[c]) == "text"}
        if len(set(channels.values()) - set(names)) == len(repeated):
            distinct = [channels.get(column, name) for column, name in enumerate(names)]
            break
    else:
        distinct, copies = [], Counter[str]()
        for name in names:
            while name and copies[name] and f"{name}.{copies[name]}" in counts:
                copies[name] += 1
            distinct.append(f"{name}.{copies[name]}" if name and copies[name] else name)
            copies[name] += 1
    renamed = ", ".join(repr(distinct[column]) for column in repeated[:20]) + ", ..." * (len(repeated) > 20)
    notes.append(f"The header repeats {names[repeated[0]]!r}, so those columns are called {renamed}.")
    return distinct
