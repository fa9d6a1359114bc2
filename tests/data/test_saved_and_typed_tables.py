"""Tables as spreadsheets, loggers and instruments write them, against the numbers that went in."""

import bz2
import gzip
import io
import lzma
import wave
import zipfile
from datetime import timedelta

import numpy as np
import openpyxl
import pandas as pd
import pytest

from rcsim.data.timeline import time_fault
from rcsim.tables.collecting import collect
from rcsim.tables.table import Repair
from rcsim.tables.text_tables import load_table

pytestmark = pytest.mark.filterwarnings("error")

VALUES = np.random.default_rng(0).normal([5, 20], 1, (60, 2)).round(3)
ROWS = [f"{u},{y}" for u, y in VALUES]


@pytest.fixture
def load(tmp_path):
    def load(content, name="data.csv", **options):
        content = "\n".join(content) + "\n" if isinstance(content, list) else content
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load_table(tmp_path / name, **options)

    return load


def each(form):
    return [form.format(u=u, y=y, step=step, t=step * 2e-6) for step, (u, y) in enumerate(VALUES)]


def workbook(rows, change=lambda page: None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    change(book.active)
    book.save(data := io.BytesIO())
    return data.getvalue()


def repairs(table):
    return [note for note in table.notes if isinstance(note, Repair)]


def has_the_values(table, names=("u", "y")):
    return np.array_equal(table.numbers(names), VALUES)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize("names", [["Öl", "T °C"], ["±", "½ €"]])
def test_the_encodings_of_spreadsheets_are_read(load, encoding, names):
    text = "\r\n".join(["\t".join([*names, "side"]), *each("{u}\t{y}\t20°Ö")])
    table = load(text.encode(encoding))
    assert table.names[:2] == names and has_the_values(table, names) and set(table.frame["side"]) == {"20°Ö"}


def test_stray_nul_bytes_are_no_text(load):
    assert has_the_values(load(["u,y", "\0V,V", "\0" + ROWS[0], *ROWS[1:], "\0" * 500]))


@pytest.mark.parametrize(("ending", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_a_compressed_table_is_read(load, ending, module):
    packed = module.compress("\n".join(["u,y", *ROWS]).encode())
    assert has_the_values(load(packed, f"data.csv.{ending}"))
    with pytest.raises(ValueError, match="does not open"):
        load(packed[:-30], f"data.csv.{ending}")


def test_a_binary_file_is_called_so(load):
    samples = (VALUES * 300).astype("<i2").tobytes() * 10
    with wave.open(sound := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(2000))
    np.save(array := io.BytesIO(), VALUES)
    for content in (b"0       patient".ljust(768) + samples, sound.getvalue(), array.getvalue()):
        with pytest.raises(ValueError, match="binary") as error:
            load(content)
        assert "encoding" not in str(error.value).partition(": ")[2]


def test_an_error_in_python_names_no_flag(load):
    for content, options in [("1,5\n2,25\n", {}), (ROWS, {"header": 0}), (ROWS, {"sheet": 1}), ("u\nx\n", {})]:
        with pytest.raises(ValueError, match=r"\w=") as error:
            load(content, **options)
        assert "--" not in str(error.value)
    for cell in ("", "oops"):
        with pytest.raises(ValueError, match="line 3") as error:
            load(["u,y", ROWS[0], f"1,{cell}", *ROWS]).numbers(["y"])
        assert "--" not in str(error.value)


@pytest.mark.parametrize(
    "columns",
    [
        [2 ** np.arange(20)],
        [2 ** np.arange(20), 3 * 2 ** np.arange(20)],
        [0.1 * 2 ** np.arange(20)],
        [[0, 1, 2, 3], [0, 0.01, 0.02, 0.03]],
        [[*column, column.mean().round(3)] for column in VALUES.T],
        [[0, 1, 0, 2, 0, 1, 1, 0, 3, 1, 9]],
        [[0, 1, 0, 0, 0, 0, 1], [0, 0, 0, 2, 0, 0, 2]],
        [(5 + np.sin(np.linspace(0, 4 * np.pi, 201)) * gain).round(4) for gain in (1, 2)],
    ],
    ids=["doubling", "two that double", "doubling fractions", "ramps", "means", "counts", "rare events", "sines"],
)
def test_samples_that_look_like_a_summary_stay(load, columns):
    frame = pd.DataFrame(dict(zip("uy", columns, strict=False)))
    pd.testing.assert_frame_equal(load(frame.to_csv(index=False)).frame, frame)


@pytest.mark.parametrize(
    ("form", "last"),
    [
        ("{u},{y}", "{:.3f},{:.3f}"),
        ("{u},{y}", "Yhteensä,{1:.2f}"),
        ("{u},{y},{step}", "{:.2f},{:.2f},"),
        ("{u},{y},on", "{:.2f},{:.2f},Yhteensä"),
    ],
)
def test_a_last_row_of_sums_is_left_out_under_any_label(load, form, last):
    table = load([*each(form), last.format(*VALUES.sum(axis=0))])
    assert has_the_values(table, ["0", "1"])
    assert "line 61" in repairs(table)[0]


def test_the_sum_of_one_column_needs_a_label(load):
    total = f"{VALUES[:, 1].sum():.3f}"
    assert len(load(["side,y", *each("north,{y}"), f"Yhteensä,{total}"])) == 60
    assert len(load(["side,y", *each("north,{y}"), f"north,{total}"])) == 61
    assert len(load(["name,y", *each("s{step},{y}"), f"s60,{total}"])) == 61


def test_a_subtotal_is_told_by_its_label(load):
    rows = [f"{day:%F},{row}" for day, row in zip(pd.date_range("2024", periods=60), ROWS, strict=True)]
    assert has_the_values(load(["day,u,y", *rows[:30], "Zwischensumme,1,2", *rows[30:]]))
    assert has_the_values(load(["day,u,y", *rows[:30], f"unknown,{ROWS[30]}", *rows[31:]]))
    rows = each("north,{u},{y}")
    assert has_the_values(load(["side,u,y", *rows[:30], "north Total,1,2", *rows[30:]]))
    assert has_the_values(load(["side,u,y", *rows[:30], f"Total,{ROWS[30]}", *rows[31:]]))


@pytest.mark.parametrize("code", [-200, -999, 9999, 9.9e37])
def test_a_usual_code_far_from_the_values_is_a_gap(load, code):
    rows = ["u,y", *ROWS[:9], f"{VALUES[9, 0]},{code}", *ROWS[10:]]
    table = load(rows)
    assert np.argwhere(table.frame.isna().to_numpy()).tolist() == [[9, 1]]
    assert "missing=False" in repairs(table)[0]
    with pytest.raises(ValueError, match=r"line 11, .* stands for a gap"):
        table.numbers(["y"])
    assert load(rows, missing=False).frame["y"][9] == code


@pytest.mark.parametrize(
    "values", [np.arange(-300, 300, 4), np.arange(-200, 4000, 200), np.arange(9900, 10000), [-200, 0, 200, 0] * 9]
)
def test_a_usual_code_among_the_values_or_as_one_of_few_levels_is_a_value(load, values):
    assert load(["y", *map(str, values)]).frame["y"].tolist() == list(values)


def test_other_codes_can_be_named(load):
    table = load(["u,y", "M,1", "-1,2", *ROWS, "3,-200"], missing=["M", "-1"])
    assert np.argwhere(table.frame.isna().to_numpy()).tolist() == [[0, 0], [1, 0]]


@pytest.mark.parametrize("share", [2, 5])
def test_a_word_that_outnumbers_the_numbers_is_still_the_bad_cell(load, share):
    rows = ["u,y", *(row if step % share == 0 else f"M,{step}.5" for step, row in enumerate(ROWS))]
    table = load(rows)
    assert table.numeric == ["u", "y"]
    with pytest.raises(ValueError, match=r"line 3, column 'u' holds 'M'.*missing='M'"):
        table.numbers(["u"])
    assert np.array_equal(load(rows, missing="M").frame["u"].dropna(), VALUES[::share, 0])


@pytest.mark.parametrize("delimiter", ", \t")
def test_a_torn_line_is_a_gap_and_is_left_out_at_either_end(load, delimiter):
    rows = [row.replace(",", delimiter) for row in each("{u},{y},7")]
    torn = f"3.5{delimiter}7"
    table = load([torn, *rows[:30], torn, *rows[30:], "4."])
    assert table.frame.iloc[30].isna().all() and np.array_equal(table.frame.dropna()[[0, 1]], VALUES)
    assert "line 1 " in repairs(table)[0] and "line 32" in repairs(table)[1]


def test_a_torn_first_line_with_words_is_no_header(load):
    table = load(["0.2,A, 21.5 ,C", *each("{u},N, {y},A, 21.5 ,C")])
    assert has_the_values(table, ["0", "2"]) and "line 1" in repairs(table)[0]


def test_lines_that_only_lack_their_last_cells_stay(load):
    for rows in (["u,y,z", *each("{u},{y},1")[:50], *ROWS[50:]], ["u,y,note", ROWS[0] + ",on", *ROWS[1:]]):
        table = load(rows)
        assert has_the_values(table) and not repairs(table)


def test_a_message_between_the_rows_is_no_row(load):
    table = load(["u,y", *ROWS[:9], "sensor reset", *ROWS[9:]])
    assert has_the_values(table) and "line 11" in repairs(table)[0]


def test_bare_delimiters_are_a_missing_sample_only_among_other_gaps(load):
    frame = pd.DataFrame(VALUES.copy(), columns=["u", "y"])
    frame.iloc[[9, 30, 31]] = np.nan
    assert len(table := load(frame.to_csv(index=False))) == len(frame) - 3 and "line 11" in repairs(table)[0]
    frame.iloc[5, 0] = np.nan
    pd.testing.assert_frame_equal(load(frame.to_csv(index=False) + ",\n").frame, frame)
    for name, form in [("time", "{t}"), ("when", "12:00:{step:02}"), ("side", "north")]:
        rows = each(form + ",{u},{y}")
        table = load([f"{name},u,y", *rows[:9], ",,", *rows[9:]])
        assert has_the_values(table) and "line 11" in repairs(table)[0]


def test_a_gap_at_the_start_of_a_sequence_can_take_its_first_known_value(load):
    table = load(["run,u,y", "1,,", "1,2,", "1,3,", "2,,5", "2,7,", "2,,7"])
    data = collect([table], ["u", "y"], None, sequence="run", fill="previous", before=np.full(2, np.nan))
    assert data.inputs.values.T.tolist() == [[2, 2, 3, 7, 7, 7], [6, 6, 6, 5, 5, 7]]


@pytest.mark.parametrize(
    "form", ["u: {u}, y: {y}", "u={u} y={y}", "u:{u}\ty:{y}", "12:00:{step:02}.5 -> u: {u} V; y: {y}"]
)
def test_labels_in_every_line_name_the_columns(load, form):
    assert has_the_values(load(["Starting", *each(form)]))


def test_one_column_of_labels_with_an_equals_sign_stays_text(load):
    assert set(load(["u,kind", *each("{u},class=1")]).frame["kind"]) == {"class=1"}


@pytest.mark.parametrize(
    ("form", "units", "factor"),
    [
        ("{u}C,{y} mV", ["C", "mV"], 1),
        ("${u},{y}°C", ["$", "°C"], 1),
        ("{u}%,{y} %", ["%", "%"], 0.01),
        ("({u}),{y}-", ["", ""], -1),
    ],
)
def test_a_unit_or_a_sign_around_the_numbers_is_read(load, form, units, factor):
    table = load(["u,y", *each(form)])
    assert np.allclose(table.numbers(["u", "y"]), VALUES * factor, rtol=1e-15)
    assert list(table.units.values()) == units


def test_units_that_differ_are_bad_cells_and_a_few_levels_are_labels(load):
    with pytest.raises(ValueError, match="'2 V'"):
        load(["u", "2 V", *each("{u} mV")]).numbers(["u"])
    assert load(["u,rail", *["1.5,5V", "2.5,12V"] * 9]).frame["rail"][1] == "12V"
    assert load(["u,rail", *["1.5,3.3V", "2.5,1.8V"] * 9]).labels("rail")[1] == "1.8V"


def test_units_come_from_headings_too(load):
    assert list(load(["a [mV],b (V),V(out),x[0]", "1.5,2,3,4"]).units.values()) == ["mV", "V", "", ""]


@pytest.mark.parametrize("tickers", [["A"], ["A", "B"]])
def test_the_levels_of_a_header_by_pandas_give_the_names(load, tickers):
    columns = pd.MultiIndex.from_product([["u", "y"], tickers], names=["Price", "Ticker"])
    days = pd.date_range("2024", periods=60, name="Date")
    table = load(pd.DataFrame(VALUES.repeat(len(tickers), axis=1), days, columns).to_csv())
    assert table.time_column == "Date" and has_the_values(table, ["u B", "y A"] if tickers[1:] else ["u", "y"])


def test_a_quoted_line_break_reads_as_in_a_workbook(load):
    rows = [["note", "u\n(V)", "flow\nrate"], *(["two\nlines", *row] for row in VALUES.tolist())]
    table = load(pd.DataFrame(rows).to_csv(index=False, header=False))
    pd.testing.assert_frame_equal(table.frame, load(workbook(rows)).frame)
    assert has_the_values(table, ["u (V)", "flow rate"])


@pytest.mark.parametrize("width", [1, 2])
def test_a_first_line_of_zero_is_told_from_the_numbers_of_columns(load, width):
    steps = np.arange(1, 100)
    smooth = np.c_[np.sin(steps / 9.1), np.cos(steps / 9.1)][:, :width]
    for values in (VALUES[:, :width], np.random.default_rng(0).normal(size=(60, width))):
        assert np.array_equal(load(pd.DataFrame(values).to_csv(index=False)).frame, values)
    rows = [",".join(f"{value:g}" for value in row) for row in [range(width), *smooth]]
    assert len(load(rows)) == 100


def test_a_zero_above_noise_is_refused(load):
    with pytest.raises(ValueError, match=r"header=1.*header=False"):
        load(["0", *(f"{u - 5:.3f}" for u, _ in VALUES)])


def test_a_start_time_above_the_samples_is_refused(load):
    rows = ["1700000000.00,1700000000.00", "64.000000,64.000000", *ROWS]
    with pytest.raises(ValueError, match=r"1700000000\.00 on line 1.*header=2"):
        load(rows)
    assert np.array_equal(load(rows, header=2).frame, VALUES)
    assert len(load(each("17000000{step:02}"))) == 60


def test_the_steps_of_ltspice_are_sequences(load):
    runs = [[f"Step Information: R={run}K  (Step: {run}/3)", *each("{t:e}\t{u}\t{y}")] for run in (1, 2, 3)]
    table = load(["time\tV(in)\tV(out)", *runs[0], *runs[1], *runs[2][:-10]])
    assert (table.lengths.tolist(), table.frame.attrs["sample_interval"]) == ([60, 60, 50], 2e-6)
    assert np.array_equal(table.whole().loc[1, ["V(in)", "V(out)"]], VALUES)


def test_the_segments_of_labview_are_joined(load):
    head = [
        "\t",
        "Channels\t2",
        "X0\t0.0\t0.0",
        "Delta_X\t0.001\t0.001",
        "***End_of_Header***",
        "X_Value\tu\ty\tComment",
    ]
    rows = each("\t{u}\t{y}")
    table = load(["LabVIEW Measurement\t", *head, *rows[:30], *head, *rows[30:]])
    assert has_the_values(table) and table.frame.attrs["sample_interval"] == 0.001


SIDE = ["Record Length,6.0e+01,", "Sample Interval,2.0e-06,", "Horizontal Units,s,", *[",,"] * 57]
CLOCKED = {
    "a row of sources": ["Sample Interval,CH1:0.000002", "Source,u,y", "Second,Volt,Volt", *each("{t:.8f},{u},{y}")],
    "settings beside": [f"{side},{row}," for side, row in zip(SIDE, each("{t:.8f},{u},{y}"), strict=True)],
    "nanoseconds": ["time,u,y", *(f"{17 * 10**17 + step * 2000},{row}" for step, row in enumerate(ROWS))],
    "a rate in a comment": ["%Log", "%", "%Sample Rate = 500 kHz", "%First Column = index", *each("{step}, {u}, {y}")],
    "single quotes": ["'sample interval','u','y'", "'0.000002 sec','mL/s','mV'", *each("{step},{u},{y}")],
    "a quoted clock": ["'Elapsed time','u','y'", "'hh:mm:ss.mmm','mL/s','mV'", *each("'0:0{t:.6f}',{u},{y}")],
}


@pytest.mark.parametrize("form", CLOCKED)
def test_an_instrument_gives_its_interval_and_its_time_is_no_signal(load, form):
    table = load(CLOCKED[form])
    signals = [name for name in table.numeric if name not in (table.time_column, *table.index_columns)]
    assert has_the_values(table, signals)
    assert table.frame.attrs["sample_interval"] == pytest.approx(2e-6, rel=1e-9)


@pytest.mark.parametrize("year", [1968, 1999])
@pytest.mark.parametrize(
    "form",
    [
        "%Y%m%d_%H%M%S",
        "%Y%m%d%H%M%S",
        "%d %m %Y %H:%M",
        "%d.%m.%y %H:%M",
        "%m/%d/%y %I:%M %p",
        "%y/%m/%d %H:%M",
        "%F,%H:%M",
    ],
)
def test_time_runs_on_into_a_new_year_and_its_jumps_show(load, form, year):
    stamps = pd.date_range(f"{year}-12-20", periods=60, freq="7h")
    rows = [f"{stamp:{form}},{row}" for stamp, row in zip(stamps, ROWS, strict=True)]
    head = "day," * ("," in form) + "time,u,y"
    assert (np.diff(load([head, *rows]).times) == 7 * 3600).all()
    assert time_fault(load([head, *rows[:9], *rows[33:]]).times, [36]).described() == "Time jumps after row 9"


def test_the_durations_of_a_workbook_are_times(load):
    table = load(workbook([["t", "u", "y"], *([timedelta(hours=step), *row] for step, row in enumerate(VALUES))]))
    assert np.array_equal(table.times, np.arange(60) * 3600)


def test_formulas_that_were_never_calculated_are_refused_unless_they_are_a_summary(load):
    content = workbook([["u", "y"], *([u, f"=A{row}*2"] for row, u in enumerate(VALUES[:, 0], 2))])
    with zipfile.ZipFile(io.BytesIO(content)) as given, zipfile.ZipFile(zeros := io.BytesIO(), "w") as changed:
        for name in given.namelist():  # XlsxWriter stores 0.
            changed.writestr(name, given.read(name).replace(b"<v />", b"<v>0</v>").replace(b"<v></v>", b"<v>0</v>"))
    for book in (content, zeros.getvalue()):
        with pytest.raises(ValueError, match=r"'=A2\*2' in row 2, were never calculated"):
            load(book)
    assert has_the_values(load(workbook([["u", "y"], *VALUES.tolist(), ["Total", "=SUM(B2:B61)"]])))


def test_a_formatted_cell_far_to_the_right_adds_no_column(load):
    def bold(page):
        page["XFD1"].font = openpyxl.styles.Font(bold=True)

    table = load(workbook([["u", "y"], *VALUES.tolist()], bold))
    assert has_the_values(table) and list(table.units) == ["u", "y"]


def test_numbers_with_a_unit_above_plain_ones_are_names(load):
    assert has_the_values(load(["0.5mm,1.5 mm", *ROWS]), ["0.5mm", "1.5 mm"])
    assert has_the_values(load(each("{u}mm,{y}mm")), ["0", "1"])


def test_a_header_with_more_words_than_columns_is_refused(load):
    with pytest.raises(ValueError, match="2 cells, but the header has 3"):
        load(["flow rate y", *each("{u} {y}")])


def test_a_class_called_average_is_no_summary(load):
    values = np.random.default_rng(0).normal(size=6000).round(2)
    frame = pd.DataFrame({"grade": ["good", "poor", "good", "average"] * 1500, "y": values})
    assert np.array_equal(load(frame.to_csv(index=False)).frame["y"], values)


def test_a_setting_that_fits_the_columns_is_no_row(load):
    table = load(["Scale,0.5,0.25", "side,u,y", "rare," + ROWS[0], *each("north,{u},{y}")[1:]])
    assert has_the_values(table)


def test_names_that_are_also_units_stay_names_below_a_shorter_setting(load):
    rows = [f"{row},{'' if step % 3 else 1.5}" for step, row in enumerate(ROWS)]
    assert has_the_values(load(["Gain,20", "V,count,sparse", *rows]), ["V", "count"])


def test_a_file_of_words_with_only_its_summaries_in_numbers_is_refused(load):
    with pytest.raises(ValueError, match="no whole rows"):
        load([*["\tTrue\ta", "\tFalse\tNA"] * 9, "Count\t30", "Max\t9\t9"], delimiter="tab")


def test_a_remark_with_a_number_does_not_make_spaces_the_delimiter(load):
    assert has_the_values(load(["when\tu\ty", *each("2024-01-01 00:{step:02}\t{u}\t{y}"), "Source: lab 3"]))


def test_numbers_in_every_twentieth_row_of_a_long_column_show(load):
    rows = (f"{step / 8 if step % 20 == 19 else 'M'},1.5" for step in range(1500))
    assert load(["u,y", *rows]).numeric == ["u", "y"]
