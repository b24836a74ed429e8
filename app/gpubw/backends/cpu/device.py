"""A set of CPUs, and the memory next to them, as a Device."""

import ctypes
import itertools
import math
import mmap
import platform
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import llvmlite
import numpy as np
from numpy.typing import NDArray

from gpubw.backends.cpu import loops, native, placement, shapes
from gpubw.backends.cpu.threads import PinnedThreads
from gpubw.backends.protocols import (
    WORD_BYTES,
    Buffer,
    Mismatch,
    Operation,
    Reduction,
    StreamArrays,
)
from gpubw.host import cpus as host_cpus
from gpubw.host import limits
from gpubw.model.choices import Backend
from gpubw.model.errors import UnavailableError
from gpubw.model.machine import DeviceInfo
from gpubw.model.stream import ARRAY_NAMES, Kernel

# For compiled loops, samples and the rounding of buffers to huge pages.
_WORKING_BYTES = 64 * 2**20
# Buffers start this far apart within a page. At equal offsets, loads are mistaken for earlier
# stores and lines compete for one cache set, which on Zen 3 costs some shapes two thirds.
_STAGGER_BYTES = 21 * loops.LINE_BYTES
_RIGHT_WORD, _FIRST_WRONG_WORD = 5, 6


def describe(cpus: Sequence[int]) -> DeviceInfo:
    return DeviceInfo(
        backend=Backend.CPU,
        index=0,
        name=host_cpus.model_name(),
        architecture=platform.machine(),
        memory_bytes=limits.total_memory_bytes(),
        cache_bytes=host_cpus.last_level_cache_bytes(cpus),
        compute_units=len(cpus),
        cpus=tuple(cpus),
        versions={"llvmlite": llvmlite.__version__},
    )


class CpuDevice:
    has_device_timer = False

    def __init__(self, cpus: Sequence[int]) -> None:
        self.info = describe(cpus)
        self.queue = PinnedThreads(cpus)
        self._offsets = itertools.cycle(range(0, 3 * _STAGGER_BYTES, _STAGGER_BYTES))

    def free_bytes(self) -> int:
        free = limits.free_memory_bytes()
        return max(free - free // 100 - _WORKING_BYTES, 0)  # The 1% is for page tables.

    @contextmanager
    def allocate(self, size_bytes: int) -> Iterator[Buffer]:
        """Untouched pages: the first `fill` puts each on the NUMA node of its thread."""
        offset = next(self._offsets)
        try:
            pages = mmap.mmap(-1, offset + size_bytes, flags=mmap.MAP_PRIVATE)
        except OSError as error:
            raise UnavailableError(f"cannot map {size_bytes} bytes: {error.strerror}") from error
        with pages:
            with suppress(OSError):  # A kernel without huge pages; the run records the mode.
                pages.madvise(mmap.MADV_HUGEPAGE)
            yield Buffer(ctypes.addressof(ctypes.c_char.from_buffer(pages)) + offset, size_bytes)

    def fill(self, buffer: Buffer, pattern: bytes) -> None:
        self._walk("fill_pattern", buffer, pattern)

    def compare(self, buffer: Buffer, pattern: bytes) -> Mismatch | None:
        jobs = self._walk("compare_pattern", buffer, pattern).tolist()
        short = [job for job in jobs if job[_RIGHT_WORD] != job[1]]
        if not short:
            return None
        return Mismatch(
            short[0][0] - buffer.address + short[0][_FIRST_WRONG_WORD] * WORD_BYTES,
            sum(job[1] - job[_RIGHT_WORD] for job in short),
        )

    def read(self, buffer: Buffer, offset_bytes: int, size_bytes: int) -> bytes:
        return ctypes.string_at(buffer.address + offset_bytes, size_bytes)

    def shapes(self, kernel: Kernel) -> Sequence[Sequence[str]]:
        return [shapes.candidates(kernel)]

    def prepare(self, kernel: Kernel, arrays: StreamArrays, shape: str) -> Operation:
        source = loops.stream_source(kernel, arrays.precision, shapes.parse(shape))
        jobs = self.queue.new_jobs()
        parts = placement.slices(arrays.buffers["a"].size_bytes, len(jobs))
        for job, (offset, size) in zip(jobs, parts, strict=True):
            addresses = [arrays.buffers[name].address + offset for name in ARRAY_NAMES]
            job[:4] = (*addresses, size // arrays.precision.size_bytes)
        calls = (self.queue.bind(native.function_address(source, loops.ENTRY_POINT), jobs),)
        if kernel is not Kernel.DOT:
            return Operation(shape, calls)

        sums = jobs[:, loops.SUM_WORD].view(np.float64)

        def read() -> float:
            total = math.fsum(sums.tolist())
            sums.fill(math.nan)
            return total

        # One rounding for each product; then at least 8 lanes of double, and a short tail.
        additions = arrays.elements / (8 * len(jobs)) + 256
        error = np.finfo(arrays.precision.value).eps + additions * np.finfo(np.float64).eps
        return Operation(shape, calls, Reduction(read, float(error)))

    def close(self) -> None:
        self.queue.close()

    def _walk(self, name: str, buffer: Buffer, pattern: bytes) -> NDArray[np.uint64]:
        table = np.frombuffer(pattern, np.uint32)
        jobs = self.queue.new_jobs()
        parts = placement.slices(buffer.size_bytes, len(jobs))
        for job, (offset, size) in zip(jobs, parts, strict=True):
            phase = offset // WORD_BYTES % len(table)
            words = size // WORD_BYTES
            job[:5] = (buffer.address + offset, words, table.ctypes.data, len(table), phase)
        self.queue.bind(native.function_address(native.kernel_file("pattern.ll"), name), jobs)()
        return jobs
