"""Time and check one copy case: one direction, or both at once."""

import time
from collections.abc import Generator, Sequence
from dataclasses import replace

from gpubw.backends.protocols import Gpu, Host
from gpubw.model.copy import Engine
from gpubw.model.result import Result
from gpubw.timing.overlap import Track, run_together, seconds_per_part
from gpubw.workloads.cases import Finished, Window, measured
from gpubw.workloads.copy.legs import Leg
from gpubw.workloads.validation import find_fault, random_words

_NO_OVERLAP = "the two directions did not overlap, so each is charged with the time that both took"


def measure_transfer(
    rows: Sequence[Result], legs: Sequence[Leg], gpu: Gpu, host: Host, iterations: int
) -> Generator[None, None, Finished]:
    """`rows` has one for each leg and, ahead of those where there are two, one for their sum."""
    size_bytes, timer = rows[0].size_bytes, legs[0].timer
    engine = Engine(rows[0].parameters["engine"])
    for leg in legs:
        leg.begin(size_bytes)
    tracks, transfers_per_part = _fastest_tracks(legs, engine, gpu, host)
    moved_bytes = round(size_bytes * transfers_per_part * sum(len(t.parts) for t in tracks))
    samples: list[list[float]] = []
    windows, fault, overlaps = [], None, []
    for _ in range(iterations):
        for leg in legs:
            leg.reset()
        yield
        start = time.monotonic()
        paces, overlapped = seconds_per_part(run_together(tracks, timer, host))
        windows.append(Window(start, time.monotonic(), moved_bytes))
        yield  # Checking would take bandwidth from a GPU that is still being timed.
        each = [pace / transfers_per_part for pace in paces]
        samples.append([len(each) / sum(1 / seconds for seconds in each), *each])
        overlaps.append(overlapped)
        fault = fault or next(filter(None, (leg.fault() for leg in legs)), None)
    shape = tracks[0].parts[0].shape if engine is Engine.KERNEL else None
    notes = (*rows[0].notes, *[_NO_OVERLAP] * (not all(overlaps[1:])))
    results = [
        measured(row, seconds, fault, shape=shape, notes=notes)
        for row, seconds in zip(rows, zip(*samples, strict=True), strict=False)
    ]
    if fault:
        where = f" [{rows[0].parameters['memory']}, {engine.value}, {size_bytes} bytes]"
        results = [replace(row, notes=(fault + where,)) for row in results]
    return Finished(results, windows)


def measure_registration(row: Result, gpu: Gpu, host: Host, iterations: int) -> Finished:
    """Pinning a touched buffer. It counts only if the GPU then sees the buffer's data."""
    seconds, fault = [], None
    with host.allocate(row.size_bytes) as pageable:
        for number in range(iterations):
            table = random_words(seed=number)
            host.fill(pageable, table.tobytes())
            start = time.perf_counter()
            with gpu.register(pageable) as mapped:
                seconds.append(time.perf_counter() - start)
                fault = fault or find_fault(gpu, mapped, table, "word")
    return Finished([measured(row, seconds, fault and f"Validation failed on the GPU: {fault}")])


def _fastest_tracks(
    legs: Sequence[Leg], engine: Engine, gpu: Gpu, host: Host
) -> tuple[list[Track], float]:
    """A kernel's shape is picked by an untimed trial, in the company in which it will run."""

    def build(shape: str) -> tuple[list[Track], float]:
        built = [leg.track(engine, shape, duplex=len(legs) > 1) for leg in legs]
        return [track for track, _ in built], built[0][1]

    def rate(shape: str) -> float:
        paces, _ = seconds_per_part(run_together(build(shape)[0], legs[0].timer, host))
        return sum(1 / pace for pace in paces)

    return build(max(gpu.copy_shapes, key=rate) if engine is Engine.KERNEL else "")
