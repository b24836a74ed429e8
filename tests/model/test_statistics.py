from dataclasses import replace

import pytest

from gpubw.model.result import RunState, Status
from gpubw.model.statistics import summarise
from tests.support.records import GPU, result, run


def test_figures_leave_out_the_warm_up():
    row = result(counted_bytes=10**9, warmup_seconds=(1e-9,), seconds=(0.004, 0.001, 0.002))
    summary = summarise(row, GPU)
    assert summary.best_bytes_per_second == pytest.approx(1e12)
    assert summary.median_bytes_per_second == pytest.approx(5e11)
    assert summary.mean_seconds == pytest.approx(0.007 / 3)
    assert summary.spread == pytest.approx((0.0036 - 0.0012) / 0.002)
    assert summary.share_of_peak == pytest.approx(0.5)
    assert summary.noisy


def test_one_sample_has_no_spread():
    assert summarise(result(seconds=(0.001,)), GPU).spread is None


@pytest.mark.parametrize("status", [Status.WRONG, Status.ERROR, Status.SKIPPED])
def test_only_an_ok_row_has_a_rate(status):
    assert summarise(result(status=status), GPU) is None


@pytest.mark.parametrize("row", [result(cache_affected=True), result(seconds=(1e-4,))])
def test_no_share_of_peak_from_the_cache_or_above_the_peak(row):
    assert summarise(row, GPU).share_of_peak is None


@pytest.mark.parametrize(
    ("statuses", "state", "code"),
    [
        (["ok"], "complete", 0),
        (["ok", "skipped"], "interrupted", 130),
        (["ok", "error"], "interrupted", 4),
        (["error", "wrong"], "interrupted", 3),
    ],
)
def test_the_gravest_outcome_sets_the_exit_code(statuses, state, code):
    rows = (result(status=Status(status)) for status in statuses)
    assert replace(run(*rows), state=RunState(state)).exit_code == code
