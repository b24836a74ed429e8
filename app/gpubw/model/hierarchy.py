"""A request to probe the caches and memory, and the chain of pointers that finds a latency."""

from dataclasses import dataclass
from typing import ClassVar

READ_CASE = "read"
LATENCY_CASE = "latency"
MEMORY_LEVEL = "memory"

DEFAULT_HIERARCHY_ITERATIONS = 6
MIN_WORKING_SET_BYTES = 2**12
# So that a chain's arithmetic fits in 63 bits.
MAX_WORKING_SET_BYTES = 2**37


@dataclass(frozen=True)
class HierarchySettings:
    min_bytes: int = MIN_WORKING_SET_BYTES
    max_bytes: int | None = None
    """None is well past the last cache, or as far as the memory allows."""
    iterations: int = DEFAULT_HIERARCHY_ITERATIONS
    numa_node: int | None = None


@dataclass(frozen=True)
class Chain:
    """Line i leads to line (multiplier * i + increment) mod lines, by strides that no prefetcher
    can follow.

    Where `lines` has no prime factor but 2 and 3, that is one cycle through every line: 12 divides
    multiplier - 1, and neither prime divides the increment (the Hull-Dobell theorem).
    """

    lines: int
    line_bytes: int
    multiplier: ClassVar[int] = 1_617_309_757
    increment: ClassVar[int] = 12_347

    def offset_after(self, steps: int) -> int:
        """In bytes, from line 0. The increments add up as a geometric series."""
        ratio = self.multiplier - 1
        series = (pow(self.multiplier, steps, ratio * self.lines) - 1) // ratio
        return self.increment * series % self.lines * self.line_bytes
