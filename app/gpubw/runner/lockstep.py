"""The measuring loop of a team: all iterate in step, and the leader keeps the results."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path
from typing import Protocol

from gpubw.model.errors import ExitCode, UnavailableError
from gpubw.model.result import Run, RunState
from gpubw.runner.archive import Archive
from gpubw.runner.stop import Stop
from gpubw.runner.team import Team
from gpubw.workloads.stream.measurement import Batch, StreamMeasurement
from gpubw.workloads.stream.tally import Tally

# A member may be this many times slower than the leader, and not be taken for hung.
_HUNG_SLOWDOWN = 20


class Observer(Protocol):
    """Called on the leader alone, and only while no member is measuring."""

    def warn(self, message: str) -> None: ...

    def progress(self, done: int, total: int) -> None: ...


@dataclass(frozen=True)
class Outcome:
    run: Run
    exit_code: ExitCode
    saved: tuple[Path, ...]
    save_failure: str | None


@dataclass(frozen=True)
class _Report:
    """What a member tells the leader after each iteration."""

    iterations_done: int
    batch: Batch | None
    error: str | None
    finished: bool
    wants_stop: bool


class _Order(Enum):
    ITERATE = auto()
    STOP = auto()
    LEAVE = auto()


class Leader:
    def __init__(
        self, run: Run, tallies: Sequence[Tally], archive: Archive, observer: Observer
    ) -> None:
        """`tallies` are in the order in which the team gathers."""
        self._run = run
        self._tallies = tallies
        self._archive = archive
        self._observer = observer
        self._unsaved = False
        self._stopped = False
        for warning in run.warnings:
            observer.warn(warning)

    def decide(self, reports: Sequence[_Report | None]) -> _Order:
        for tally, report in zip(self._tallies, reports, strict=True):
            tally.error = report.error if report else "its process ended unexpectedly, or hung"
            if report and report.batch:
                tally.add(report.batch)
                self._unsaved = True
        alive = [report for report in reports if report]
        working = [report for report in alive if not report.finished]
        if not working:
            return _Order.LEAVE
        self._stopped = any(report.wants_stop for report in alive)
        # SIGKILL may follow a request to stop sooner than the last check ends.
        if self._unsaved and (self._stopped or self._archive.is_due()):
            self._archive.save(self._snapshot(RunState.RUNNING))
            self._unsaved = False
        if self._stopped:
            return _Order.STOP
        self._observer.progress(working[0].iterations_done, self._tallies[0].plan.iterations)
        return _Order.ITERATE

    def conclude(self) -> Outcome:
        archive = self._archive
        run = self._snapshot(RunState.INTERRUPTED if self._stopped else RunState.COMPLETE)
        archive.save(run)
        exit_code = run.exit_code
        if archive.lost_requested_files and exit_code is not ExitCode.WRONG_DATA:
            exit_code = ExitCode.COULD_NOT_RUN
        return Outcome(run, exit_code, () if archive.failure else archive.saved, archive.failure)

    def _snapshot(self, state: RunState) -> Run:
        in_order = sorted(self._tallies, key=lambda tally: tally.member.number)
        results = tuple(result for tally in in_order for result in tally.results())
        return replace(self._run, state=state, results=results)


def iterate(measurement: StreamMeasurement, team: Team, stop: Stop, leader: Leader | None) -> None:
    """Members start each iteration together. One that has finished or failed keeps answering."""
    batch, error, longest_seconds = None, None, 0.0
    while True:
        finished = measurement.finished or error is not None
        report = _Report(measurement.iterations_done, batch, error, finished, stop.requested)
        reports = team.gather(report, stop.hang_seconds + _HUNG_SLOWDOWN * longest_seconds)
        order = team.broadcast(leader.decide(reports) if leader else _Order.LEAVE)
        if order is _Order.LEAVE:
            return
        batch = None
        if not finished:
            start = time.monotonic()
            try:
                batch = measurement.iterate() if order is _Order.ITERATE else measurement.finish()
            except UnavailableError as failure:
                error = str(failure)
            longest_seconds = max(longest_seconds, time.monotonic() - start)
