"""The programs' entry points. They import nothing of gpubw until Ctrl-C is safe."""

import gc
import os
import signal
from importlib import import_module
from types import FrameType

_INTERRUPTED = 130


def gpubw() -> object:
    return call("gpubw.cli.main:main")


def hip_stream() -> object:
    return call("gpubw.compat.babelstream.hip_stream:main")


def run_babelstream() -> object:
    return call("gpubw.compat.babelstream.run_babelstream:main")


def transferbench() -> object:
    return call("gpubw.compat.transferbench.main:main")


def nccl_tests() -> object:
    return call("gpubw.compat.nccl_tests.main:main")


def call(entry_point: str) -> object:
    """Import and call MODULE:FUNCTION. Ctrl-C gives exit code 130, and no traceback."""
    module, function = entry_point.split(":")
    try:
        # A shell's background jobs start with the signal ignored.
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, _interrupt)
        return getattr(import_module(module), function)()
    except KeyboardInterrupt:
        return _INTERRUPTED
    finally:
        gc.freeze()  # Or Python would search every module for garbage, several times, as it exits.


def _interrupt(_number: int, frame: FrameType | None) -> None:
    """Raise KeyboardInterrupt or, within an import, exit at once.

    An import may lose the exception, or turn it into another: NumPy's makes it an ImportError.
    """
    while frame:
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            os._exit(_INTERRUPTED)
        frame = frame.f_back
    raise KeyboardInterrupt
