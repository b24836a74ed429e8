import os
import platform
import threading
from contextlib import ExitStack, closing
from pathlib import Path

import llvmlite.binding as llvm
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpubw.backends.cpu import loops, native, placement, shapes
from gpubw.backends.cpu.device import CpuDevice
from gpubw.model.choices import Precision
from gpubw.model.errors import BadInputError
from gpubw.model.stream import Kernel

SMT_CORES = [(0, 4), (1, 5), (2, 6), (3, 7)]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="reads x86 assembly")
@pytest.mark.parametrize("precision", Precision)
def test_triad_is_vectorised_and_only_nt_shapes_bypass_the_cache(precision):
    def assembly(shape):
        source = loops.stream_source(Kernel.TRIAD, precision, shapes.parse(shape))
        return native.target_machine().emit_assembly(llvm.parse_assembly(source))

    assert "movntp" in assembly("x1-nt")
    assert f"addp{precision.value[0]}" in assembly("x1-nt")
    assert "movnt" not in assembly("reference")


def test_each_thread_is_pinned_and_the_caller_is_released_afterwards():
    allowed = os.sched_getaffinity(0)
    cpus = sorted(allowed)[:4]
    before = set(threading.enumerate())
    with closing(CpuDevice(cpus)):
        ours = [threading.current_thread(), *(set(threading.enumerate()) - before)]
        pins = sorted(tuple(os.sched_getaffinity(thread.native_id)) for thread in ours)
        assert pins == [(cpu,) for cpu in cpus]
    assert os.sched_getaffinity(0) == allowed
    assert set(threading.enumerate()) == before


def test_pages_stay_untouched_until_the_threads_fill_them():
    def resident_bytes():
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    size = 2**27
    with closing(CpuDevice([min(os.sched_getaffinity(0))])) as device:
        start = resident_bytes()
        with device.allocate(size) as buffer:
            assert resident_bytes() - start < size / 4
            device.fill(buffer, bytes(range(256)))
            assert resident_bytes() - start > size * 0.9
        assert resident_bytes() - start < size / 4


def test_the_three_arrays_start_on_different_lines_of_a_page():
    with closing(CpuDevice([min(os.sched_getaffinity(0))])) as device, ExitStack() as stack:
        offsets = {stack.enter_context(device.allocate(2**22)).address % 4096 for _ in "abc"}
    assert [offset % 64 for offset in offsets] == [0, 0, 0]


@pytest.mark.parametrize(
    ("threads", "cpus"), [(1, [0]), (2, [0, 2]), (4, [0, 1, 2, 3]), (6, [0, 1, 2, 3, 4, 5])]
)
def test_threads_spread_over_cores_before_they_share_one(threads, cpus):
    assert placement.choose_cpus(SMT_CORES, threads) == cpus


def test_more_threads_than_cpus_is_refused():
    with pytest.raises(BadInputError, match="may use 8 CPUs"):
        placement.choose_cpus(SMT_CORES, 9)


@given(st.integers(1, 40), st.integers(1, 40))
def test_ranks_divide_the_cores_and_each_gets_at_least_one(count, ranks):
    cores = [(cpu,) for cpu in range(count)]
    shares = [placement.share_of_cores(cores, position, ranks) for position in range(ranks)]
    assert all(shares)
    assert ranks > count or [core for share in shares for core in share] == cores


@given(st.integers(1, 2**42), st.integers(1, 300))
def test_slices_are_aligned_even_and_cover_the_buffer(words, threads):
    parts = placement.slices(4 * words, threads)
    offsets, sizes = zip(*parts, strict=True)
    assert [0, *(offset + size for offset, size in parts)] == [*offsets, 4 * words]
    assert not any(offset % 64 for offset in offsets)
    assert max(sizes) - min(sizes) < 128
