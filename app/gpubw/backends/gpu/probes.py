"""The kernels that probe the memory hierarchy, bound to their buffers."""

import math
from contextlib import ExitStack
from functools import partial

import numpy as np

from gpubw.backends.gpu.context import Context, words
from gpubw.backends.gpu.sources import hierarchy_source
from gpubw.backends.protocols import READ_GRAIN_BYTES, WORD_BYTES, Buffer, Operation, Reduction
from gpubw.model.hierarchy import Chain
from gpubw.model.machine import DeviceInfo

_THREADS = 1024
_ROUND_BYTES = 16 * READ_GRAIN_BYTES
# A millisecond's worth or more: from L1, for each block; and from memory, for all together.
_CACHED_ROUNDS = 4099
_UNCACHED_BYTES = 2**32


class Probes:
    def __init__(self, context: Context, info: DeviceInfo, resources: ExitStack) -> None:
        self._context = context
        self._info = info
        self._bind = partial(context.bind, hierarchy_source())
        self._total = resources.enter_context(context.device_memory(WORD_BYTES))
        self._reached = resources.enter_context(context.mapped_memory(1, np.uint64))

    def prepare_read(self, buffer: Buffer) -> tuple[Operation, int]:
        if buffer.size_bytes <= self._info.cache_bytes:
            # One block on each compute unit: a second would find the first one's lines in L1.
            blocks, rounds = self._info.compute_units, _CACHED_ROUNDS
        else:
            # Short blocks, which the GPU starts in order. Long ones would drift apart and find
            # each other's lines in the last cache.
            blocks, rounds = math.ceil(max(buffer.size_bytes, _UNCACHED_BYTES) / _ROUND_BYTES), 1
        counts = map(np.uint32, (buffer.size_bytes // READ_GRAIN_BYTES, rounds))
        arguments: tuple[np.generic, ...] = (*words(buffer.address, self._total.address), *counts)
        launch = self._bind("read_tiles", arguments, blocks=blocks, threads=_THREADS)
        self._take_total()
        operation = Operation("read", (launch,), Reduction(self._take_total, 0))
        return operation, blocks * rounds * _ROUND_BYTES

    def prepare_link(self, buffer: Buffer, chain: Chain) -> Operation:
        rule = (chain.lines, chain.line_bytes, chain.multiplier, chain.increment)
        arguments, blocks = words(buffer.address, *rule), self._info.compute_units
        return Operation("link", (self._bind("link_lines", arguments, blocks=blocks, threads=256),))

    def prepare_chase(self, buffer: Buffer, offset_bytes: int, steps: int) -> Operation:
        arguments = words(buffer.address + offset_bytes, self._reached.ctypes.data, steps)
        launch = self._bind("chase_links", arguments, blocks=1, threads=1)

        def read() -> float:
            reached = int(self._reached[0]) - buffer.address
            self._reached[0] = 0
            return reached

        return Operation("chase", (launch,), Reduction(read, 0))

    def _take_total(self) -> float:
        total = np.zeros(1, np.uint32)
        self._context.download(total, self._total.address)
        self._context.upload(self._total.address, np.zeros_like(total))
        return int(total[0])
