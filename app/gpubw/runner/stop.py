"""Ctrl-C and SIGTERM as a request to stop at the next point where results can be kept."""

import multiprocessing
import os
import select
import signal
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from types import FrameType

from gpubw.model.errors import ExitCode, StoppedError

# `timeout` and launchers often deliver one request twice: to the process and to its group.
_SAME_REQUEST_SECONDS = 1.0


class Stop:
    """While entered, a first signal only sets `requested`.

    A later one ends the process at once, and so does the passing of `hang_seconds`. That is the
    work of a thread, because Python runs no handler while a call waits on a hung GPU.
    """

    def __init__(
        self, hang_seconds: float, last_words: Callable[[str], None], *more: signal.Signals
    ) -> None:
        self._signals = (signal.SIGINT, signal.SIGTERM, *more)
        self.hang_seconds = hang_seconds
        self.requested = False
        self._last_words = last_words

    def __enter__(self) -> "Stop":
        self._undo = ExitStack()
        signals, wake = os.pipe()
        os.set_blocking(wake, False)
        watchdog = threading.Thread(target=self._watch, args=(signals,), daemon=True)
        watchdog.start()
        self._undo.callback(os.close, signals)
        self._undo.callback(watchdog.join)
        self._undo.callback(os.close, wake)
        self._undo.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(wake))
        for number in self._signals:
            self._undo.callback(signal.signal, number, signal.signal(number, self._handle))
        return self

    def __exit__(self, *_exception: object) -> None:
        self._undo.close()

    def check(self) -> None:
        if self.requested:
            raise StoppedError("interrupted before anything was measured")

    def _handle(self, _number: int, _frame: FrameType | None) -> None:
        self.requested = True

    def _watch(self, signals: int) -> None:
        """Each signal writes a byte to the pipe, which is closed when the run is over."""
        if not os.read(signals, 1):
            return
        self.requested = True  # For other threads, while the main one is in a blocking call.
        first = time.monotonic()
        while select.select([signals], [], [], self.hang_seconds)[0]:
            if not os.read(signals, 1):
                return
            if time.monotonic() - first > _SAME_REQUEST_SECONDS:
                break
        self._last_words("interrupted while a device was still working: files hold the last save")
        for child in multiprocessing.active_children():
            child.kill()
        os._exit(ExitCode.INTERRUPTED)
