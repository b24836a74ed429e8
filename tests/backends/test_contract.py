"""What every device must do. Values are read back and checked here, not by the device."""

import math
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest

from gpubw.backends.protocols import Buffer, Mismatch, StreamArrays
from gpubw.model.choices import Precision, Timer
from gpubw.model.errors import BadInputError
from gpubw.model.stream import Kernel
from gpubw.timing.sampler import sample

GUARD = 64
FORMULAS = {
    Kernel.COPY: lambda a, b, c: (a, b, a),
    Kernel.MUL: lambda a, b, c: (a, c / 2, c),
    Kernel.ADD: lambda a, b, c: (a, b, a + b),
    Kernel.TRIAD: lambda a, b, c: (b + c / 2, b, c),
    Kernel.DOT: lambda a, b, c: (a, b, c),
    Kernel.NSTREAM: lambda a, b, c: (a + b + c / 2, b, c),
}


@contextmanager
def guarded_arrays(device, elements, precision):
    with ExitStack() as stack:
        size = (elements + GUARD) * precision.size_bytes
        whole = [stack.enter_context(device.allocate(size)) for _ in "abc"]
        used = [Buffer(buffer.address, elements * precision.size_bytes) for buffer in whole]
        yield whole, StreamArrays(dict(zip("abc", used, strict=True)), precision)


def check_kernel(device, kernel, shape, elements, precision):
    # Small integers, so that the order of additions cannot matter.
    start = np.random.default_rng(elements).integers(1, 30, (3, elements + GUARD))
    start = start.astype(precision.value)
    wanted = start.copy()
    wanted[:, :elements] = FORMULAS[kernel](*start[:, :elements])
    with guarded_arrays(device, elements, precision) as (whole, arrays):
        for buffer, values in zip(whole, start, strict=True):
            device.fill(buffer, values.tobytes())
        [(_, total)] = sample(device.queue, [device.prepare(kernel, arrays, shape)], Timer.WALL)
        for buffer, values in zip(whole, wanted, strict=True):
            assert device.read(buffer, 0, buffer.size_bytes) == values.tobytes(), (shape, elements)
    exact = int(start[0, :elements].astype(int) @ start[1, :elements].astype(int))
    assert total == (exact if kernel is Kernel.DOT else None), (shape, elements)


@pytest.mark.parametrize("precision", Precision)
@pytest.mark.parametrize("kernel", Kernel)
@pytest.mark.slow
def test_every_shape_computes_its_kernel_and_stays_in_bounds(device, kernel, precision):
    shapes = ["reference", *(shape for family in device.shapes(kernel) for shape in family)]
    for shape in shapes:
        check_kernel(device, kernel, shape, 3 * 16384 + 1024 + 77, precision)


@pytest.mark.parametrize("precision", Precision)
@pytest.mark.parametrize("elements", [1, 2, 3, 63, 64, 65, 1023, 1024, 1025, 4096, 300_001])
@pytest.mark.slow
def test_any_size_from_one_up(device, elements, precision):
    for kernel in (Kernel.TRIAD, Kernel.DOT):
        for shape in ("reference", device.shapes(kernel)[0][1]):
            check_kernel(device, kernel, shape, elements, precision)


@pytest.mark.parametrize("words", [1, 6, 7, 8, 100_003])
def test_fill_repeats_the_pattern(device, words):
    pattern = np.arange(100, 107, dtype=np.uint32)
    with device.allocate(4 * words) as buffer:
        device.fill(buffer, pattern.tobytes())
        assert device.read(buffer, 0, 4 * words) == np.resize(pattern, words).tobytes()
        assert device.compare(buffer, pattern.tobytes()) is None


@pytest.mark.parametrize("wrong", [[0], [1_000_002], [999_999, 17, 500_000]])
def test_compare_finds_the_first_wrong_word_and_counts_them(device, wrong):
    pattern = np.arange(1, 12, dtype=np.uint32).tobytes()
    with device.allocate(4 * 1_000_003) as buffer:
        device.fill(buffer, pattern)
        for word in wrong:
            device.fill(Buffer(buffer.address + 4 * word, 4), bytes(4))
        assert device.compare(buffer, pattern) == Mismatch(4 * min(wrong), len(wrong))


@pytest.mark.parametrize("timer", Timer)
def test_each_operation_gets_a_time_and_a_sum_cannot_be_read_twice(device, timer):
    with guarded_arrays(device, 5000, Precision.DOUBLE) as (whole, arrays):
        for buffer in whole:
            device.fill(buffer, np.float64(3).tobytes())
        mul, dot = (device.prepare(k, arrays, "reference") for k in (Kernel.MUL, Kernel.DOT))
        samples = sample(device.queue, [mul, dot], timer)
        assert [total for _, total in samples] == [None, 5000 * 3 * 1.5]
        assert all(seconds > 0 for seconds, _ in samples)
        assert math.isnan(dot.reduction.read())


@pytest.mark.parametrize(
    "shape", ["", "fast", "100x1", "256x3", "768x2", "768x1-nt", "256x1-s41", "256x1-b1", "x3"]
)
def test_an_unknown_shape_is_refused_by_name(device, shape):
    with (
        guarded_arrays(device, 1, Precision.DOUBLE) as (_, arrays),
        pytest.raises(BadInputError, match=f"'{shape}' is not a .PU shape"),
    ):
        device.prepare(Kernel.COPY, arrays, shape)


@pytest.mark.parametrize("shape", ["reference", "256x2", "768x1"])
@pytest.mark.parametrize("kernel", [Kernel.NSTREAM, Kernel.DOT])
def test_a_long_array_takes_several_launches(device, monkeypatch, kernel, shape):
    monkeypatch.setattr("gpubw.backends.gpu.stream_kernels.MAX_LAUNCH_ELEMENTS", 8192)
    shape = shape if device.info.is_gpu else "reference"
    check_kernel(device, kernel, shape, 3 * 8192 + 2048 + 99, Precision.SINGLE)
