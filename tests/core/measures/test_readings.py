"""The number is the last that a command prints."""

import pytest

from longwatch.core.measures.readings import Reading, last_number


@pytest.mark.parametrize(
    ("output", "value", "unit"),
    [
        ("42\n", 42, ""),
        ("0", 0, ""),
        ("ran 3 rounds\nscore: -1.5\n", -1.5, ""),
        ("loss=−0.25", -0.25, ""),
        ("delta +.5", 0.5, ""),
        ("took 12.", 12, ""),
        ("1.5e-3", 0.0015, ""),
        ("2E+3 rows", 2000, ""),
        ("1,234,567.5 ops/sec", 1234567.5, ""),
        ("1_000_000", 1e6, ""),
        ("run,ms\r\n2,50\r\n3,42\r\n", 42, ""),
        ("run,ms\n3,420", 420, ""),
        ("parse,3,420", 420, ""),
        ("2027-01-03,42", 42, ""),
        ("1,3,42", 42, ""),
        ("3,0.42", 0.42, ""),
        ("0.5,42", 42, ""),
        ("[3,42]", 42, ""),
        ("10-20", 20, ""),
        ("--5", 5, ""),
        ("TOTAL  120  6  95%", 95, ""),
        ("3.2x faster", 3.2, ""),
        ("\x1b[1;32m17.5\x1b[0m ms\x1b[0m\n", 17.5, "ms"),
        ("10%\r99%\r7\r\n", 7, ""),
        ("20000 loops, best of 5: 11.3 usec per loop", 11.3, "usec"),
        ("real\t1m2.500s", 62.5, "s"),
        ("elapsed 0:59.00", 59, "s"),
        ("0.02user 1:05.00elapsed", 65, "s"),
        ("1:01:05.125", 3665.125, "s"),
        ("1 day, 0:01:05", 86465, "s"),
        ("at 12:30:45 it took 3 ms", 3, "ms"),
        ("2m 5s", 125, "s"),
        ("1h2m3.5s", 3723.5, "s"),
        ("1 min 5 s", 65, "s"),
        ("1 hour, 2 minutes and 5 seconds", 3725, "s"),
        ("2 s 500 ms", 2.5, "s"),
        ("5 s 7 s", 7, "s"),
        ("1.2 s 35 ms", 35, "ms"),
        ("3 s 200 MB", 200, "MB"),
        ("real\t0m1,250s", 1.25, "s"),
        ("12,5 ms", 12.5, "ms"),
        ("1.234,5 ms", 1234.5, "ms"),
        ("0,125 s", 0.125, "s"),
        ("1,234 ms", 1234, "ms"),
        ("97,5%", 97.5, ""),
        ("1'234 rows", 1234, ""),
        ("900 kb", 900, "kb"),
        ("1.2MiB", 1.2, "MiB"),
        ("980K\tdist", 980, "K"),
        ("12 ms (p99) on x86_64, v2.1, Python 3.11.4, commit 7f3a9c1", 12, "ms"),
        ("7 s=ok", 7, ""),
        ("nan, then 4 with information", 4, ""),
        ("耗时：35 ms", 35, "ms"),
        ("耗时35毫秒", 35, ""),
        ("working...12", 12, ""),
        pytest.param("1 " * 20_000 + "9", 9, "", id="long"),
    ],
)
def test_the_last_number_is_read_with_its_unit(output, value, unit):
    assert last_number(output) == Reading(value, unit)


@pytest.mark.parametrize(
    "output",
    [
        "",
        "all good",
        "step 3: loss nan",
        "3 -inf",
        "5 Infinity",
        "1e999",
        "sha256",
        "9" * 400,
        "1" * 9999 + "a1",
    ],
    ids=lambda output: output[:20],
)
def test_nothing_passes_for_a_number_that_is_missing_or_not_finite(output):
    assert last_number(output) is None


@pytest.mark.parametrize("number", ["12,5", "-0,950", "1.234,5", "1,5e-3"])
@pytest.mark.parametrize("output", ["{}\n", "Warm, at last\n{}", "score={} €", 'parse,"{}"', "a;b\n1;{}"])
def test_a_comma_that_may_be_a_decimals_or_a_lists_is_not_guessed_at(output, number):
    assert last_number(output.format(number)).ambiguous == number


def test_standard_error_counts_only_where_the_output_has_no_number():
    assert last_number("12\n", "bench.py:40: DeprecationWarning") == Reading(12)
    assert last_number("done\n", "0.52\n") == Reading(0.52)
    assert last_number("nan\n", "bench.py:40: RuntimeWarning") is None


def test_a_number_is_converted_to_the_unit_of_the_start_or_refused():
    assert Reading(950, "usec").convert("msec") == 0.95
    assert Reading(1.5, "KiB").convert("B") == 1536
    assert Reading(1.1, "mb").convert("kb") == Reading(1.1, "Gbps").convert("Mbps") == 1100
    assert Reading(2, "h").convert("min") == 120
    assert Reading(900).convert("k") == 0.9
    assert Reading(3, "MB").convert("ms") is Reading(3).convert("ms") is None
