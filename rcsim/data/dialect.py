"""The delimiter and the decimal mark, judged from a file's first lines."""

import re
from itertools import groupby

from rcsim.data.cells import GROUPED, INTEGER, ONE_COLUMN, PLAIN, VALUES, Kind, kind, split

# Of a line. Taken as one cell, a much longer one would be past the csv module's limit.
_ENOUGH = 100_000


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
    body = numbered[len(numbered) // 2 :][-40:]
    scores = {}
    for mark in (ONE_COLUMN, "\t", ";", "|", ",", " "):
        rows = [split(line, mark) for line in body]
        if mark == ONE_COLUMN or 2 * sum(len(row) > 1 for row in rows) >= len(rows):
            values = "".join(cell for row in rows for cell in row if kind(cell) in VALUES)
            scores[mark] = sum(map(str.isdigit, values))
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
            "Give --delimiter , for two columns or --decimal , for one."
        )
    return "," if first or best == ONE_COLUMN else best


def find_decimal(columns: list[list[str]], delimiter: str) -> str:
    """The mark of most of the numbers that cannot be taken for whole ones with a thousands separator."""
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
        f"Give --decimal {mark} if it is a decimal mark, or --decimal {other} if it is not."
    )
