"""Where this process stands in a job started by mpirun or srun."""

import os
import socket
import struct
from collections.abc import Mapping
from dataclasses import dataclass

from gpubw.model.errors import BadInputError

OPEN_MPI = "Open MPI"
MPICH = "MPICH"
_RANK_VARIABLES = ("PMIX_RANK", "PMI_RANK", "PALS_RANKID", "SLURM_STEP_NUM_TASKS")


@dataclass(frozen=True)
class Launch:
    launcher: str
    rank: int
    size: int
    local_rank: int
    local_size: int
    job: str
    """The same for the ranks of one job on one host, and for no other process there."""
    mpi_family: str | None
    """The kind of MPI library that can join this job: OPEN_MPI, MPICH or none."""


def detect(environ: Mapping[str, str] = os.environ) -> Launch | None:
    """None for a process on its own, which includes a job of one rank."""
    # Slurm comes last: mpirun inside a Slurm job passes on the variables of its own daemons.
    launch = _open_mpi(environ) or _mpich(environ) or _slurm(environ)
    return launch if launch and launch.size > 1 else None


def is_a_rank(environ: Mapping[str, str] = os.environ) -> bool:
    """Also of a job of one, and of a launcher that `detect` does not know."""
    return any(name in environ for name in _RANK_VARIABLES) and not _at_a_prompt(environ)


def peer_credentials(descriptor: int) -> tuple[int, int]:
    """The process id and user id at the other end of a Unix socket."""
    with socket.fromfd(descriptor, socket.AF_UNIX, socket.SOCK_STREAM) as end:
        packed = end.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII"))
    pid, uid, _ = struct.unpack("iII", packed)
    return pid, uid


def _open_mpi(environ: Mapping[str, str]) -> Launch | None:
    if "OMPI_COMM_WORLD_LOCAL_RANK" not in environ:
        return None
    names = (f"OMPI_COMM_WORLD_{name}" for name in ("RANK", "SIZE", "LOCAL_RANK", "LOCAL_SIZE"))
    job = environ.get("PMIX_NAMESPACE", str(os.getppid()))
    return _launch(OPEN_MPI, environ, *names, job=job)


def _mpich(environ: Mapping[str, str]) -> Launch | None:
    if "MPI_LOCALRANKID" not in environ:
        return None
    # Hydra exports no job id. Its proxy on this host identifies the job, and is found through
    # the PMI socket even when a wrapper or a container runtime stands between it and us.
    try:
        proxy, _ = peer_credentials(int(environ["PMI_FD"]))
    except (KeyError, ValueError, OSError):
        proxy = os.getppid()
    names = ("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS")
    return _launch(MPICH, environ, *names, job=str(proxy))


def _at_a_prompt(environ: Mapping[str, str]) -> bool:
    # A command typed at the prompt of `srun -n4 --pty bash` runs alone. A nested srun passes the
    # first variable on to its tasks, but gives them no terminal to read.
    is_the_task = environ.get("SLURM_TASK_PID") == str(os.getpid())
    return "SLURM_PTY_PORT" in environ and os.isatty(0) and not is_the_task


def _slurm(environ: Mapping[str, str]) -> Launch | None:
    if "SLURM_LOCALID" not in environ or _at_a_prompt(environ):
        return None
    # A batch script is task 0 of SLURM_NTASKS too, though it runs alone. Only srun sets the
    # step's task count.
    rank = _number(environ, "SLURM_PROCID", 0)
    return Launch(
        launcher="Slurm",
        rank=rank,
        size=_number(environ, "SLURM_STEP_NUM_TASKS", rank + 1),
        local_rank=_number(environ, "SLURM_LOCALID", 0),
        local_size=len(environ.get("SLURM_GTIDS", "").split(",")),
        job=f"{environ.get('SLURM_JOB_ID')}.{environ.get('SLURM_STEP_ID')}",
        mpi_family=OPEN_MPI if "PMIX_RANK" in environ else MPICH if "PMI_RANK" in environ else None,
    )


def _launch(launcher: str, environ: Mapping[str, str], *names: str, job: str) -> Launch:
    rank_name, size_name, local_rank_name, local_size_name = names
    local_rank = _number(environ, local_rank_name, 0)
    rank = _number(environ, rank_name, local_rank)
    size = _number(environ, size_name, rank + 1)
    local_size = _number(environ, local_size_name, 1)
    return Launch(launcher, rank, size, local_rank, local_size, job, mpi_family=launcher)


def _number(environ: Mapping[str, str], name: str, default: int) -> int:
    text = environ.get(name, str(default))
    if not text.isdecimal():
        raise BadInputError(f"the launcher's variable {name} must be a number, not {text!r}")
    return int(text)
