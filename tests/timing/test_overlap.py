import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpubw.timing.overlap import busy_seconds, seconds_per_part


def test_parts_that_ran_alone_do_not_count():
    quick = [(0, 2), (2, 4), (4, 6)]
    slow_until_left_alone = [(0, 3), (3, 6), (6, 7)]
    assert seconds_per_part([quick, slow_until_left_alone]) == ([2, 3], True)


def test_tracks_that_take_turns_are_each_charged_the_whole_time():
    assert seconds_per_part([[(0, 1), (1, 2)], [(2, 3), (3, 4)]]) == ([2, 2], False)


def test_one_track_is_its_own_mean():
    assert seconds_per_part([[(5, 6), (6, 9)]]) == (pytest.approx([2]), True)


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 10))))
def test_busy_time_counts_each_moment_once(starts_and_lengths):
    spans = [(start, start + length) for start, length in starts_and_lengths]
    assert busy_seconds(spans) == len({moment for span in spans for moment in range(*span)})
