"""Pick the fastest of several ways to do the same work. None of these times is reported."""

import statistics
from collections.abc import Sequence

from gpubw.backends.protocols import Operation, Queue
from gpubw.model.choices import Timer
from gpubw.timing.sampler import sample

_FINAL_ROUNDS = 3
_MIN_FINALISTS = 3


def fastest(queue: Queue, candidates: Sequence[Operation]) -> Operation:
    """One heat for all, then a few interleaved rounds for the best quarter."""
    if len(candidates) == 1:
        return candidates[0]
    heat = _race(queue, candidates, rounds=1)
    finalists = heat[: max(_MIN_FINALISTS, len(candidates) // 4)]
    return _race(queue, finalists, _FINAL_ROUNDS)[0]


def _race(queue: Queue, field: Sequence[Operation], rounds: int) -> list[Operation]:
    # The extra first run takes the cost of idle clocks and of a cache full of other data.
    samples = sample(queue, [field[0], *field] + [*field] * (rounds - 1), Timer.DEVICE)[1:]

    def median_seconds(lane: int) -> float:
        return statistics.median(seconds for seconds, _ in samples[lane :: len(field)])

    return [field[lane] for lane in sorted(range(len(field)), key=median_seconds)]
