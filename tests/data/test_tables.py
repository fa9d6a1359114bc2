import io
import zipfile
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rcsim import read_table
from rcsim.checks import naming_flags
from rcsim.tables.text_tables import load_table

CLEAN = {"u": [1.5, -2.25, 3.0], "y": [10.0, 20.5, 0.125]}
ROWS = "1.5,10\n-2.25,20.5\n3,0.125\n"
EUROPEAN = "1,5;10\n-2,25;20,5\n3;0,125\n"


@pytest.fixture
def load(tmp_path):
    def load(content, **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_table(path, **options)

    with naming_flags():
        yield load


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        page = book.create_sheet(name)
        for row in rows:
            page.append(row)
    book.save(data := io.BytesIO())
    return data.getvalue()


SAME = {
    "clean": "u,y\n" + ROWS,
    "windows": "\ufeffu,y\r\n" + ROWS.replace("\n", "\r\n"),
    "old mac": "u,y\r" + ROWS.replace("\n", "\r"),
    "tabs": "u\ty\n" + ROWS.replace(",", "\t"),
    "aligned": "   u     y\n  1.5   10\n-2.25 \t 20.5 \n 3  0.125",
    "numpy": "# made by a script\n# u y\n" + ROWS.replace(",", " "),
    "spaces": "u , y \n" + ROWS.replace(",", " , "),
    "quoted": '"u","y"\n"1.5","10"\n"-2.25","20.5"\n"3","0.125"\n"",""\n',
    "decimal commas": "u;y\n" + EUROPEAN,
    "decimal commas and spaces": "u y\n" + EUROPEAN.replace(";", " "),
    "quoted decimal commas": 'u,y\n"1,5",10\n"-2,25","20,5"\n3,"0,125"\n',
    "sep line": "sep=;\nu;y\n" + EUROPEAN,
    "title": "Run 3, cold\n\nu,y\n" + ROWS,
    "settings": "Model,X1\nGain,20\nDate,2024-01-05\n,\nu,y\n" + ROWS,
    "units": "u,y\nV,mA\n" + ROWS,
    "units in brackets": "Bench\nu,y\n[furlong],[-]\n" + ROWS,
    "a dash for no unit": "u,y\n-,mV\n" + ROWS,
    "no units at all": "u,y\n-,-\n" + ROWS,
    "groups": "drive,response\nu,y\n" + ROWS,
    "empty rows": "\nu,y\n\n1.5,10\n,\n-2.25,20.5\n  \n# paused\n3,0.125\n,\n\n",
    "trailing commas": "u,y,\n" + ROWS.replace("\n", ",\n"),
    "trailing commas below the header": "u,y\n" + ROWS.replace("\n", ",\n"),
    "margin": ",u,y\n,1.5,10\n,-2.25,20.5\n,3,0.125\n",
    "totals": "u,y\n" + ROWS + "\nTotal,30.625\n",
    "code fence": "```csv\nu,y\n" + ROWS + "```\n",
    "means": "u,y,\n" + ROWS + "0.75,10.2,Mittelwert\n",
    "the header again": "u,y\n1.5,10\nu,y\n-2.25,20.5\n3,0.125\n",
    "numpy with units": "# u y\n# V V\n" + ROWS.replace(",", " "),
    "LabVIEW": "LabVIEW Measurement\nSamples\t3\t3\nX0\t0.0\t0.0\nX_Value\tu\ty\tComment\n"
    + "\t1.5\t10\n\t-2.25\t20.5\n\t3\t0.125\n",
    "Campbell": '"TOA5","Station"\n"u","y"\n"mV","Deg C"\n"Avg","Smp"\n' + ROWS,
    "typographic minus": "u,y\n" + ROWS.replace("-", "\u2212"),
    "workbook": workbook(About=[["Notes"]], Data=[["Run"], [], ["u", "y"], *zip(*CLEAN.values(), strict=True)]),
}


@pytest.mark.parametrize("form", SAME)
def test_a_file_as_people_save_it_equals_the_clean_one(load, form):
    pd.testing.assert_frame_equal(load(SAME[form]).frame, pd.DataFrame(CLEAN))


@pytest.mark.parametrize("above", ["", "Cold run\n", "Cold run,\n", "[Data]\n", "Gain:,20\n", "# a comment\n"])
def test_columns_without_a_header_are_numbered(load, above):
    table = load(above + ROWS)
    assert (table.has_header, table.names, list(table.frame.columns)) == (False, ["0", "1"], [0, 1])
    assert table.numbers(["1"])[:, 0].tolist() == CLEAN["y"]


def test_empty_columns_are_left_out_and_the_others_keep_their_numbers(load):
    table = load("1.5,,nan,4\n2.5,,nan,5\n")
    assert table.names == ["0", "3"]
    assert "'1', '2'" in table.frame.attrs["notes"][0]
    with pytest.raises(ValueError, match="'2' is empty"):
        table.find("2")


@settings(max_examples=25, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.floats(-1e300, 1e300), min_size=1, max_size=8), st.sampled_from(".,"), st.booleans())
def test_floats_round_trip(load, values, mark, bad_cell):
    rows = "".join(f"{value!r};7\n" for value in values).replace(".", mark) + "oops;7\n" * bad_cell
    assert load("x;k\n" + rows, decimal=mark).frame["x"].tolist()[: len(values)] == values


@pytest.mark.parametrize(
    ("content", "message", "options", "first_row"),
    [
        ("1,5\n2,25\n", "--delimiter , for two", {"delimiter": ","}, [1, 5]),
        ("1,5\n2,25\n", "--decimal , for one", {"decimal": ","}, [1.5]),
        ("a\tb\n1,234\t5\n2,500\t6\n", "thousands separator", {"decimal": ","}, [1.234, 5]),
        ("a\tb\n1,234\t5\n2,500\t6\n", r"--decimal \. if", {"decimal": "."}, [1234, 5]),
        ("nm,400,410\n1,0.5,0.25\n2,0.75,0.5\n", "--header 1", {"header": 1}, [1, 0.5, 0.25]),
        ("400,410,420\n0.5,0.5,0.25\n0.1,0.7,0.5\n", "--header none", {"header": False}, [400, 410, 420]),
        ("あ\n1.5\n2.5\n".encode()[1:], "--encoding", {"encoding": "latin-1"}, [1.5]),
        (workbook(A=[[1], [2]], B=[[3], [4]]), "'A', 'B' with --sheet", {"sheet": "b"}, [3]),
        (workbook(A=[[1], [2]], B=[[3], [4]]), "--sheet", {"sheet": 1}, [1]),
        ("a;b\n1.165;58\n2.500;47\n", "point in '1.165'.*--decimal , if it is not", {"decimal": ","}, [1165, 58]),
        ("a\tb\n1.165\t58\n955\t47\n", r"--decimal \. if it is a", {"decimal": "."}, [1.165, 58]),
        ("Level, V\n1,25\n2,5\n", "--decimal , for one", {"decimal": ","}, [1.25]),
        ("Level,V\n1,025\n2,5\n", "--decimal , for one", {"decimal": ","}, [1.025]),
        ("400,410,label\n" + "0.5,0.25,a\n0.1,0.7,b\n" * 4, "--header 1", {"header": 1}, [0.5, 0.25, "a"]),
    ],
    ids=range(14),
)
def test_an_ambiguous_file_names_the_option_that_settles_it(load, content, message, options, first_row):
    with pytest.raises(ValueError, match=message):
        load(content)
    assert load(content, **options).frame.iloc[0].tolist() == first_row


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        ("u,y\n", {}, "no rows of numbers"),
        ("u,y\n1,5,2,5\n3,5,4,5\n", {}, "Line 2 has 4 cells.*Decimal commas"),
        ("u,y\n" + "1.5,2\n" * 400 + "1,5,2,5\n1,2\n", {}, "Line 402 has 4 cells"),
        ("1.5,2\n2.5,3\n1,5,2\n3.5,4\n4.5,5\n5.5,6\n", {}, "Line 3 has 3 cells"),
        ("a b c\n1 2 3\n4 6\n5 7\n7 8 9\n", {}, "Line 3 has 2 cells"),
        ('x,name\n1,a\n2,"b\n3,c\n4,d"\n5,e\n', {}, "quotation mark on line 3"),
        ('x,name\n1,a\n2,"b\n3,c\n', {}, "quotation mark on line 3"),
        ("y\nabout 1.5\n2\n3\n", {}, "--header 1 if it is data"),
        ("y\nabout 86\n2\n3\n", {}, "--header 1 if it is data"),
        ("# Created by Octave\n# name: u\n1\n2\n\n# name: y\n3\n4\n", {}, "Octave"),
        ("1," * 100_001, {}, "100,002 cells, and the limit is 100,000"),
        (workbook(A=[[1]])[:200], {}, "damaged workbook"),
        (ROWS, {"header": 0}, "line number from 1"),
        (ROWS, {"header": 9}, "from line 10"),
        (ROWS, {"encoding": "klingon"}, "no encoding called"),
        (ROWS, {"delimiter": ",,"}, "one ASCII character"),
        (ROWS, {"sheet": "A"}, "text file"),
    ],
    ids=range(18),
)
def test_a_bad_file_or_option_is_refused_with_the_cause(load, content, options, message):
    with pytest.raises(ValueError, match=message):
        load(content, **options)


def test_a_zip_archive_is_not_a_workbook(load):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("x.npy", "")
    with pytest.raises(ValueError, match="zip archive"):
        load(data.getvalue())


def test_a_header_tells_a_decimal_comma_from_a_delimiter(load):
    assert load("level\n1,5\n2,25\n3\n").frame.to_dict("list") == {"level": [1.5, 2.25, 3]}
    assert load("a,b\n1,5\n2,25\n").frame.to_dict("list") == {"a": [1, 2], "b": [5, 25]}
    assert load("run,b\nrun 1,5\nrun 2,25\n").frame["b"].tolist() == [5, 25]


@pytest.mark.parametrize("header", ["", "a, b\n"])
def test_one_decimal_point_shows_the_commas_to_be_delimiters(load, header):
    assert load(header + "0.5,1\n1,2\n2,3\n3,4\n").frame.to_numpy().tolist() == [[0.5, 1], [1, 2], [2, 3], [3, 4]]


@pytest.mark.parametrize("cell", ["", "n/a", "NaN", "inf", "#DIV/0!", "about 3", "1.234,5", "5 V"])
@pytest.mark.parametrize("row", [0, 2, 4])
def test_a_bad_cell_is_reported_with_its_line(load, cell, row):
    cells = ["1.5", "2.5", "3.5", "4.5", "5.5"]
    cells[row] = cell
    table = load("Title\n\nk;y\n" + "".join(f"7;{each}\n\n" for each in cells))
    assert table.numeric == ["k", "y"]
    assert table.numbers(["k"]).shape == (5, 1)
    with pytest.raises(ValueError, match=r"--fill previous\|linear") as error:
        table.numbers(["k", "y"])
    assert f"data.csv: On line {4 + 2 * row}, column 'y'" in str(error.value)
    assert cell in str(error.value)


def test_lines_are_counted_through_a_cell_of_several_lines(load):
    with pytest.raises(ValueError, match="line 5"):
        load('x,note\n1,a\n2,"two\nlines"\n,c\n4,d\n').numbers(["x"])


def test_a_point_among_decimal_commas_separates_thousands_only_where_its_column_shows_that(load):
    assert load("a;b\n1.234;2,5\n987;3,5\n").frame["a"].tolist() == [1234, 987]
    assert load("a;b\n1.234;2,5\n1.987,5;3,5\n").frame["a"].tolist() == [1234, 1987.5]
    with pytest.raises(ValueError, match=r"'1\.234'"):
        load("a;b\n1.234;2,5\n1,5;3,5\n").numbers(["a"])


def test_thousands_separators_are_read_only_where_they_cannot_be_decimal_marks(load):
    table = load('a,b\n"1,234.5","1,234"\n"2,000.25","2,000"\n')
    assert table.numeric == ["a", "b"]
    assert table.numbers(["a"])[:, 0].tolist() == [1234.5, 2000.25]
    with pytest.raises(ValueError, match=r"1,234.*--decimal"):
        table.numbers(["b"])
    assert load("a;b\n1 234,5;1\n2 000,5;2\n").numeric == ["a", "b"]
    sheet = [["a"], ["1\xa0234,5"], ["2\xa0000,5"]]
    assert load(workbook(A=sheet)).frame["a"].tolist() == [1234.5, 2000.5]


@pytest.mark.parametrize("cell", ["n/a", "#DIV/0!", "NaN"])
def test_a_gap_right_below_the_header_is_not_a_unit(load, cell):
    assert load(f"y\n{cell}\n2\n3\n").numbers(["y"], "previous")[:, 0].tolist() == [2, 2, 3]


def test_gaps_are_filled_and_text_is_not(load):
    table = load("k,y,z\n7,,1\n7,1,2\n7,n/a,x\n7,inf,4\n7,4,5\n7,,6\n")
    assert table.numbers(["y"], "previous")[:, 0].tolist() == [1, 1, 1, 1, 4, 4]
    assert table.numbers(["y"], "linear")[:, 0].tolist() == [1, 1, 2, 3, 4, 4]
    assert table.frame["y"].isna().sum() == 3
    with pytest.raises(ValueError, match="'x'"):
        table.numbers(["z"], "linear")


@pytest.mark.parametrize(
    "content", ["y\n1\n\n3\n4\n\n", 'y\n1\n""\n3\n4\n', workbook(A=[["y"], [1], [], [3], [4]])], ids=range(3)
)
def test_an_empty_line_in_one_column_is_a_missing_sample(load, content):
    table = load(content)
    with pytest.raises(ValueError, match="line 3"):
        table.numbers(["y"])
    assert table.numbers(["y"], "linear")[:, 0].tolist() == [1, 2, 3, 4]


def test_a_double_spaced_column_has_no_gaps(load):
    assert load("y\r\r\n1\r\r\n2\r\r\n5\r\r\n").frame["y"].tolist() == [1, 2, 5]


def test_a_row_of_sums_is_left_out_even_without_a_label(load):
    table = load("u,y\n1.5,10\n2.5,20\n3,35\n7,65\n")
    assert len(table) == 3
    assert "summary" in table.notes[0]
    assert len(load("y\n1\n2\n3\n6\n")) == 4
    assert len(load("kind,y\nmax,1\nmin,2\nmax,7\n")) == 3


DATED = [f"2024-01-{day:02},{day % 7 + 0.25}" for day in range(1, 31)]
TIMED = [f"{day / 4},{day % 7 + 0.25}" for day in range(1, 31)]


@pytest.mark.parametrize("rows", [DATED, TIMED], ids=["dates", "numbers"])
@pytest.mark.parametrize(
    ("place", "row"),
    [(0, "Total,97.5"), (0, "UTC,1"), (15, "Subtotal,48"), (15, "Jan 2024 Total,48"), (30, "Keskiarvo,3.2")],
)
def test_a_word_in_the_place_of_the_time_tells_a_row_that_is_no_data(load, rows, place, row):
    clean = load("\n".join(["time,y", *rows])).frame
    lines = ["time,y", *rows[:place], row, *rows[place:]]
    table = load("\n".join(lines))
    pd.testing.assert_frame_equal(table.frame, clean)
    assert f"line {place + 2}" in table.notes[0]
    lines[25] = lines[25].partition(",")[0] + ",oops"
    with pytest.raises(ValueError, match="line 26, column 'y' holds 'oops'"):
        load("\n".join(lines)).numbers(["y"])


@pytest.mark.parametrize("below", ["{:.1f},{:.0f}", "{},{}\n0.1,1.2\n-1,0.5"], ids=["rounded", "with statistics"])
def test_sums_are_found_to_the_digits_that_they_show(load, below):
    values = (np.random.default_rng(0).uniform(0, 1, (200, 2)) + np.array([-0.4, 1])).round(4)
    table = load("u,y\n" + "".join(f"{u},{y}\n" for u, y in values) + below.format(*values.sum(axis=0)))
    assert np.array_equal(table.numbers(["u", "y"]), values)


@pytest.mark.parametrize(
    "content",
    [
        '"u" "y"\n"1" 1.5 10\n"2" -2.25 20.5\n"3" 3 0.125\n',
        '"u","y"\n"ann",1.5,10\n"bob",-2.25,20.5\n"cy",3,0.125\n',
        pd.DataFrame(CLEAN).to_string(),
        "time u y\n"
        + "".join(f"2024-01-05 12:00:0{at} {row.replace(',', ' ')}\n" for at, row in enumerate(ROWS.split())),
    ],
    ids=["R", "R with commas", "pandas", "date and clock"],
)
def test_a_header_may_leave_out_the_first_column(load, content):
    table = load(content)
    assert table.names[0] == "Unnamed: 0"
    assert table.frame[["u", "y"]].to_dict("list") == CLEAN


def test_a_few_cells_beside_the_data_are_no_signal(load):
    assert load("u,y,\n1.5,2,\n1.5,3,7\n" + "2.5,4,\n" * 30).numeric == ["u", "y"]


def test_a_line_may_be_longer_than_any_cell(load):
    values = np.random.default_rng(0).normal(size=(3, 7000))
    assert np.array_equal(load(pd.DataFrame(values).to_csv(index=False, header=False)).frame, values)


def test_a_last_row_with_only_its_label_is_a_row(load):
    assert len(load("name,x\nann,1\nbob,2\ncy,\n")) == 3


def test_a_comment_below_a_first_row_with_a_gap_drops_no_row(load):
    assert load("0.5;n/a\n# paused\n1.5;2\n2.5;3\n3.5;4\n").frame[0].tolist() == [0.5, 1.5, 2.5, 3.5]


def test_a_name_that_is_also_a_unit_stays_a_name_below_a_title(load):
    assert load("Run 3, cold\nm,state\n0.5,up\n1.5,down\n").names == ["m", "state"]
    assert load("Date,2024-01-05\nV,m\n" + ROWS).names == ["V", "m"]


def test_a_stated_rate_is_not_a_sample(load):
    table = load("Model,X1\nSample rate,1000\n" + ROWS)
    assert (table.has_header, len(table), table.frame.attrs["sample_interval"]) == (False, 3, 0.001)


def test_a_header_of_numbers_can_be_named(load):
    assert load("2020,2021\n1,2\n3,5\n", header=1).frame.to_dict("list") == {"2020": [1, 3], "2021": [2, 5]}


def test_a_bad_cell_far_down_leaves_the_others_exact(load):
    table = load("a;b\n" + "1,234;2\n0,1;2\n" * 200_000 + "oops;2\n0,5;2\n")
    assert set(table.frame["a"]) == {1.234, 0.1, 0.5, "oops"}
    with pytest.raises(ValueError, match="line 400002"):
        table.numbers(["a"])


def test_labels_come_back_as_written(load):
    assert load("a,b\n1,EU\n2,NA\n3,NA\n").labels("b").tolist() == ["EU", "NA", "NA"]
    table = load("a,b,c,d\n3,NA ,0.5,1\n7.0,None,1,x\n3,EU,2,2\n")
    assert (table.labels("a").dtype, table.labels("a").tolist()) == (np.int64, [3, 7, 3])
    assert table.labels("b").tolist() == ["NA", "None", "EU"]
    assert table.labels("c").tolist() == [0.5, 1, 2]
    assert table.labels("d").tolist() == ["1", "x", "2"]
    with pytest.raises(ValueError, match="line 3, column 'b' is empty"):
        load("a,b\n1,x\n2,\n3,y\n").labels("b")


def test_columns_are_found_in_any_case(load):
    table = load("Level,v,V,V\n1,2,3,4\n")
    assert table.names == ["Level", "v", "V", "V.1"]
    assert [table.find(name) for name in (" level", "v", "V")] == ["Level", "v", "V"]
    with pytest.raises(ValueError, match="Did you mean 'Level'"):
        table.find("levl")


@pytest.mark.parametrize("index", [True, False])
def test_a_frame_saved_by_pandas_with_numbered_columns_keeps_its_rows(load, index):
    values = np.random.default_rng(0).normal(size=(5, 3))
    table = load(pd.DataFrame(values).to_csv(index=index))
    assert np.array_equal(table.numbers(["0", "1", "2"]), values)
    assert table.index_columns == ["Unnamed: 0"] * index


@pytest.mark.parametrize(
    ("name", "cells", "role", "interval"),
    [
        ("Time [ms]", "0 2 4 6", "time", 0.002),
        ("t", "0 0.5 1 4", "time", None),
        ("when", "2024-01-01 2024-01-02 2024-01-03", "time", 86400),
        ("when", "01/02/2024 02/02/2024 03/02/2024", "time", None),
        ("T", "20 21 22 23", None, None),
        ("time", "3.5 1.5 4.5 2.5 6.5", None, None),
        ("X", "0 1 2 3", None, None),
        ("", "4 0 9 2", "index", None),
        ("id", "7 7 8 8", "index", None),
        ("sample", "1 2 3 4", "index", None),
        ("sample", "12 -4 7 9", None, None),
        ("X_Value", "0 0.5 1 1.5", "time", 0.5),
        ("timeMs", " ".join(map(str, range(0, 300, 10))), "time", None),
        ("cycle time", " ".join(str(at * 7 % 30) for at in range(30)), None, None),
        ("t", " ".join(str(at * 7 % 30) for at in range(30)), "time", None),
        ("n", "2% 19% 7% 9%", None, None),
        ("index", "101.5 99.25 100 98", None, None),
    ],
)
def test_time_and_counters_are_told_from_signals(load, name, cells, role, interval):
    table = load(f"{name},y\n" + "".join(f"{cell},0.5\n" for cell in cells.split()))
    assert table.time_column == (name if role == "time" else None)
    assert table.index_columns == table.names[: role == "index"]
    assert table.frame.attrs.get("sample_interval") == interval


def test_a_workbook_gives_its_dates_and_row_numbers(load):
    rows = [[datetime(2024, 1, 1, hour), value] for hour, value in enumerate([0.1, "#N/A", 0.3])]
    table = load(workbook(A=[["Title"], [], ["when", "y"], *rows]))
    assert (table.time_column, table.frame.attrs["sample_interval"]) == ("when", 3600)
    with pytest.raises(ValueError, match="line 5, column 'y' holds 'nan'"):
        table.numbers(["y"])


@pytest.mark.parametrize(
    ("file", "rows", "names", "time", "interval"),
    [
        ("instruments/rigol_ds1052e.csv", 8192, ["Time (s)", "CH 1", "CH 2"], "Time (s)", 2e-9),
        ("instruments/rigol_ds1054z.csv", 1200, ["X", "CH1", "CH2", "CH3", "CH4"], None, 5e-10),
        ("instruments/rigol_ds1102e.csv", 600, ["X", "CH1"], "X", 2e-8),
        ("instruments/rohde_rtp.csv", 4000, ["0", "1"], None, None),
        ("instruments/tektronix_mso64.csv", 50000, ["TIME", "REF7"], "TIME", 4e-11),
        ("series/cascaded_tanks.csv", 1024, ["uEst", "uVal", "yEst", "yVal"], None, 4),
        ("series/ETTh1.csv", 17420, ["HUFL", "HULL", "MUFL", "MULL", "LUFL", "LULL", "OT"], "date", 3600),
        ("series/laser.csv", 10093, ["intensity"], None, None),
    ],
)
def test_real_recordings_are_read_whole(real_data, file, rows, names, time, interval):
    table = load_table(real_data / file)
    assert (table.numeric, table.time_column) == (names, time)
    assert table.numbers(names).shape == (rows, len(names))
    assert table.index_columns == ["X"] * ("1054z" in file)
    assert table.frame.attrs.get("sample_interval") == (interval and pytest.approx(interval, rel=1e-6, abs=0))


def test_real_plain_tables_equal_pandas_reading(real_data):
    for folder, header in [("tables", None), ("sequences", 0)]:
        for path in (real_data / folder).glob("*.csv"):
            expected = pd.read_csv(path, header=header)
            pd.testing.assert_frame_equal(read_table(path), expected)


def test_the_nanowire_loses_only_its_empty_columns(real_data):
    path = real_data / "measured/nanowire.txt"
    table, expected = load_table(path), np.loadtxt(path, skiprows=1)
    assert np.array_equal(table.numbers(table.names), expected[:, ~np.isnan(expected).all(axis=0)])
    assert table.time_column == "Time[s]"
    assert "'9_I[A]'" in table.notes[0]
