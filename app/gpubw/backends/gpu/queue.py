"""A GPU stream, timed by events."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubw.backends.gpu.context import Context
from gpubw.backends.gpu.loader import driver_call
from gpubw.backends.gpu.sources import support_source
from gpubw.backends.protocols import Operation

# About 20 ms: far longer than queueing an iteration takes.
_GATE_MAX_POLLS = 20_000


class GpuQueue:
    def __init__(self, context: Context, gate_is_open: NDArray[np.uint32]) -> None:
        self._context = context
        self._marks: list[Any] = []
        self._gate_is_open = gate_is_open
        arguments = (np.uint64(gate_is_open.ctypes.data), np.uint32(_GATE_MAX_POLLS))
        wait = context.bind(support_source(), "wait_at_gate", arguments, blocks=1, threads=1)
        self._gate = Operation("gate", (wait,))

    @driver_call
    def submit(self, operation: Operation) -> None:
        self._context.activate()
        for launch in operation.calls:
            launch()

    @driver_call
    def mark(self) -> None:
        self._context.activate()
        event = self._context.cupy.cuda.Event()
        event.record(self._context.stream)
        self._marks.append(event)

    @driver_call
    def intervals(self) -> list[float]:
        marks, self._marks = self._marks, []
        milliseconds = self._context.cupy.cuda.get_elapsed_time
        return [milliseconds(start, end) / 1e3 for start, end in pairwise(marks)]

    @contextmanager
    def held(self) -> Iterator[None]:
        self._gate_is_open[0] = 0
        try:
            self.submit(self._gate)
            yield
        finally:
            self._gate_is_open[0] = 1

    @driver_call
    def wait(self) -> None:
        self._context.stream.synchronize()
