"""Loop shapes: their names, and the candidates for autotuning."""

import re
from dataclasses import dataclass

from gpubw.model.errors import BadInputError
from gpubw.model.stream import REFERENCE_SHAPE, Kernel

_NAME = re.compile(r"x([1248])(-nt)?(-pf)?")


@dataclass(frozen=True)
class LoopShape:
    streams: int
    """How many parts of its slice a thread walks side by side."""
    nontemporal: bool = False
    prefetch: bool = False


def parse(name: str) -> LoopShape:
    if name == REFERENCE_SHAPE:
        return LoopShape(streams=1)
    if match := _NAME.fullmatch(name):
        return LoopShape(int(match[1]), bool(match[2]), bool(match[3]))
    raise BadInputError(
        f"{name!r} is not a CPU shape. Use auto, reference or xSTREAMS[-nt][-pf], such as x2-nt, "
        "with 1, 2, 4 or 8 streams"
    )


def candidates(kernel: Kernel) -> list[str]:
    # An ordinary store first reads the line that it overwrites, which STREAM does not count.
    # That costs nothing where the kernel reads the same array anyway.
    if kernel.writes in kernel.reads:
        return ["x1", "x2", "x4", "x1-pf", "x2-pf"]
    return ["x1-nt", "x2-nt", "x4-nt", "x8-nt", "x1-nt-pf", "x2-nt-pf", "x1-pf"]
