"""Queue the work of several executors, start it with one store, and time it as one window."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

from gpubw.backends.crews import Crew, Gate, Lap


class Round(NamedTuple):
    seconds: float
    """By the host's clock, from the start until the host knows that all is done."""
    laps: list[Lap]
    started_together: bool


def run_round(crews: Sequence[Crew], gate: Gate) -> Round:
    """CPU crews come first in `crews`: the host sleeps for them, and would spin for a GPU."""
    with ExitStack() as armed:
        for crew in reversed(crews):
            armed.callback(crew.wait)  # After a failure too: the buffers are about to be freed.
        armed.callback(gate.open)
        gate.close()
        queueing = time.perf_counter()
        for crew in crews:
            crew.arm()
        together = not any(crew.started_early() for crew in crews)
        start = time.perf_counter() if together else queueing
    seconds = time.perf_counter() - start
    laps = [crew.collect() for crew in crews]
    return Round(max(seconds, *(lap.seconds for lap in laps)), laps, together)
