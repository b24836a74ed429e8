"""Run the product as users do: through its scripts, in a folder of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
FAKE_GPU = ROOT / "tests/support/fake_gpu"
_FOREIGN = ("GPUBW_", "SLURM_", "OMPI_", "PMI", "MPI_LOCAL", "FAKE_GPUS", "FORCE_COLOR", "COLUMNS")


def need(thing, what):
    """A tool that is optional on a workstation, and that CI must have."""
    if not thing:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
    return thing


class Shell:
    def __init__(self, folder):
        self.folder = folder
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(_FOREIGN)}
        self.env |= {"GPUBW_PYTHON": sys.executable, "GPUBW_BACKEND": "cpu"}

    def fake_gpus(self, **config):
        self.env.pop("GPUBW_BACKEND", None)
        self.env.pop("CUDA_VISIBLE_DEVICES", None)
        self.env["FAKE_GPUS"] = json.dumps(config)
        self.env["PYTHONPATH"] = os.pathsep.join([str(FAKE_GPU), os.environ.get("PYTHONPATH", "")])

    def start(self, line, *more, prefix=(), env=None, **options):
        program, *words = line.split()
        return subprocess.Popen(
            [*prefix, ROOT / program, *words, *more],
            cwd=self.folder,
            env=self.env | (env or {}),
            **{"stdin": subprocess.DEVNULL, "stdout": -1, "stderr": -1, "text": True, **options},
        )

    def run(self, line, *more, code=0, **options):
        return finish(self.start(line, *more, **options), code)

    def json(self, line, **options):
        return json.loads(self.run(line, "--json", **options).stdout)

    def saved_runs(self, folder="results"):
        files = sorted((self.folder / folder).glob("*/run.json"))
        return [json.loads(file.read_text()) for file in files]

    def names(self, pattern):
        return sorted(path.name for path in self.folder.glob(pattern))


def finish(process, code=0):
    try:
        stdout, stderr = process.communicate(timeout=240)
    finally:
        process.kill()
    assert "Traceback" not in (stderr or ""), stderr
    assert code is None or process.returncode == code, stderr
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)
