import numpy as np
import pandas as pd
import pytest

from rcsim import read_table
from rcsim.data.timeline import time_fault
from rcsim.tables.sources import default_inputs
from rcsim.tables.text_tables import load_table

STEPS = np.arange(400)
HOURS, DAYS = pd.date_range("2024-01-28", periods=400, freq="h"), pd.date_range("2023-12-20", periods=400)


def notes(tmp_path, stamps):
    pd.DataFrame({"time": stamps, "y": np.sin(np.arange(len(stamps)))}).to_csv(tmp_path / "a.csv", index=False)
    return read_table(tmp_path / "a.csv").attrs["notes"]


EVEN = {
    "seconds": STEPS / 10,
    "float32": np.float32(1e4 + STEPS * 0.0015),
    "rounded": (STEPS / 700).round(3),
    "rounded to less than a step": STEPS * 10 // 33,
    "jitter": STEPS + np.random.default_rng(0).uniform(-0.2, 0.2, 400),
    "nanoseconds": 1_700_000_000 * 10**9 + STEPS * 10**6,
    "months": pd.date_range("2000-01-01", periods=400, freq="MS"),
    "months without days": pd.date_range("2000-01-01", periods=400, freq="MS").strftime("%Y-%m"),
    "months, day first": pd.date_range("2000-01-01", periods=400, freq="MS").strftime("%d/%m/%Y"),
    "day first": DAYS.strftime("%d.%m.%Y"),
    "month first": HOURS.strftime("%m/%d/%y %H:%M"),
    "past midnight": HOURS.strftime("%H:%M:%S"),
    "twelve hours": HOURS.strftime("%m/%d/%y %I:%M:%S %p"),
    "twelve hours without zeros": HOURS.strftime("%-m/%-d/%Y %-I:%M %p"),
    "twelve hours without a date": HOURS.strftime("%-I:%M%p").str.lower(),
    "24 hours without zeros": HOURS.strftime("%-m/%-d/%Y %-H:%M"),
    "MATLAB": HOURS.strftime("%d-%b-%Y %H:%M:%S"),
    "a spreadsheet's month names": DAYS.strftime("%-d-%b-%y"),
    "month name first": HOURS.strftime("%B %-d, %Y %-I:%M %p"),
    "month names without days": pd.date_range("2000-01-01", periods=400, freq="MS").strftime("%b %Y"),
    "summer time": pd.date_range("2024-03-25", periods=400, freq="h", tz="Europe/Berlin"),
}


@pytest.mark.parametrize("kind", EVEN)
def test_even_stamps_give_no_alarm_until_rows_are_missing(kind, tmp_path):
    stamps = np.asarray(EVEN[kind])
    assert notes(tmp_path, stamps) == []
    assert notes(tmp_path, np.delete(stamps, range(100, 110)))[0].startswith(("Time jumps", "Time takes"))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (np.delete(STEPS, 200), "Time jumps after row 200."),
        (np.insert(STEPS, 7, 6), "Time stands still after row 7."),
        (STEPS[STEPS % 7 < 5], "Time jumps 57 times, first after row 5."),
        (np.r_[:50, 51, 50, 52:400], "Time runs backwards after row 51."),
    ],
)
@pytest.mark.filterwarnings("ignore:.*Time runs backwards")
@pytest.mark.parametrize("stamps", [STEPS / 4, HOURS, DAYS.strftime("%d/%m/%Y")], ids=["numbers", "ISO", "day first"])
def test_the_first_odd_step_is_named(stamps, rows, message, tmp_path):
    assert notes(tmp_path, stamps[rows]) == [message]


@pytest.mark.parametrize("stamps", [DAYS.strftime("%b %d"), EVEN["months"].strftime("%b-%y")], ids=["days", "months"])
def test_a_month_and_two_digits_give_no_false_alarm(stamps, tmp_path):
    assert notes(tmp_path, stamps) == []


def test_of_several_columns_of_time_the_finest_is_checked_and_none_is_a_signal(tmp_path):
    stamps = {"Date": HOURS.strftime("%d.%m.%Y"), "Time": HOURS.strftime("%H:%M")}
    pd.DataFrame(stamps | {"y": np.sin(STEPS)}).to_csv(tmp_path / "a.csv", index=False)
    assert read_table(tmp_path / "a.csv").attrs["notes"] == []
    pd.DataFrame({"time": STEPS * 10**7, "seconds_elapsed": STEPS / 100, "y": 1}).to_csv(tmp_path / "a.csv")
    assert default_inputs(load_table(tmp_path / "a.csv"), []) == ["y"]


def test_only_rows_that_fit_would_rearrange_give_a_warning(tmp_path, recwarn):
    autumn = pd.date_range("2024-10-26", periods=400, freq="10min", tz="Europe/Berlin").tz_localize(None)
    for stamps in (autumn, np.r_[:200, :200]):
        assert notes(tmp_path, stamps)[0].startswith("Time runs backwards")
    assert not recwarn
    with pytest.warns(UserWarning, match="Time runs backwards"):
        notes(tmp_path, HOURS[::-1])


def test_each_sequence_has_its_own_time():
    times = np.r_[0:10, 0:5, 100:120:2].astype(float)
    assert time_fault(times, [10, 5, 10]) is None
    assert time_fault(times, [10, 15]).described("b") == "Time jumps after row 5 of b"
