"""STREAM kernels bound to their arrays and launch shapes."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import numpy as np

from gpubw.backends.gpu import shapes
from gpubw.backends.gpu.context import Context, words
from gpubw.backends.gpu.shapes import LaunchShape
from gpubw.backends.gpu.sources import stream_source
from gpubw.backends.protocols import Operation, Reduction, StreamArrays
from gpubw.model.choices import Precision
from gpubw.model.stream import ARRAY_NAMES, Kernel

# HIP refuses a grid of 2^32 threads, so longer arrays take several launches on both vendors.
MAX_LAUNCH_ELEMENTS = 2**31

_TAIL_THREADS = 64
_SUM_BLOCKS = 64
_SUM_THREADS = 1024
# More than the additions that a term goes through after its thread's own sum.
_TREE_DEPTH = 128

_Bind = Callable[..., Callable[[], None]]


class StreamKernels:
    def __init__(self, context: Context, resources: ExitStack) -> None:
        self._context = context
        self._partials = resources.enter_context(context.device_memory(shapes.MAX_DOT_BLOCKS * 8))
        self._sums = resources.enter_context(context.mapped_memory(_SUM_BLOCKS, np.float64))

    def prepare(self, kernel: Kernel, arrays: StreamArrays, shape_name: str) -> Operation:
        shape = shapes.parse(shape_name)
        bind = partial(self._context.bind, stream_source(arrays.precision))
        if kernel is Kernel.DOT:
            return self._dot(bind, arrays, shape, shape_name)
        launches = []
        for first, count, piece in _pieces(arrays.elements, shape, arrays.precision):
            offset_bytes = first * arrays.precision.size_bytes
            pointers = words(*(arrays.buffers[name].address + offset_bytes for name in ARRAY_NAMES))
            bound = words(count) if piece.is_bounded else ()
            blocks = math.ceil(count / piece.tile_elements(arrays.precision))
            launches.append(_launch(bind, kernel, piece, blocks, pointers + bound))
        return Operation(shape_name, tuple(launches))

    def _dot(
        self, bind: _Bind, arrays: StreamArrays, shape: LaunchShape, shape_name: str
    ) -> Operation:
        # Its tree of sums needs a power of two.
        shape = replace(shape, threads=1 << (shape.threads.bit_length() - 1))
        tile = shape.tile_elements(arrays.precision)
        blocks = min(math.ceil(arrays.elements / tile), shape.dot_blocks)
        sums = self._sums[: min(math.ceil(blocks / _SUM_THREADS), _SUM_BLOCKS)]
        a, b, partials = arrays.buffers["a"], arrays.buffers["b"], self._partials
        operands = words(a.address, b.address, partials.address, arrays.elements)
        multiply = _launch(bind, Kernel.DOT, shape, blocks, operands)
        reduce = bind(
            "sum_partials",
            words(partials.address, sums.ctypes.data, blocks),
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


def _pieces(
    elements: int, shape: LaunchShape, precision: Precision
) -> Iterator[tuple[int, int, LaunchShape]]:
    """Yield (first element, elements, shape) for launches that cover the array."""
    first = 0
    for piece in (shape, LaunchShape(_TAIL_THREADS, vectors=0)):
        whole = replace(piece, threads=1) if piece.is_bounded else piece
        grain = whole.tile_elements(precision)
        while count := min(elements - first, MAX_LAUNCH_ELEMENTS) // grain * grain:
            yield first, count, piece
            first += count
    if last_few := elements - first:
        yield first, last_few, LaunchShape(last_few, vectors=0)


def _launch(
    bind: _Bind, kernel: Kernel, shape: LaunchShape, blocks: int, arguments: tuple[np.uint64, ...]
) -> Callable[[], None]:
    return bind(
        f"{kernel.value}_{shape.variant}",
        arguments,
        blocks=blocks,
        threads=shape.threads,
        shared_bytes=shape.shared_kib * 1024,
    )
