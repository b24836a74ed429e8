"""Usage: launch.py PROFILE MODULE:FUNCTION ARGV...

Calls the function in an environment that has the profile's packages: this one if it does,
else one that is created on first use.

This file must parse on Python 3.6, which is still `python3` on many clusters.
"""

import importlib
import os
import sys

ROOT = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
OLDEST_PYTHON = (3, 10)
READY = "ready"
COULD_NOT_RUN = 4
INTERRUPTED = 130


def main() -> object:
    if sys.version_info < OLDEST_PYTHON:
        return _restart_in_newer_python()
    sys.path[:1] = [os.path.join(ROOT, "app"), ROOT]
    profile, entry_point, *argv = sys.argv[1:]
    if profile != READY:
        from bootstrap.environment import SetupError, python_for

        try:
            python = python_for(profile)
        except SetupError as error:
            print(f"error: {error}", file=sys.stderr)
            return COULD_NOT_RUN
        if python:
            os.execv(python, [python, __file__, READY, entry_point, *argv])
    module, function = entry_point.split(":")
    sys.argv = argv
    return getattr(importlib.import_module(module), function)()


def _restart_in_newer_python() -> int:
    import shutil
    import subprocess

    for minor in range(14, OLDEST_PYTHON[1] - 1, -1):
        python = shutil.which(f"python3.{minor}")
        # A version manager's stub is found even when it has no such Python to run.
        if python and subprocess.call([python, "-c", ""], stderr=subprocess.DEVNULL) == 0:
            os.execv(python, [python, *sys.argv])
    print(
        f"error: gpubw needs Python 3.10 or later, and {sys.executable} is "
        f"{sys.version.split()[0]}. Load a newer one, or name it in GPUBW_PYTHON.",
        file=sys.stderr,
    )
    return COULD_NOT_RUN


if __name__ == "__main__":
    try:
        raise SystemExit(main())
    except KeyboardInterrupt:
        raise SystemExit(INTERRUPTED) from None
