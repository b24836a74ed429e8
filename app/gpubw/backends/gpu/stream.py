"""STREAM kernels bound to their arrays and launch shapes."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import numpy as np

from gpubw.backends.gpu import shapes
from gpubw.backends.gpu.context import Context
from gpubw.backends.gpu.sources import stream_source
from gpubw.backends.protocols import Operation, Reduction, StreamArrays
from gpubw.model.stream import ARRAY_NAMES, Kernel

# HIP refuses a grid of 2^32 threads, so longer arrays take several launches on both vendors.
MAX_LAUNCH_ELEMENTS = 2**31

_SUM_BLOCKS = 64
_SUM_THREADS = 1024
# More than the additions that a term goes through after its thread's own sum.
_TREE_DEPTH = 128


class StreamKernels:
    def __init__(self, context: Context, resources: ExitStack) -> None:
        self._context = context
        self._partials = resources.enter_context(context.device_memory(shapes.MAX_DOT_BLOCKS * 8))
        self._sums = resources.enter_context(context.mapped_memory(_SUM_BLOCKS, np.float64))

    def prepare(self, kernel: Kernel, arrays: StreamArrays, shape_name: str) -> Operation:
        shape = shapes.parse(shape_name)
        bind_any = partial(self._context.bind, stream_source(arrays.precision))
        bind = partial(
            bind_any,
            f"{kernel.value}_{shape.variant}",
            threads=shape.threads,
            shared_bytes=shape.shared_kib * 1024,
        )
        tile = shape.tile_elements(arrays.precision)
        if kernel is not Kernel.DOT:
            return Operation(shape_name, tuple(_map_launches(bind, arrays, tile)))

        blocks = min(math.ceil(arrays.elements / tile), shape.dot_blocks)
        sums = self._sums[: min(math.ceil(blocks / _SUM_THREADS), _SUM_BLOCKS)]
        a, b, partials = arrays.buffers["a"], arrays.buffers["b"], self._partials
        multiply = bind(
            _words(a.address, b.address, partials.address, arrays.elements), blocks=blocks
        )
        reduce = bind_any(
            "sum_partials",
            _words(partials.address, sums.ctypes.data, blocks),
            blocks=len(sums),
            threads=_SUM_THREADS,
        )

        def read() -> float:
            total = sum(sums.tolist())
            sums.fill(math.nan)
            return float(total)

        terms_per_thread = (math.ceil(arrays.elements / (blocks * tile)) + 1) * tile / shape.threads
        epsilon = float(np.finfo(arrays.precision.value).eps)
        error = terms_per_thread * epsilon + _TREE_DEPTH * float(np.finfo(np.float64).eps)
        return Operation(shape_name, (multiply, reduce), Reduction(read, error))


def _map_launches(
    bind: Callable[..., Callable[[], None]], arrays: StreamArrays, tile: int
) -> list[Callable[[], None]]:
    launches = []
    for first in range(0, arrays.elements, MAX_LAUNCH_ELEMENTS):
        count = min(MAX_LAUNCH_ELEMENTS, arrays.elements - first)
        offset_bytes = first * arrays.precision.size_bytes
        addresses = (arrays.buffers[name].address + offset_bytes for name in ARRAY_NAMES)
        launches.append(bind(_words(*addresses, count), blocks=math.ceil(count / tile)))
    return launches


def _words(*values: int) -> tuple[np.uint64, ...]:
    return tuple(map(np.uint64, values))
