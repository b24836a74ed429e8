"""The calls that gpubw makes past CuPy, through ctypes."""

import ctypes
import struct
from types import SimpleNamespace

from . import memory, streams
from .driver import CONFIG, GPUS, HIP


def _prefetch_v2(address, size, location, flags, stream):
    assert flags == 0
    gpu = {1: GPUS[location.id], 2: None}[location.type]
    streams.prefetch(address.value, size.value, gpu, stream.value)


def _device_pointer(result, host, flags):
    result.contents.value = memory.mapping(host.value)


def _allocate_fine_grained(result, size, flags):
    assert flags == (3 if HIP.startswith("gfx94") else 1)
    result.contents.value = memory.allocate("device", size.value)


def _link_type(ours, theirs, kind, hops):
    kind.contents.value = 4
    hops.contents.value = CONFIG["hops"][ours][theirs] if "hops" in CONFIG else 1


def _nvlink_ends(handle):
    widths = CONFIG["hops"][handle.value - 0xA0] if "hops" in CONFIG else []
    return [other for other, width in enumerate(widths) for _ in range(width)]


def _nvml_handle(bus_id, handle):
    handle.contents.value = int(bus_id.split(b":")[1], 16)


def _nvlink_state(handle, link, active):
    active.contents.value = link < len(_nvlink_ends(handle))


def _nvlink_end(handle, link, info):
    assert len(info) == 68
    struct.pack_into("III", info, 16, 0, 0xA0 + _nvlink_ends(handle)[link], 0)


def _nvml_fields(handle, count, values):
    assert (count, len(values)) == (1, 40)
    is_known = struct.unpack_from("I", values)[0] == 164
    struct.pack_into("iI", values, 28, 0 if is_known else 3, 25000)


_CUDA = {
    "libcuda.so.1": SimpleNamespace(cuMemPrefetchAsync_v2=_prefetch_v2),
    "libnvidia-ml.so.1": SimpleNamespace(
        nvmlInit_v2=lambda: 0,
        nvmlShutdown=lambda: 0,
        nvmlDeviceGetHandleByPciBusId_v2=_nvml_handle,
        nvmlDeviceGetNvLinkState=_nvlink_state,
        nvmlDeviceGetNvLinkRemoteDeviceType=lambda handle, link, kind: 0,
        nvmlDeviceGetNvLinkRemotePciInfo_v2=_nvlink_end,
        nvmlDeviceGetFieldValues=_nvml_fields,
    ),
}
_HIP = {
    "libamdhip64.so.5": SimpleNamespace(
        hipHostRegister=lambda host, size, flags: memory.register(host.value, size.value, flags),
        hipExtMallocWithFlags=_allocate_fine_grained,
        hipExtGetLinkTypeAndHopCount=_link_type,
        hipHostGetDevicePointer=_device_pointer,
        hipHostUnregister=lambda host: memory.unregister(host.value),
    )
}


def install():
    libraries, real = _HIP if HIP else _CUDA, ctypes.CDLL
    ctypes.CDLL = lambda name, *rest, **more: libraries.get(name) or real(name, *rest, **more)
