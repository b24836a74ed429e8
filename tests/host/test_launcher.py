import os

import pytest

from gpubw.host.launcher import Launch, detect
from gpubw.model.errors import BadInputError

BATCH_SCRIPT = {"SLURM_JOB_ID": "7", "SLURM_PROCID": "0", "SLURM_LOCALID": "0", "SLURM_NTASKS": "8"}
SRUN = BATCH_SCRIPT | {
    "SLURM_STEP_ID": "3",
    "SLURM_PROCID": "5",
    "SLURM_LOCALID": "1",
    "SLURM_STEP_NUM_TASKS": "8",
    "SLURM_GTIDS": "4,5,6",
}
OPEN_MPI = {
    "OMPI_COMM_WORLD_RANK": "9",
    "OMPI_COMM_WORLD_SIZE": "16",
    "OMPI_COMM_WORLD_LOCAL_RANK": "1",
    "OMPI_COMM_WORLD_LOCAL_SIZE": "8",
    "PMIX_NAMESPACE": "job42",
}


@pytest.mark.parametrize(
    "environ", [{}, BATCH_SCRIPT, BATCH_SCRIPT | {"SLURM_STEP_NUM_TASKS": "1", "SLURM_GTIDS": "0"}]
)
def test_a_batch_script_or_a_single_task_is_not_a_rank(environ):
    assert detect(environ) is None


@pytest.mark.parametrize(
    ("extra", "family"),
    [({}, None), ({"PMIX_RANK": "5"}, "Open MPI"), ({"PMI_RANK": "5"}, "MPICH")],
)
def test_srun(extra, family):
    assert detect(SRUN | extra) == Launch("Slurm", 5, 8, 1, 3, "7.3", family)


def test_mpirun_inside_a_slurm_job_is_believed_over_slurm():
    assert detect(SRUN | OPEN_MPI) == Launch("Open MPI", 9, 16, 1, 8, "job42", "Open MPI")


@pytest.mark.parametrize(
    ("terminal", "task", "alone"),
    [(True, 1, True), (False, 1, False), (True, os.getpid(), False)],
    ids=["typed", "nested srun", "the task itself"],
)
def test_only_a_command_typed_in_an_srun_shell_is_alone(monkeypatch, terminal, task, alone):
    monkeypatch.setattr(os, "isatty", lambda descriptor: terminal)
    launch = detect(SRUN | {"SLURM_PTY_PORT": "40000", "SLURM_TASK_PID": str(task)})
    assert (launch is None) == alone


def test_a_garbled_variable_is_named():
    with pytest.raises(BadInputError, match="SLURM_LOCALID"):
        detect(SRUN | {"SLURM_LOCALID": "x"})
