"""The calls that gpubw makes past CuPy, through ctypes."""

import ctypes
from types import SimpleNamespace

from . import memory, streams
from .driver import GPUS, HIP


def _prefetch_v2(address, size, location, flags, stream):
    assert flags == 0
    gpu = {1: GPUS[location.id], 2: None}[location.type]
    streams.prefetch(address.value, size.value, gpu, stream.value)


def _device_pointer(result, host, flags):
    result.contents.value = memory.mapping(host.value)


_CUDA = {"libcuda.so.1": SimpleNamespace(cuMemPrefetchAsync_v2=_prefetch_v2)}
_HIP = {
    "libamdhip64.so.5": SimpleNamespace(
        hipHostRegister=lambda host, size, flags: memory.register(host.value, size.value, flags),
        hipHostGetDevicePointer=_device_pointer,
        hipHostUnregister=lambda host: memory.unregister(host.value),
    )
}


def install():
    libraries, real = _HIP if HIP else _CUDA, ctypes.CDLL
    ctypes.CDLL = lambda name, *rest, **more: libraries.get(name) or real(name, *rest, **more)
