"""Position-dependent data, and the one way in which a buffer is held against it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubw.backends.protocols import Buffer, Memory

# A buffer repeats a table of this many values. It is a prime, so that data moved by any power of
# two, 2^32 included, lands on a different value.
PERIOD = 4093


def random_words(seed: int) -> NDArray[np.uint32]:
    return np.random.default_rng(seed).integers(0, 2**32, PERIOD, np.uint32)


def find_fault(memory: Memory, buffer: Buffer, table: NDArray[Any], name: str) -> str | None:
    """None if the buffer repeats the table, bit for bit."""
    mismatch = memory.compare(buffer, table.tobytes())
    if mismatch is None:
        return None
    index = mismatch.first_offset_bytes // table.itemsize
    raw = memory.read(buffer, index * table.itemsize, table.itemsize)
    return (
        f"{name}[{index}] is {np.frombuffer(raw, table.dtype)[0]!s} but should be "
        f"{table[index % len(table)]!s} (byte offset {index * table.itemsize}; "
        f"wrong 4-byte words: {mismatch.wrong_words})"
    )
