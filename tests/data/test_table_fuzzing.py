"""Seeded tables in random dialects, and random damage to them."""

import random
import re

import numpy as np
import pandas as pd
import pytest

from rcsim import read_table
from rcsim.tables.text_tables import load_table

# A repaired row gives a warning that starts with the file's name.
pytestmark = pytest.mark.filterwarnings("error", "ignore:.*a.csv:UserWarning")

NAMES = ["u", "y", "Level", "CH1", "CH2", "p [kPa]", "I (mA)", "x_1", "Größe", "flow rate", "2nd", "total"]
TITLES = ["Run 3, cold", "Model{d}X1", "Gain:{d}20", "# made by a script", "", "Date{d}2024-01-05", "Bench log"]
WORDS = [["M", "F", "I"], ["low, wet", "high"], ["2024-01-{:02}"], ["{}.01.2024 12:30"], ["TRUE", "FALSE"], ["s{}"]]
FORMATS = ["{:.0f}", "{:.2f}", "{:.3f}", "{:.4e}", "{:+.5E}", "{:g}", "{!r}"]
SPLINTERS = [
    *',;\t |"\n\r#%.-+eE:=\\\0\x1a\x1f\x0c\x85\u2028\ufeff\u2212\uff11\u0663²',
    "nan",
    "inf",
    "1e999",
    "9" * 30,
]
SPLINTERS += ["\n\n", '""', "# ", "Total", "2024-01-05", "12:30", "1,234", "True", "n/a", "time", "9" * 400, "1_0"]


def written(seed):
    """A table's text, its numbers, its names if it has a header, and the place of its column of text if it has one."""
    r = random.Random(seed)
    delimiter, rows, width = r.choice(",,;\t| "), r.choice([2, 3, 5, 12, 40]), r.choice([1, 2, 2, 3, 6])
    decimal, quote = r.choice("..,"), r.choice(["{}"] * 4 + ['"{}"'])
    columns = []
    for _ in range(width):
        form, scale, offset = r.choice(FORMATS), 10.0 ** r.randint(-2, 4), r.choice([0, 0, 5])
        columns.append([form.format(scale * r.gauss(offset, 1)) for _ in range(rows)])
    cells = [list(row) for row in zip(*columns, strict=True)]
    if width > 1 and rows > 4 and r.random() < 0.3:
        cells[r.randrange(rows)][r.randrange(width)] = "nan"
    values = np.array(cells, float)
    gap = r.choice(["NaN", "n/a", "#N/A"] + [""] * (delimiter != " "))
    between, end = delimiter + " " * r.choice([0, 0, 1]), delimiter * (r.random() < 0.15)

    def line(cells):
        is_plain = (delimiter not in cell for cell in cells)
        quoted = [(quote if plain else '"{}"').format(cell) for cell, plain in zip(cells, is_plain, strict=True)]
        return between.join(quoted) + end

    cells = [[gap if cell == "nan" else cell.replace(".", decimal) for cell in row] for row in cells]
    place = r.randint(0, width) if r.random() < 0.35 else None
    if place is not None:
        words = r.choice(WORDS)
        cells = [[*row[:place], r.choice(words).format(at % 28 + 1), *row[place:]] for at, row in enumerate(cells)]
        width += 1
    lines = [line(row) for row in cells]
    if width > 1 and r.random() < 0.2:
        lines.insert(r.randint(1, rows), r.choice(["", delimiter * (width - 1), "# paused"]))
    if width > 1 and r.random() < 0.2:
        lines.append(r.choice([line(["Mean"] + ["7"] * (width - 1)), "End of data"]))
    # Below a title, a lone V or m is as likely a unit as a name.
    names = r.sample(NAMES + ["V", "m"] * (width > 1), width) if r.random() < 0.75 else None
    if names:
        units = [line(r.choices(["mV", "[s]", "kg", "°C", "m/s", "%"], k=width))] * (r.random() < 0.3)
        titles = [each.format(d=delimiter) for each in r.sample(TITLES, r.choice([0, 0, 1, 3]))]
        lines = [*titles, line(names), *units, *lines]
    newline = r.choice(["\n", "\r\n"])
    return r.choice(["", "\ufeff"]) + newline.join(lines) + newline * r.randint(0, 2), values, names, place


def damaged(seed):
    r, text = random.Random(-seed), written(seed)[0]
    for _ in range(r.choice([1, 1, 2, 5, 20])):
        at, span = r.randint(0, len(text)), r.choice([0, 0, 1, 5, 60, 5000])
        text = text[:at] + r.choice([*SPLINTERS, *[""] * 9, text[:at][-30:]]) + text[at + span :]
    options = {"header": r.choice([False, 1, 2, 5]), "delimiter": r.choice(",; \t.-1e"), "decimal": r.choice(".,")}
    return text, {name: value for name, value in options.items() if r.random() < 0.15}


def is_read_back(path, seed):
    text, values, names, place = written(seed)
    path.write_bytes(text.encode())
    try:
        table = load_table(path)
        found = np.column_stack([table.with_gaps(name) for at, name in enumerate(table.names) if at != place])
    except ValueError as error:
        assert re.search("(delimiter|decimal|header)=", str(error)), text
        return False
    assert np.array_equal(found, values, equal_nan=True), text
    assert table.names == (names or [str(at) for at in range(values.shape[1] + (place is not None))]), text
    return True


def is_read_or_refused(path, seed):
    text, options = damaged(seed)
    path.write_bytes(text.encode())
    try:
        assert isinstance(read_table(path, **options), pd.DataFrame)
        table = load_table(path, **options)
        assert len(table.labels(table.names[-1])) == len(table.numbers(table.numeric, "linear"))
    except ValueError as error:
        assert type(error) is ValueError and str(error).startswith(f"{path}: "), text
        assert re.search(r"[A-Z][a-z]* .*\. [A-Z].*\.$", str(error), re.DOTALL), text
        return False
    return True


def test_a_table_in_any_dialect_is_read_back_or_the_option_is_named(tmp_path):
    assert sum(is_read_back(tmp_path / "a.csv", seed) for seed in range(200)) > 180


def test_damage_gives_a_table_or_a_cause_and_a_way_out(tmp_path):
    assert 30 < sum(is_read_or_refused(tmp_path / "a.csv", seed) for seed in range(150)) < 120
