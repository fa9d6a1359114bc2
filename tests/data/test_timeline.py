"""The order of rows in time, series that take turns, and units."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from rcsim.data import roles, timeline

N = np.arange(200.0)
RANDOM = np.random.default_rng(0)
UNEVEN = np.cumsum(RANDOM.exponential(size=200))


def moved(values, **changes):
    values = values.copy()
    for place, value in changes.items():
        values[int(place[1:])] = value
    return values


@pytest.mark.parametrize(
    "times",
    [
        N[::-1],
        UNEVEN[::-1],
        RANDOM.permutation(N),
        RANDOM.permutation(UNEVEN),
        RANDOM.permutation(N // 4),
        moved(N, _0=1, _1=0, _50=51, _51=50),
        np.roll(N, 80),
        N.reshape(-1, 10)[::-1].ravel(),
    ],
)
def test_rows_that_are_out_of_order_are_sorted(times):
    (rows,) = timeline.runs(times)
    assert_array_equal(times[rows], np.sort(times))


@pytest.mark.parametrize(
    "times",
    [
        N,
        N // 7,
        UNEVEN,
        np.zeros(9),
        np.full(9, np.nan),
        N[:1],
        moved(N, _0=np.nan, _70=np.nan),
        moved(N, _70=0),
        moved(N, _70=1e6),
        moved(N, _199=0),
        *(N - back * (N >= 100) for back in (2, 8.57, 12)),
    ],
)
def test_short_steps_back_and_single_wrong_stamps_keep_the_order(times):
    (rows,) = timeline.runs(times)
    assert_array_equal(rows, np.arange(len(times)))
    assert not len(timeline.resumptions(times))


@pytest.mark.parametrize("lengths", [[120, 80], [3] * 20, [10, 150, 40]])
@pytest.mark.parametrize("stamps", [N, UNEVEN])
def test_a_return_to_the_first_stamp_starts_a_run(lengths, stamps):
    times = np.concatenate([stamps[:length] + RANDOM.uniform(0, 0.01) for length in lengths])
    assert [len(rows) for rows in timeline.runs(times)] == lengths
    assert [len(rows) for rows in timeline.runs(times[::-1])] == lengths


@pytest.mark.parametrize("form", ["%H:%M:%S", "%I:%M %p", "%H", "%H%M"])
def test_a_time_of_day_takes_its_date_from_another_column(form):
    moments = pd.Series(pd.date_range("2024-02-27 05:00", periods=100, freq="h"))
    for order in (np.arange(100), np.arange(100)[::-1], RANDOM.permutation(100)):
        dates, clock = (moments[order].dt.strftime(each).astype(object) for each in ("%Y-%m-%d", form))
        (rows,) = timeline.runs(timeline.stamps(clock if ":" in form else clock.astype(int), [dates]))
        assert_array_equal(order[rows], np.arange(100))


def test_a_rising_clock_takes_whole_days_only_from_dates_that_rise():
    clock = pd.Series(["01:00", "02:00", "03:00", "18:00"], dtype=object)
    for days, steps in [("1144", [1, 73, 15]), ("3141", [1, 1, 15])]:
        dates = pd.Series([f"2024-01-0{day}" for day in days], dtype=object)
        assert_array_equal(np.diff(timeline.stamps(clock, [dates])) / 3600, steps)


def test_clock_times_may_run_backwards_through_midnight():
    clock = pd.Series(
        pd.date_range("2024-01-01 22:00", periods=200, freq="min").strftime("%H:%M:%S")[::-1], dtype=object
    )
    assert_array_equal(timeline.runs(timeline.stamps(clock, [])), [np.arange(200)[::-1]])


def test_the_hour_of_the_day_is_no_restart():
    assert_array_equal(timeline.runs(timeline.stamps(pd.Series((N + 5) % 24), [])), [N])


@pytest.mark.parametrize("count", [2, 3, 8])
@pytest.mark.parametrize("delay", [0, 0.001])
def test_series_that_take_turns_are_found(count, delay):
    times = (N[:, None] + delay * np.arange(count)).ravel()
    levels = RANDOM.normal(size=(200, count)) + 10 * RANDOM.permutation(count)
    waves = np.sin(N[:, None] / 9 * RANDOM.uniform(0.5, 1.5, count))
    for values in (levels, waves):
        assert timeline.interleaved(times, np.column_stack([RANDOM.normal(size=len(times)), values.ravel()])) == (
            count,
            1,
        )


@pytest.mark.parametrize("count", [1, 2, 2.5, 10, 50])
def test_stamps_that_are_only_rounded_are_one_series(count):
    n = np.arange(2000)
    signals = [RANDOM.normal(size=2000), np.cumsum(RANDOM.normal(size=2000)), np.sin(2 * np.pi * n / 10), n * 0]
    assert timeline.interleaved(n // count, np.column_stack(signals)) is None


@pytest.mark.parametrize(
    ("given", "wanted", "expected"),
    [
        ("mV", "V", 1e-3),
        ("Volts", "mV", 1e3),
        ("\u00b5A", "uA", 1),
        ("kOhm", "M\u2126", 1e-3),
        ("hPa", "Pa", 100),
        ("mm", "m", 1e-3),
        ("ms", "sec", 1e-3),
        ("mm/s", "m/s", 1e-3),
        ("degC", "\u00b0C", 1),
        ("mm2", "m2", None),
        ("min", "in", None),
        ("ms", "mS", None),
        ("\u00b0F", "\u00b0C", None),
        ("V", "A", None),
    ],
)
def test_prefixes_of_one_unit_convert(given, wanted, expected):
    assert roles.unit_factor(given, wanted) == (expected and pytest.approx(expected))
