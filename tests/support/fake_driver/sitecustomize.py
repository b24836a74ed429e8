"""Gives the fake GPU the C functions that a native loop calls. Python runs this as it starts."""

import ctypes
import os

os.environ.setdefault("CUPY_CACHE_DIR", os.path.abspath("kernel-cache"))

import cupy


def c_function(arguments, body):
    def with_status(*values):
        try:
            body(*values)
        except RuntimeError:
            return 214
        return 0

    return ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_uint64] * arguments)(with_status)


copy = cupy.cuda.runtime.memcpyAsync
wait = c_function(1, lambda stream: cupy.state.streams[stream].synchronize())
if cupy.cuda.runtime.is_hip:
    hip = ctypes.CDLL("libamdhip64.so.5")
    hip.hipMemcpyAsync, hip.hipStreamSynchronize = c_function(5, copy), wait
else:
    cuda = ctypes.CDLL("libcuda.so.1")
    cuda.cuMemcpyAsync = c_function(4, lambda *values: copy(*values[:3], 4, values[3]))
    cuda.cuStreamSynchronize = wait
