"""With no launcher: run this same command as two ranks on this machine."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress

from gpubw.backends.mpi.library import load_mpi
from gpubw.host.launcher import OPEN_MPI
from gpubw.model.errors import ExitCode, UnavailableError
from gpubw.runner.stop import Stop

# Debian gives each family's launcher a name of its own as well.
_NAMES = ("mpirun", "mpirun.openmpi", "mpirun.mpich")
_HYDRA_SIGNS = ("HYDRA", "Intel(R) MPI")
# Both keep the ranks here inside a batch job. Open MPI wants a remote shell to exist even so.
_OPEN_MPI_FLAGS = (
    "--host", "localhost:2", "--oversubscribe", "--allow-run-as-root",
    "--mca", "plm_rsh_agent", "false",
)  # fmt: skip
_HYDRA_FLAGS = ("-launcher", "fork", "-hosts", "localhost")
_POLL_SECONDS = 0.05
_SECONDS_TO_STOP = 5

STOP_SIGNAL = signal.SIGUSR1
"""For Open MPI, whose mpirun passes it on and at SIGTERM may kill the ranks outright."""


def run_two_ranks(stop: Stop) -> int:
    """Returns the exit code."""
    vendor = load_mpi().get_vendor()[0]
    command = [*_find_mpirun(vendor), "-np", "2", sys.executable, *sys.orig_argv[1:]]
    # In a session of its own, so that Ctrl-C reaches only us.
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True) as mpirun:
        while mpirun.poll() is None and not stop.requested:
            with suppress(subprocess.TimeoutExpired):
                mpirun.wait(_POLL_SECONDS)
        mpirun.send_signal(STOP_SIGNAL if vendor == OPEN_MPI else signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            mpirun.wait(_SECONDS_TO_STOP)
        mpirun.terminate()
    if stop.requested:
        return ExitCode.INTERRUPTED
    if mpirun.returncode not in list(ExitCode):
        raise UnavailableError(
            f"a rank died or could not start: {command[0]} exited with {mpirun.returncode}. "
            "Any sizes that had finished are in the run's folder"
        )
    return mpirun.returncode


def _find_mpirun(vendor: str) -> list[str]:
    """Of the library's own family, and like the library sought beside Python first."""
    signs, flags = (
        ((OPEN_MPI,), _OPEN_MPI_FLAGS) if vendor == OPEN_MPI else (_HYDRA_SIGNS, _HYDRA_FLAGS)
    )
    for folder in (os.path.dirname(sys.executable), *os.get_exec_path()):
        for program in filter(None, (shutil.which(name, path=folder) for name in _NAMES)):
            said = subprocess.run([program, "--version"], capture_output=True, errors="replace")
            if any(sign in said.stdout for sign in signs):
                return [program, *flags]
    raise UnavailableError(
        f"mpi4py found {vendor}, and no mpirun of that kind is on PATH: add its folder, or start "
        "two ranks with srun"
    )
