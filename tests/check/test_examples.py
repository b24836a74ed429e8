"""The examples for ReFrame, in ReFrame; and for Slurm, with a stand-in for scontrol."""

import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.checks import HOST_LINK, MEMORY, TIMED_TRIAD, healthy
from tests.support.shell import ROOT, finish, need

QUICK = ["-s", "64KiB", "--only=memory", "--no-report"]


def reframe(shell, code):
    program = need(shutil.which("reframe", path=Path(sys.executable).parent), "ReFrame")
    settings = {
        "gpubw": ROOT / "run_bench.sh",
        "gpus": 1,
        "executable_opts": "--size=64KiB,--no-report",
    }
    command = [program, "-c", ROOT / "examples/reframe_check.py", "-r", "--report-file=out.json"]
    command += [f"-S{name}={value}" for name, value in settings.items()]
    env = shell.env | {"HOME": str(shell.folder), "RFM_RESOLVE_MODULE_CONFLICTS": "n"}
    finish(subprocess.Popen(command, cwd=shell.folder, env=env, stderr=-1, text=True), code)
    [case] = json.loads((shell.folder / "out.json").read_text())["runs"][0]["testcases"]
    return case


def test_reframe_passes_a_healthy_node_and_logs_its_figures(shell):
    shell.fake_gpus(**healthy(1, links=[[HOST_LINK, 50e9]]))
    case = reframe(shell, code=0)
    figures = {name.split(":")[-1]: each[0] for name, each in case["perfvalues"].items()}
    assert figures == pytest.approx({"triad": 2450, "to_device": 53, "to_host": 50}, rel=0.02)


def test_reframe_fails_a_slow_node_with_the_finding(shell):
    shell.fake_gpus(**healthy(1, links=[[HOST_LINK / 2] * 2], nvml={"0": {"width": 8}}))
    case = reframe(shell, code=1)
    assert "the link ran at 32 GT/s x8" in case["fail_reason"]


def epilog(shell, *options, prefix=(), **env):
    """Runs the example epilog. Returns the words that it gave scontrol, and what it logged."""
    for name in ("scontrol", "logger"):
        (shell.folder / name).write_text(f'#!/bin/sh\nprintf "%s\\n" "$@" >>told-{name}\n')
        (shell.folder / name).chmod(0o755)
        (shell.folder / f"told-{name}").touch()
    usual = {
        "PATH": f"{shell.folder}:{shell.env['PATH']}",
        "GPUBW": str(ROOT / "run_bench.sh"),
        "GPUS": "1",
        "RESULTS": "results",
        "SLURMD_NODENAME": "n7",
        "CUDA_VISIBLE_DEVICES": "0",
    }
    shell.run("examples/slurm-health-check.sh", *QUICK, *options, prefix=prefix, env=usual | env)
    told, logged = ((shell.folder / f"told-{name}").read_text() for name in ("scontrol", "logger"))
    return told.splitlines(), logged


def with_a_full_disk_at(folder):
    """A prefix that mounts a full file system there, for the command alone."""
    folder.mkdir()
    mount = shlex.join(["mount", "-t", "tmpfs", "-o", "size=4k", "none", str(folder)])
    fill = f"head -c 4096 /dev/zero >{shlex.quote(str(folder))}/filler"
    prefix = ["unshare", "--mount", "sh", "-c", f'{mount} && {fill} && exec "$@"', "sh"]
    need(subprocess.run([*prefix, "true"]).returncode == 0, "the right to mount a tmpfs")
    return prefix


@pytest.mark.parametrize(
    ("node", "reason"),
    [
        (healthy(2), None),
        (healthy(2, nvml={"1": {"processes": [{"pid": 7, "name": "train"}]}}), None),
        (healthy(2, rates=[MEMORY, MEMORY / 2]), "gpu1 slow"),
        (healthy(1), "node missing-gpu"),
    ],
    ids=["healthy", "busy", "slow", "missing"],
)
def test_the_epilog_drains_only_a_faulty_node(shell, node, reason):
    shell.fake_gpus(**node)
    told, _ = epilog(shell, GPUS="2")
    [saved] = shell.saved_runs()
    why = f"Reason=gpubw: FAIL {saved['hosts'][0]['name']}: {reason}"
    assert told == (["update", "NodeName=n7", "State=DRAIN", why] if reason else [])


@pytest.mark.parametrize("corrupts", [False, True])
@pytest.mark.parametrize("disk", ["full", "missing"])
def test_without_its_log_disk_the_epilog_still_drains_only_a_faulty_node(shell, disk, corrupts):
    flip = {"gpu": 0, "kernel": "triad", "launch": TIMED_TRIAD, "kind": "flip"}
    shell.fake_gpus(**healthy(1, fault=flip) if corrupts else healthy(1))
    if disk == "full":
        told, logged = epilog(shell, prefix=with_a_full_disk_at(shell.folder / "results"))
    else:
        told, logged = epilog(shell, RESULTS="/proc/nowhere")
    if corrupts:
        assert told[2] == "State=DRAIN"
        assert told[3].endswith("gpu0 wrong-data")
    else:
        assert (told, bool(logged)) == ([], True)


def test_the_epilog_logs_its_own_trouble_and_drains_nothing(shell):
    told, logged = epilog(shell, "--floors", "nowhere.toml")
    assert told == []
    assert "check exited with 2" in logged


def test_the_epilog_prunes_old_runs_but_not_its_baseline(shell):
    run = json.loads((ROOT / "tests/fixtures/format-1/check/run.json").read_text())
    names = [f"2020010{day}T000000Z-n7-abc123" for day in (1, 2, 3, 4)]
    for day, name in enumerate(names, 1):
        (folder := shell.folder / "results" / name).mkdir(parents=True)
        started = f"2020-01-0{day}T00:00:00Z"
        (folder / "run.json").write_text(json.dumps(run | {"started": started}))
    epilog(shell, "--baseline", f"results/{names[1]}", GPUBW=shutil.which("true"))
    assert shell.names("results/*") == [names[0], names[1], names[3]]
