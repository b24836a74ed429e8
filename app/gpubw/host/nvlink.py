"""Where each NVLink of a GPU leads, from the driver's management library."""

import ctypes
import struct
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

SWITCH = "switch"

_MAX_LINKS = 36
_SWITCH_TYPE = 2
# NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON, and NVML_FI_DEV_NVLINK_GET_SPEED for Hopper and later.
_SPEED_FIELDS = (90, 164)
# nvmlFieldValue_t: field, link, two times, type, status, value.
_FIELD = struct.Struct("IIqqiiI4x")
# nvmlPciInfo_t: an old form of the bus id, domain, bus, device, two ids, the bus id.
_PCI = struct.Struct("16xIII40x")


@dataclass(frozen=True)
class NvLinks:
    ends: Counter[str]
    """How many active links lead to each bus id, and to SWITCH."""
    bytes_per_second_each: float | None


def read(bus_ids: Sequence[str]) -> dict[str, NvLinks] | None:
    """None where the library does not answer, as in a container that was not given it."""
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
        if nvml.nvmlInit_v2():
            return None
        try:
            return {bus_id: _links_of(nvml, bus_id) for bus_id in bus_ids}
        finally:
            nvml.nvmlShutdown()
    except (OSError, AttributeError):
        return None


def _links_of(nvml: Any, bus_id: str) -> NvLinks:
    gpu, ends, rate = ctypes.c_void_p(), Counter[str](), None
    if nvml.nvmlDeviceGetHandleByPciBusId_v2(bus_id.encode(), ctypes.pointer(gpu)):
        raise OSError(f"NVML does not know {bus_id}")
    for link in range(_MAX_LINKS):
        active, kind = ctypes.c_uint(), ctypes.c_uint()
        if nvml.nvmlDeviceGetNvLinkState(gpu, link, ctypes.pointer(active)) or not active.value:
            continue
        rate = rate or _speed(nvml, gpu, link)
        nvml.nvmlDeviceGetNvLinkRemoteDeviceType(gpu, link, ctypes.pointer(kind))
        pci = ctypes.create_string_buffer(_PCI.size)
        if kind.value == _SWITCH_TYPE:
            ends[SWITCH] += 1
        elif not nvml.nvmlDeviceGetNvLinkRemotePciInfo_v2(gpu, link, pci):
            ends["{:04x}:{:02x}:{:02x}.0".format(*_PCI.unpack(pci.raw))] += 1
    return NvLinks(ends, rate)


def _speed(nvml: Any, gpu: ctypes.c_void_p, link: int) -> float | None:
    for field in _SPEED_FIELDS:
        value = ctypes.create_string_buffer(_FIELD.pack(field, link, 0, 0, 0, 0, 0), _FIELD.size)
        failed = nvml.nvmlDeviceGetFieldValues(gpu, 1, value)
        *_, status, megabytes = _FIELD.unpack(value.raw)
        if megabytes and not (failed or status):
            return float(megabytes * 1e6)
    return None
