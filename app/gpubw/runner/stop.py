"""Ctrl-C and SIGTERM as a request to stop at the next point where results can be kept."""

import os
import signal
import time
from types import FrameType, TracebackType

from gpubw.model.errors import ExitCode, StoppedError

# `timeout` and launchers often deliver one request twice: to the process and to its group.
_SAME_REQUEST_SECONDS = 1.0


class Stop:
    """While entered, a first signal only sets `requested`. A later one ends the process at once."""

    def __init__(self) -> None:
        self._requested_at: float | None = None

    def __enter__(self) -> "Stop":
        numbers = (signal.SIGINT, signal.SIGTERM)
        self._former = {number: signal.signal(number, self._handle) for number in numbers}
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        for number, handler in self._former.items():
            signal.signal(number, handler)

    @property
    def requested(self) -> bool:
        return self._requested_at is not None

    def check(self) -> None:
        if self.requested:
            raise StoppedError("interrupted before anything was measured")

    def _handle(self, _number: int, _frame: FrameType | None) -> None:
        if self._requested_at is None:
            self._requested_at = time.monotonic()
        elif time.monotonic() - self._requested_at > _SAME_REQUEST_SECONDS:
            os._exit(ExitCode.INTERRUPTED)
