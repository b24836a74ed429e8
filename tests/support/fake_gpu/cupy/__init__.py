"""A stand-in for CuPy that is stricter than a driver, so the real GPU backend runs without a GPU.

It moves real bytes, defers all work until a wait, refuses another device's streams, kernels and
memory, and keeps clocks that advance at each device's and each link direction's own rate.

FAKE_GPUS is JSON with these keys, all optional:
  rates       bytes a second, for each GPU
  links       bytes a second [to the device, to the host], for each GPU
  one_engine  the two directions cannot overlap
  latency     seconds for a load from [device, host, peer] memory;  copy_latency: added to each copy
  no_peers    no GPU can reach another;  unpeered: only these [from, to] pairs cannot
  max_peers   the most GPUs with which one can have access on, either way
  peer_rates  bytes a second from each GPU to each;  hops: XGMI hops likewise, or NVLinks on CUDA,
              where those from a GPU to itself lead to a switch
  pcie_peers  on ROCm, PCIe and not XGMI joins the GPUs
  impatient   events pass before the gate is opened, as when launches block
  block_rate  the most bytes a second that one block of a transfer moves
  ticks       a kernel's clock ticks this often in a second, and not at its vendor's rate
  hip         behave as CuPy 13.3 on ROCm, with this gcnArchName
  name, units, l1, l2: each GPU's name, compute units and cache bytes
  pci_id      such as "10de:2330", on CUDA. There is none by default, so the name tells the model
  pin_rate    bytes a second that the memory's clock and width come to; 2662.4e9 by default
  held        the numbers of GPUs in exclusive-process mode, whose holder NVML does not list
  hangs       "getDeviceCount" or "getDeviceProperties" never returns. Or {"call": name,
              "after": calls of a process that do return, "gil": it is held, "marker": as below}
  memory      bytes on each GPU;  taken: bytes that other processes hold;  lockable: on the host
  broken      getDeviceCount fails with this status;  driver: its version, 0 for none
  penalties   {"<variant>/<threads>/<shared bytes>": factor on the time}; "default" for the rest
  delays      {kernel name: seconds added to each launch}
  noise       the relative standard deviation of each kernel's and copy's time;  seed: for it
  slows       {"gpu": n, "after": launches, "factor": f}: once a process has run that many kernels
              and copies on the GPU, each takes f times as long
  flops       operations a second of each GPU's matrix units; 4.5e12 for each unit by default
  bad_unit    {"gpu": n, "unit": n}: the blocks on that compute unit get their products wrong
  miscompiled all blocks get the same wrong product
  stuck       {"gpu": n, "offset": bytes, "bit": n}: in a memory test that bit is always 1
  integrated  the GPUs' memory is the host's
  nccl        NCCL or RCCL is installed, and behaves so: see nccl.py
  nvml        what the driver tells of each GPU: see pynvml.py
  fault       {"gpu": n, "kernel": name, "launch": n, "kind": flip, error, exit, signal or hang}
              The name of a copy-engine copy is "upload" or "download". With "bytes", only those
              of that size count. The kind "drop" loses the tail of that copy and all later ones.
              "hang-gil" hangs with the GIL held. Both hangs add a line to the file "marker".
"""

import ctypes
import os
import re
from collections import Counter
from types import SimpleNamespace

from . import driver, memory, streams, vendor_libraries
from .driver import CONFIG, GPUS, HIP, MEMORY, current, state

__version__ = "13.3.0" if HIP else "14.2.0"

os.makedirs(os.environ["CUPY_CACHE_DIR"], exist_ok=True)
vendor_libraries.install()

_ERRORS = {
    1: "InvalidValue",
    35: "InsufficientDriver",
    46: "DevicesUnavailable",
    100: "NoDevice",
    802: "SystemNotReady",
    803: "SystemDriverMismatch",
    999: "Unknown",
}
_COMPUTE_MODE, _PCI_DEVICE_ID = 20, 139
_PROHIBITED, _EXCLUSIVE = 2, 3
_calls = Counter()


class RawModule:
    def __init__(self, code):
        self.code, self.gpu = code, None

    def compile(self):
        self.gpu = current()
        state.sources.append(self.code)

    def get_function(self, name):
        assert self.gpu is current(), "not compiled for this device"
        variant = name.partition("_")[2]
        definitions = (f"{name}(", f"KERNEL({name},", f"VARIANT({variant},")
        assert any(each in self.code for each in definitions), f"no kernel {name}"
        real = re.search(r"typedef (\w+) real;\n#define SCALAR (\S+)", self.code)
        function = SimpleNamespace(name=name, gpu=self.gpu, ptr=len(state.functions) + 1)
        function.real = real and {"float": "float32", "double": "float64"}[real[1]]
        function.scalar = real and float(real[2])
        function.defines = dict(re.findall(r"^#define (\w+) (\d+)", self.code, re.MULTILINE))
        state.functions[function.ptr] = function
        return SimpleNamespace(kernel=function)


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"cudaError{_ERRORS[status]}")
        self.status = status


def hang_if_due(call):
    hangs = CONFIG.get("hangs")
    hangs = hangs if isinstance(hangs, dict) else {"call": hangs}
    _calls[call] += 1
    if hangs["call"] == call and _calls[call] > hangs.get("after", 0):
        driver.hang(hangs, ctypes.PyDLL(None) if hangs.get("gil") else ctypes.CDLL(None))


def nvml_value(index, key, default):
    given = CONFIG.get("nvml") or {}
    return (given.get("all", {}) | given.get(str(GPUS[index].number), {})).get(key, default)


def is_held(index):
    return GPUS[index].number in CONFIG.get("held", [])


def compute_mode(index):
    return _EXCLUSIVE if is_held(index) else nvml_value(index, "compute_mode", 0)


def set_device(index):
    """From CUDA 12 on this makes the context, which the compute mode can refuse."""
    driver.set_device(index)
    mode, processes = compute_mode(index), nvml_value(index, "processes", [])
    # MPS's server lets its clients in. A list that changes with each read is NVML's alone.
    names = [each.get("name") or "" for each in processes] if isinstance(processes, list) else []
    has_holder = any(not name.endswith("nvidia-cuda-mps-server") for name in names)
    if mode == _PROHIBITED or (mode == _EXCLUSIVE and (has_holder or is_held(index))):
        raise CUDARuntimeError(46)


def get_attribute(attribute, index):
    assert not HIP, "HIP numbers its attributes otherwise"
    if attribute == _COMPUTE_MODE:
        return compute_mode(index)
    assert attribute == _PCI_DEVICE_ID
    if "pci_id" not in CONFIG:
        raise CUDARuntimeError(1)
    vendor, device = CONFIG["pci_id"].split(":")
    return ctypes.c_int(int(device + vendor, 16)).value


def get_device_count():
    hang_if_due("getDeviceCount")
    if "broken" in CONFIG or not GPUS:
        raise CUDARuntimeError(CONFIG.get("broken", 100))
    return len(GPUS)


def get_device_properties(index):
    hang_if_due("getDeviceProperties")
    number = GPUS[index].number
    properties = {
        "name": CONFIG.get("name", f"Fake GPU {number}").encode(),
        "totalGlobalMem": MEMORY,
        "multiProcessorCount": CONFIG.get("units", 8),
        "l2CacheSize": CONFIG.get("l2", 4096),
        "memoryClockRate": round(CONFIG.get("pin_rate", 2662.4e9) / 2048e3),
        "memoryBusWidth": 8192,
        "ECCEnabled": 0 if HIP else int(nvml_value(index, "ecc", True) is not False),
        "major": 9,
        "minor": 0,
        "warpSize": 64 if HIP else 32,
        "integrated": int(CONFIG.get("integrated", 0)),
        "managedMemory": 1,
        "concurrentManagedAccess": 1,
    }
    if HIP:
        return properties | {"gcnArchName": HIP.encode(), "isLargeBar": 1}
    return properties | {
        "uuid": bytes([number + 1]),
        "sharedMemPerMultiprocessor": CONFIG.get("l1", 1024),
    }


def only_on_cuda(call):
    def stub(*arguments):
        raise RuntimeError("hipErrorUnknown: unknown error")

    return stub if HIP else call


def prefetch(address, size, device, stream):
    assert HIP, "CuPy's CUDA 13 builds get this call wrong"
    streams.prefetch(address, size, None if device == -1 else GPUS[device], stream)


def push_range(name):
    state.open_ranges.append(name)
    state.ranges.append("/".join(state.open_ranges))


cuda = SimpleNamespace(
    Stream=streams.Stream,
    Event=streams.Event,
    get_elapsed_time=streams.get_elapsed_time,
    driver=SimpleNamespace(launchKernel=streams.launch_kernel),
    nvtx=SimpleNamespace(available=True, RangePush=push_range, RangePop=state.open_ranges.pop),
    runtime=SimpleNamespace(
        CUDARuntimeError=CUDARuntimeError,
        is_hip=bool(HIP),
        memcpyHostToDevice=1,
        memcpyDeviceToHost=2,
        getDeviceCount=get_device_count,
        getDeviceProperties=get_device_properties,
        deviceGetPCIBusId=lambda index: f"0000:{0xA0 + GPUS[index].number:02X}:00.0",
        driverGetVersion=lambda: CONFIG.get("driver", 50013601 if HIP else 13000),
        runtimeGetVersion=lambda: 50013601 if HIP else 13000,
        deviceGetAttribute=get_attribute,
        setDevice=set_device,
        memGetInfo=lambda: (memory.free_bytes(), MEMORY),
        malloc=lambda size: memory.allocate("device", size),
        mallocManaged=lambda size: memory.allocate("managed", size),
        free=lambda address: memory.release(address, "device", "managed"),
        hostAlloc=memory.allocate_pinned,
        freeHost=lambda address: memory.release(address, "pinned"),
        hostRegister=only_on_cuda(memory.register),
        hostUnregister=only_on_cuda(memory.unregister),
        pointerGetAttributes=lambda address: SimpleNamespace(devicePointer=memory.mapping(address)),
        memcpyAsync=streams.memcpy_async,
        memPrefetchAsync=prefetch,
        deviceCanAccessPeer=lambda ours, theirs: int(driver.are_peers(GPUS[ours], GPUS[theirs])),
        deviceEnablePeerAccess=driver.enable_peer,
        deviceDisablePeerAccess=lambda index: current().peers.remove(GPUS[index]),
    ),
)
