"""What workloads may ask of a device.

Everything slow happens in `prepare`, so that the timed path is mark, submit, mark.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from gpubw.model.choices import Precision
from gpubw.model.machine import DeviceInfo
from gpubw.model.stream import Kernel

WORD_BYTES = 4
"""Buffers and patterns are whole numbers of these."""


@dataclass(frozen=True)
class Buffer:
    address: int
    size_bytes: int


@dataclass(frozen=True)
class StreamArrays:
    buffers: Mapping[str, Buffer]
    precision: Precision

    @property
    def elements(self) -> int:
        return self.buffers["a"].size_bytes // self.precision.size_bytes


@dataclass(frozen=True)
class Mismatch:
    first_offset_bytes: int
    wrong_words: int


@dataclass(frozen=True)
class Reduction:
    read: Callable[[], float]
    """The sum, once the queue has been waited for. A second read without a new run gives NaN."""
    relative_error: float
    """The most that rounding can move a sum of positive terms."""


@dataclass(frozen=True)
class Operation:
    shape: str
    calls: tuple[Callable[[], None], ...]
    reduction: Reduction | None = None


class Queue(Protocol):
    """Runs operations in order: a GPU stream, or a set of pinned threads."""

    def submit(self, operation: Operation) -> None: ...

    def mark(self) -> None:
        """Note the time at which the work submitted so far ends."""

    def intervals(self) -> list[float]:
        """After a wait: the seconds between successive marks, which are then forgotten."""

    def held(self) -> AbstractContextManager[None]:
        """Keep work from starting until the block ends, where the device can."""

    def wait(self) -> None: ...


class Device(Protocol):
    """Usable until closed. `fill`, `compare` and `read` follow all submitted work, and block."""

    @property
    def info(self) -> DeviceInfo: ...

    @property
    def queue(self) -> Queue: ...

    @property
    def has_device_timer(self) -> bool: ...

    def free_bytes(self) -> int:
        """What buffers may take, after the device's own working memory."""

    def allocate(self, size_bytes: int) -> AbstractContextManager[Buffer]: ...

    def fill(self, buffer: Buffer, pattern: bytes) -> None:
        """Repeat the pattern through the buffer."""

    def compare(self, buffer: Buffer, pattern: bytes) -> Mismatch | None:
        """Check on the device that every word is as `fill` would leave it."""

    def read(self, buffer: Buffer, offset_bytes: int, size_bytes: int) -> bytes: ...

    def shapes(self, kernel: Kernel) -> Sequence[Sequence[str]]:
        """The shapes worth a trial, in families. To callers a shape is only a name.

        Every kernel has the same number of families, and a run takes all its shapes from one.
        """

    def prepare(self, kernel: Kernel, arrays: StreamArrays, shape: str) -> Operation: ...

    def close(self) -> None: ...
