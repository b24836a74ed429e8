"""The parts of a saved run that are known before measuring."""

import platform
from collections.abc import Iterable, Sequence
from datetime import datetime, timezone

import numpy

from gpubw import __version__
from gpubw.host.launcher import Launch
from gpubw.model.machine import DeviceInfo, HostInfo
from gpubw.model.result import Member, Run, RunState


def begin_run(
    command: Sequence[str],
    launch: Launch | None,
    hosts: Iterable[HostInfo],
    members: Iterable[Member],
) -> Run:
    hosts_by_name: dict[str, HostInfo] = {}
    for host in hosts:
        hosts_by_name.setdefault(host.name, host)
    return Run(
        state=RunState.RUNNING,
        started=datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ"),
        command=tuple(map(storable, command)),
        launcher=launch.launcher if launch else None,
        versions={
            "gpubw": __version__,
            "python": platform.python_version(),
            "numpy": numpy.__version__,
        },
        hosts=tuple(hosts_by_name.values()),
        members=tuple(sorted(members, key=lambda member: member.number)),
        warnings=(),
        results=(),
    )


def member_number(launch: Launch | None, device: DeviceInfo) -> int:
    if launch is None:
        return device.index
    # The local rank picks the GPU, and need not follow the rank; but it repeats from host to host.
    return launch.local_rank if launch.local_size == launch.size else launch.rank


def storable(text: str) -> str:
    """A file name that is not UTF-8 reaches Python as text that JSON cannot hold."""
    return text.encode(errors="backslashreplace").decode()
