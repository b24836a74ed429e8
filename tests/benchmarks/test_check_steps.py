"""The steps behind the projection for eight GPUs, on a fake GPU. No time is judged."""

import json
import subprocess
import sys

from tests.support.checks import healthy
from tests.support.shell import ROOT, finish

WITH_SMALL_BUFFERS = """
import sys
from functools import partial
sys.path += ["app"]
from benchmarks import check_steps
check_steps.plan.DEFAULT_BUFFER_BYTES = 2**20
check_steps.CheckSettings = partial(check_steps.CheckSettings, buffer_bytes=2**20)
check_steps.nccl.provide = lambda is_needed: print(is_needed)
check_steps.main()
"""


def test_it_asks_for_nccl_and_times_every_area_that_one_gpu_can_show(shell):
    shell.fake_gpus(**healthy(1, nccl={}))
    command = [sys.executable, "-c", WITH_SMALL_BUFFERS, "8"]
    process = subprocess.Popen(command, cwd=ROOT, env=shell.env, stdout=-1, stderr=-1, text=True)
    nccl_is_needed, seconds = finish(process).stdout.splitlines()
    assert nccl_is_needed == "True"
    assert json.loads(seconds).keys() == {
        "starting and ending workers",
        "memory",
        "host-links",
        "memtest",
        "compute",
        "collectives",
        "host-memory",
    }
