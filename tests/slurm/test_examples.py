"""The Slurm examples, under real Slurm."""

import json

import pytest

from tests.support.checks import TIMED_TRIAD, healthy
from tests.support.mpi import Mpirun
from tests.support.shell import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("slurm")]

QUICK = ["-s", "64KiB", "--only=memory"]
FLIP = {"gpu": 0, "kernel": "triad", "launch": TIMED_TRIAD, "kind": "flip"}


def submit(cluster, folder, example, *sbatch_options, extra):
    (folder / "gpubw.sif").touch()
    env = Mpirun("Open MPI").library() | {"EXTRA_OPTIONS": extra}
    cluster.sbatch(*sbatch_options, ROOT / "examples" / example, "gpubw.sif", cwd=folder, env=env)
    [file] = folder.glob("gpubw-*/*/run.json")
    run = json.loads(file.read_text())
    assert (run["state"], run["launcher"]) == ("complete", "Slurm")
    assert [host["name"] for host in run["hosts"]] == ["n0", "n1"]
    assert {row["status"] for row in run["results"]} == {"ok"}
    return run


def test_the_stream_job_saves_one_run_with_a_gpu_for_each_task(cluster, tmp_path):
    options = ["--nodes=2", "--ntasks-per-node=2"]
    run = submit(cluster, tmp_path, "slurm-job.sh", *options, extra="-s 1024")
    places = {(row["host"], row["device"]) for row in run["results"]}
    assert places == {(node, gpu) for node in ("n0", "n1") for gpu in ("gpu0", "gpu1")}
    files = sorted(file.name for file in tmp_path.glob("gpubw-*/*.csv"))
    assert files == [f"results_gcd{rank}.csv" for rank in range(4)]


def test_the_pingpong_job_measures_between_the_nodes(cluster, tmp_path):
    run = submit(cluster, tmp_path, "slurm-pingpong.sh", extra="-s 64 -n 3 --buffers host,host")
    assert {row["benchmark"] for row in run["results"]} == {"pingpong"}


def test_the_epilog_drains_the_node_that_corrupts_data_and_no_other(cluster, tmp_path):
    cluster.set_gpus("n0", healthy(1))
    cluster.set_gpus("n1", healthy(1, fault=FLIP))
    cluster.use_example_epilog(*QUICK, GPUS=1, RESULTS=tmp_path)
    cluster.run("srun", "--nodes=2", "--gpus-per-node=1", "true")
    cluster.wait_for_jobs()
    assert cluster.states() == {"n0": "idle", "n1": "drained"}, cluster.logs()
    assert cluster.reasons()["n1"].startswith("gpubw: FAIL n1: gpu0 ")
    runs = [json.loads(file.read_text()) for file in tmp_path.glob("*/run.json")]
    codes = {run["hosts"][0]["name"]: run["verdict"]["exit_code"] for run in runs}
    assert codes == {"n0": 0, "n1": 3}


def test_text_in_the_drain_reason_stays_text(cluster, tmp_path):
    text = f'FAIL n0: $(touch {tmp_path}/ran) `id` "a" * %s \\n NodeName=n1 State=DOWN'
    (tmp_path / "summary").write_text(f"PASS\n{text}\x1b[2J.\n")
    (gpubw := tmp_path / "gpubw").write_text(f"#!/bin/sh\ncat {tmp_path}/summary\nexit 1\n")
    gpubw.chmod(0o755)
    cluster.use_example_epilog(GPUBW=gpubw, RESULTS=tmp_path)
    cluster.run("srun", "--nodelist=n0", "true")
    cluster.wait_for_jobs()
    assert cluster.reasons() == {"n0": f"gpubw: {text} [2J.", "n1": "none"}
    assert not (tmp_path / "ran").exists()
