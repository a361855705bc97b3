from datetime import date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyro_gsnn import InputError
from pyro_gsnn.core.options.spans import read_span, span_text, span_words
from pyro_gsnn.data.database.times import read_time, read_times
from pyro_gsnn.data.tables.typed import from_frame

MOMENTS = pd.Series(pd.to_datetime(["1955-02-01 00:00:00", None, "2024-03-13 14:30:05"]))
SECONDS = (MOMENTS - pd.Timestamp(0)).dt.total_seconds()


def times(cells, *types):
    return read_times(from_frame(pd.DataFrame({"when": cells}), "labels").columns[0], *types).values


@pytest.mark.parametrize(
    "cells",
    [
        MOMENTS,
        MOMENTS.astype("datetime64[ns]"),
        MOMENTS.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        SECONDS,
        SECONDS * 1000,
        SECONDS.astype("Int64") * 10**6,
        SECONDS.astype("Int64") * 10**9,
        ["-470707200", "NULL", "1710340205"],
        ["1955-02-01", "", "2024-03-13T14:30:05"],
        ["1955-02-01T00:00:00Z", "NaT", "2024-03-13T16:30:05+02:00"],
        ["01/02/1955", None, "13/03/2024 14:30:05"],
        ["2/1/1955 12:00 AM", None, "3/13/2024 2:30:05 PM"],
        ["1 Feb 1955", None, "13 March 2024 14:30:05"],
        [19550201000000, None, 20240313143005],
    ],
)
def test_every_spelling_gives_the_same_times(cells):
    np.testing.assert_array_equal(times(cells), MOMENTS.to_numpy("datetime64[us]"))


@pytest.mark.parametrize(
    ("cells", "types", "expected"),
    [
        ([20240301], (), "2024-03-01"),
        ([202403], (), "2024-03-01"),
        ([1999], (), "1999-01-01"),
        ([date(2024, 3, 1)], (), "2024-03-01"),
        ([31], ("epoch-days",), "1970-02-01"),
        ([45536.6041666667], ("epoch-spreadsheet",), "2024-09-01T14:30"),
        ([86400], (None, "epoch-seconds"), "1970-01-02"),
        (["01/02/2024"], ("date-dmy",), "2024-02-01"),
        (["01/02/2024"], (None, "date-mdy"), "2024-01-02"),
    ],
)
def test_digits_and_declared_types(cells, types, expected):
    assert times(cells, *types)[0] == np.datetime64(expected)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024", "03/04/2024"], "day or the month first.*when=date-dmy"),
        (["13/02/2024", "02/13/2024"], "not a date"),
        (["2024-01-01T10:00+01:00", "2024-01-02T10:00Z", "2024-01-03T10:00"], "row 2.*no time zone"),
        (["2024-01-01", "soon"], "row 1.*'soon' is not a time"),
        (["2024-02-30"], "not a date"),
        ([1, 2, 3], "too small.*when=epoch-days"),
        ([45413], "when=epoch-spreadsheet"),
        ([1_700_000_000_000, 1_700_000_001], "row 1.*another unit"),
        ([20240230], "not a date"),
        ([1e300], "is no time"),
    ],
)
def test_doubtful_times_are_refused(cells, message):
    with pytest.raises(InputError, match=message):
        times(cells)


def test_one_time():
    tokyo = datetime(2024, 3, 1, 9, tzinfo=timezone(timedelta(hours=9)))
    forms = ["2024-03-01", 1709251200, tokyo, date(2024, 3, 1), np.datetime64("2024-03-01"), "1 Mar 2024"]
    assert {read_time(form, "--at") for form in forms} == {np.datetime64("2024-03-01", "us")}
    for form in ("01/02/2024", "tomorrow", "", "7"):
        with pytest.raises(InputError, match=r"--at is .* Write it as 2024-03-01"):
            read_time(form, "--at")


def test_spans():
    forms = ["28d", "4w", " 28 Days", "672h", timedelta(28), np.timedelta64(28, "D"), pd.Timedelta("28D")]
    assert {read_span(form, "--horizon") for form in forms} == {timedelta(28)}
    assert read_span(0, "--horizon") == read_span("0d", "--horizon") == timedelta(0)
    assert [span_words(read_span(each, "")) for each in ("2.25h", "24h", "100min")] == [
        "2.25 hours",
        "1 day",
        "100 minutes",
    ]


@pytest.mark.parametrize(
    ("span", "message"),
    [
        ("28", "units"),
        ("-1d", "negative"),
        ("3m", "no fixed length"),
        ("1y", "365d"),
        ("9999999w", "100 years"),
    ],
)
def test_bad_spans(span, message):
    with pytest.raises(InputError, match=message):
        read_span(span, "--horizon")


@given(st.timedeltas(timedelta(0), timedelta(days=4000)))
def test_a_span_survives_its_text(span):
    assert read_span(span_text(span), "--horizon") == span
