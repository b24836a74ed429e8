"""The processes of one run. They move in step, and only the leader prints or writes."""

import math
import platform
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any, Protocol, TypeVar

from gpubw.model.errors import GpubwError, UnavailableError

T = TypeVar("T")

_WAIT_SECONDS = 0.5


class Team(Protocol):
    """All members must make the same calls in the same order."""

    @property
    def rank(self) -> int: ...

    @property
    def leads(self) -> bool: ...

    def gather(self, value: T, patience_seconds: float | None = None) -> list[T | None]:
        """The leader gets each member's value; the others get [].

        A member that has died gives None. So does, from then on, one that outlasts the leader's
        patience, in a team that can go on without it.
        """

    def broadcast(self, value: T) -> T:
        """Everyone gets the leader's value."""


class LinkedTeam:
    """Processes on one host, each with a pipe to the leader. With no pipes, a team of one."""

    def __init__(
        self, rank: int, *, leader: Connection | None = None, followers: Sequence[Connection] = ()
    ) -> None:
        self.rank = rank
        self._leader = leader
        self._followers = followers

    @property
    def leads(self) -> bool:
        return self._leader is None

    def gather(self, value: T, patience_seconds: float | None = None) -> list[T | None]:
        if self._leader is None:
            if patience_seconds is not None:
                _drop_the_silent(self._followers, patience_seconds)
            return [value, *map(_receive, self._followers)]
        with suppress(OSError):  # The broadcast that follows reports a lost leader.
            self._leader.send(value)
        return []

    def broadcast(self, value: T) -> T:
        if self._leader is None:
            for follower in self._followers:
                with suppress(OSError):  # The next gather reports it.
                    follower.send([value])
            return value
        message: list[T] | None = _receive(self._leader)
        if message is None:
            self._leader = None  # So that this process now speaks for itself.
            raise UnavailableError(f"rank {self.rank} lost the leading process of its run")
        return message[0]


def exchange(team: Team, value: T) -> list[T]:
    """Everyone's value, for everyone. It is also a barrier."""
    values = team.broadcast(team.gather(value))
    alive = [value for value in values if value is not None]
    if len(alive) < len(values):
        raise UnavailableError("a process of this run ended before measuring began")
    return alive


def together(team: Team, step: Callable[[], T]) -> T:
    """Do a step on every member. If it fails on any, all raise the same error."""
    results: list[T] = []
    failure = None
    try:
        results.append(step())
    except GpubwError as error:
        failure = error
    outcomes = exchange(team, (team.rank, platform.node(), failure))
    failures = [(rank, host, error) for rank, host, error in outcomes if error]
    if not failures:
        return results[0]
    rank, host, first = failures[0]
    if len(failures) == len(outcomes):
        raise first
    others = f" (and {len(failures) - 1} more)" if len(failures) > 1 else ""
    raise type(first)(f"rank {rank} on {host}{others}: {first}")


def _drop_the_silent(followers: Sequence[Connection], patience_seconds: float) -> None:
    silent = [follower for follower in followers if not follower.closed]
    # Counted in short waits and not by the clock, so that a suspended job is not a hung one.
    for _ in range(math.ceil(patience_seconds / _WAIT_SECONDS)):
        while silent and (ready := wait(silent, _WAIT_SECONDS)):
            silent = [follower for follower in silent if follower not in ready]
        if not silent:
            return
    for follower in silent:
        follower.close()


def _receive(connection: Connection) -> Any:
    try:
        return connection.recv()
    except (EOFError, OSError):
        return None
