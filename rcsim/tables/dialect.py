"""How a program writes its lines: its habits, its delimiter and its decimal mark."""

import re
from collections import Counter
from itertools import groupby, zip_longest

from rcsim.checks import option
from rcsim.data.cells import GROUPED, INTEGER, ONE_COLUMN, PLAIN, VALUES, Kind, kind, split

# These stand for a line that is no row, and for one at which a new sequence starts. Both count as white space.
NO_ROW, NEW_SEQUENCE = "\x1e", "\x1d"
# Of a line.
_ENOUGH = 4000
_SINGLE_QUOTES = re.compile(r"(?<![^\n,;\t ])'([^'\n]*)'(?![^\n,;\t ])")
_LABEL = re.compile(r"(?<![\w.:])([^\W\d]\w*(?: [^\W\d]\w*){0,3}(?: ?[(\[][^()\[\]]{0,20}[)\]])?) ?[:=]")


def text_lines(text: str) -> tuple[list[str], int | None]:
    """With a row on each line that has one; and the header's line, in the formats that name themselves."""
    if not text or text.isspace():
        raise ValueError("The file is empty. Export the data again.")
    if text.startswith("# Created by Octave"):
        raise ValueError("This is Octave's own text format. Save the variables with save -v7, or with csvwrite.")
    if '"' not in text and any(map(_SINGLE_QUOTES.match, text[:_ENOUGH].split("\n"))):
        text = _SINGLE_QUOTES.sub(r'"\1"', text)
    lines, first = text.replace("\x1a", "").removesuffix("\n").split("\n"), None  # DOS ends a file with Ctrl-Z.
    for row in [row for row, line in enumerate(lines) if line.count('"') % 2] if '"' in text else ():
        if first is not None:  # A quoted line break, unless whole rows follow it.
            marks = [len(re.findall("[,;\t]", line)) for line in lines[max(first - 1, 0) : first + 2]]
            if first and marks[0] and len(set(marks)) == 1:
                raise unclosed(first + 1)
            lines[first : row + 1] = [" ".join(lines[first : row + 1]), *[NO_ROW] * (row - first)]
        first = row if first is None and re.search(r'(?:\A|[,;\t| ])"(?:[^"]|"")*\Z', lines[row]) else None
    if text.startswith("LabVIEW Measurement") and "\nX_Value" in text:
        header = next(number for number, line in enumerate(lines, 1) if line.startswith("X_Value"))
        # Each further segment has a header of its own.
        return lines[:header] + [NO_ROW if re.match(r"[*A-Z]", line) else line for line in lines[header:]], header
    if "\nStep Information: " in text:  # LTspice
        return [NEW_SEQUENCE if line.startswith("Step Information: ") else line for line in lines], 1
    return lines, 2 if text.startswith(('"TOA5', "TOA5")) else None  # Campbell Scientific's loggers.


def unclosed(line: int) -> ValueError:
    return ValueError(f"A quotation mark on line {line} takes in the rows below it. Close or remove it.")


def take_labels(lines: list[str]) -> list[str]:
    """The names, if most lines are like `speed: 1.0, volts: 24.1`. Those then have only tabs between their values."""

    def parsed(line: str) -> tuple[tuple[str, ...], list[str]]:
        parts = _LABEL.split(line.replace(" -> ", " "))  # The Arduino IDE puts that after its time stamp.
        return tuple(parts[1::2]), [part.strip(" \t,;|") for part in parts[::2]]

    sample, found = [line[:_ENOUGH] for line in lines[:300] if line.strip()], Counter[tuple[str, ...]]()
    for names, cells in (parsed(line) for line in sample if ":" in line or "=" in line):
        before, *held = map(kind, cells)
        # 0.5,class=1 is a number and a label.
        found[names] += {"number"} == {*held} and before != "text" and (before != "number" or len(held) > 1)
    if 2 * max(found.values(), default=0) <= len(sample):
        return []
    usual = found.most_common(1)[0][0]
    for row, (names, cells) in enumerate(map(parsed, lines)):
        lines[row] = "\t".join(cells) if names == usual else lines[row].replace("\t", " ")
    return ["", *usual]


def densest_run(kinds: list[list[Kind]]) -> list[int]:
    """The rows with values, in the stretch between lines of text that has the most of them."""
    counts = [sum(each in VALUES for each in row) for row in kinds]
    stretches = groupby(range(len(kinds)), lambda row: not counts[row] and "text" in kinds[row])
    runs = [[row for row in rows if counts[row]] for _, rows in stretches]
    return max(reversed(runs), key=lambda run: sum(counts[row] for row in run), default=[])


def find_delimiter(lines: list[str], decimal: str | None, header: int | None) -> str:
    """The delimiter that leaves the most digits in cells that are whole numbers or dates."""
    lines = [line[:_ENOUGH] for line in lines[header - 1 if header else 0 :] if re.search(r"\w", line)]
    numbered = [line for line in lines if re.search(r"\d", line)]
    body = numbered[len(numbered) // 2 :][-20:]
    scores = {}
    for mark in (ONE_COLUMN, "\t", ";", "|", ",", " "):
        rows = [split(line, mark) for line in body]
        if mark == ONE_COLUMN or 2 * sum(len(row) > 1 for row in rows) >= len(rows):
            values = "".join(cell for row in rows for cell in row if kind(cell) in VALUES)
            scores[mark] = sum(map(str.isdigit, values)) * (0.9 if mark == " " else 1)  # Prose has spaces too.
    best = max(scores, key=lambda mark: scores[mark])
    commas = [line.strip() for line in body if "," in line]
    if best not in (ONE_COLUMN, " ") or not commas or decimal == "," or not scores.get(","):
        return best

    # 1,5 is one number or two, and only a header can tell which.
    rows = [split(line, ",") for line in lines]
    first = densest_run([[kind(cell) for cell in row] for row in rows])[0]
    first = 1 if header and len(rows) > 1 else first
    data = [line for line in lines[first:] if re.search(r"\d", line)]
    if first:
        if not len(rows[first - 1]) == len(rows[first]) > 1:
            return best
        # But it may be one name with its unit, as in "Level, V".
        if ", " not in lines[first - 1] and not any(re.search(r",0\d|^-0,", line) for line in data):
            return ","
    if best == ONE_COLUMN and decimal is None and all(PLAIN[","].fullmatch(line.strip()) for line in data):
        raise ValueError(
            f"A line such as {commas[0]!r} may be two whole numbers or one number with a decimal comma. "
            f"Give {option('delimiter', ',')} for two columns or {option('decimal', ',')} for one."
        )
    return "," if first or best == ONE_COLUMN else best


def find_decimal(lines: list[str], delimiter: str) -> str:
    """The mark of most of the numbers that cannot be taken for whole ones with a thousands separator."""
    if delimiter == "," and not any('"' in line for line in lines):
        return "."
    rows = (split(line[:_ENOUGH], delimiter) for line in lines)
    columns = [[cell for cell in cells if kind(cell) == "number"] for cells in zip_longest(*rows, fillvalue="")]
    marked = [cell for cells in columns for cell in cells if not INTEGER.fullmatch(cell)]
    doubtful = [cell for cell in marked if GROUPED.fullmatch(cell) and PLAIN[","].fullmatch(cell)]
    sure = [cell for cell in marked if not GROUPED.fullmatch(cell) or len(set(cell) - set("+-0123456789")) > 1]
    points = sum(cell.rfind(".") > cell.rfind(",") for cell in sure)
    commas = sum(cell.rfind(",") > cell.rfind(".") for cell in sure)
    if not (points or commas or doubtful) and delimiter != ",":
        for cells in columns:
            # Semicolons go with decimal commas, and 955 goes with 1.165 as a thousand.
            grouped = [cell for cell in cells if "." in cell and GROUPED.fullmatch(cell)]
            if grouped and (delimiter == ";" or any(re.fullmatch(r"-?\d{3}", cell) for cell in cells)):
                raise _unclear_mark("point", grouped[0], ".", ",")
    if points or commas or not doubtful:
        return "," if commas > points else "."
    if delimiter == ";" and not any("." in cell for cell in marked):
        return ","
    raise _unclear_mark("comma", doubtful[0], ",", ".")


def _unclear_mark(name: str, cell: str, mark: str, other: str) -> ValueError:
    return ValueError(
        f"The {name} in {cell!r} may be a decimal mark or a thousands separator. "
        f"Give {option('decimal', mark)} if it is a decimal mark, or {option('decimal', other)} if it is not."
    )
