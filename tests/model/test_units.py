import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpubw.model.errors import BadInputError
from gpubw.model.units import format_binary_bytes, format_bytes, parse_bytes, parse_count


@pytest.mark.parametrize(
    "text",
    [
        *("268435456", " 268435456\r", "268,435,456", "268_435_456", "+268435456"),
        *("2**28", "2^28", "2 ** 28", "1<<28", "256M", "256m", "256Mi", "256 M", "0.25G"),
    ],
)
def test_ways_to_type_two_to_the_28th(text):
    assert parse_count(text, "size") == 2**28


@pytest.mark.parametrize(("text", "count"), [("1e8", 10**8), ("1.5k", 1536), ("010", 10)])
def test_other_counts(text, count):
    assert parse_count(text, "size") == count


@pytest.mark.parametrize(
    "text", ["", "big", "1.5", "1.000", "1,5", "0.1K", "2**", "2**-1", "9**9999", "nan", "0x10"]
)
def test_what_is_not_a_whole_number_is_quoted_back(text):
    with pytest.raises(BadInputError, match="size must be a whole number") as refusal:
        parse_count(text, "size")
    assert repr(text) in str(refusal.value)


@pytest.mark.parametrize("text", ["256MB", "2GiB", "64 kb"])
def test_bytes_are_not_taken_for_elements(text):
    with pytest.raises(BadInputError, match="not a number of bytes"):
        parse_count(text, "size")


@given(st.integers(0, 2**60), st.sampled_from(["{}", "{:,}", "{:_}", " {} "]))
def test_round_trip(count, style):
    assert parse_count(style.format(count), "size") == count


@given(st.text("0123456789*^<.,_eEkKMGiB +-²٣") | st.text())
def test_junk_gives_a_count_or_our_error(text):
    try:
        outcome = parse_count(text, "size")
    except BadInputError as error:
        outcome = error
    assert isinstance(outcome, int) or repr(text) in str(outcome)


@pytest.mark.parametrize("text", ["64M", "64MB", "64 MiB", "64mib", "2**26", "67108864 bytes"])
def test_ways_to_type_64_mebibytes(text):
    assert parse_bytes(text, "size") == 2**26


@given(st.integers(0, 2**12), st.integers(0, 29))
def test_binary_sizes_read_back_exactly(count, shift):
    assert parse_bytes(format_binary_bytes(count << shift), "size") == count << shift


def test_sizes_are_decimal():
    assert [format_bytes(n) for n in (999, 2**20, 2**31)] == ["999 B", "1.0 MB", "2.1 GB"]
