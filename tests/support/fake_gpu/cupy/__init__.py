"""A stand-in for CuPy that is stricter than a driver, so the real GPU backend runs without a GPU.

It moves real bytes, defers all work until a wait, refuses another device's streams, kernels and
memory, and keeps a clock for each device that advances at that device's own rate.

FAKE_GPUS is JSON with these keys, all optional:
  rates       bytes a second, for each GPU
  hip         behave as CuPy 13.3 on ROCm, with this gcnArchName
  memory      bytes on each GPU;  taken: bytes that other processes hold
  broken      getDeviceCount fails with this status;  driver: its version, 0 for none
  penalties   {"<variant>/<threads>/<shared bytes>": factor on the time}; "default" for the rest
  fault       {"gpu": n, "kernel": name, "launch": n, "kind": flip, error, exit, signal or hang}
"""

import ctypes
import json
import os
import re
import signal
import sys
from collections import Counter
from types import SimpleNamespace

import numpy as np

from . import kernels

CONFIG = json.loads(os.environ["FAKE_GPUS"])
HIP = CONFIG.get("hip")
MEMORY = CONFIG.get("memory", 2**30)
__version__ = "13.3.0" if HIP else "14.2.0"

os.makedirs(os.environ["CUPY_CACHE_DIR"], exist_ok=True)


class Gpu:
    def __init__(self, number, rate):
        self.number, self.rate = number, rate
        self.clock = 0.0
        self.launches = Counter()
        self.poisoned = False


GPUS = [Gpu(number, rate) for number, rate in enumerate(CONFIG.get("rates", [1e12]))]
if "CUDA_VISIBLE_DEVICES" in os.environ:
    GPUS = [GPUS[int(n)] for n in os.environ["CUDA_VISIBLE_DEVICES"].split(",") if n]

state = SimpleNamespace(current=0, allocations={}, streams={}, functions={}, sources=[], log=[])


def current():
    gpu = GPUS[state.current]
    if gpu.poisoned:
        raise RuntimeError("cudaErrorECCUncorrectable: uncorrectable ECC error encountered")
    return gpu


def view(gpu, address, count, dtype):
    """Memory that this GPU may touch: its own, or mapped host memory."""
    size = count * np.dtype(dtype).itemsize
    for start, (owner, block) in state.allocations.items():
        if start <= address and address + size <= start + len(block):
            assert owner in (gpu, None), "another device's memory"
            return block[address - start :][:size].view(dtype)
    raise AssertionError(f"{size} bytes at {address:#x} are outside every allocation")


def allocate(owner, size):
    assert size > 0
    if owner and size > free_bytes():
        raise RuntimeError("cudaErrorMemoryAllocation: out of memory")
    padded = np.full(size + 256, 0xFF, np.uint8)
    block = padded[-padded.ctypes.data % 256 :][:size]
    state.allocations[block.ctypes.data] = (owner, block)
    return block.ctypes.data


def release(owner, address):
    assert not any(stream.pending for stream in state.streams.values() if stream.gpu is current())
    assert state.allocations.pop(address)[0] is owner


def free_bytes():
    used = sum(len(block) for owner, block in state.allocations.values() if owner is current())
    return MEMORY - CONFIG.get("taken", 0) - used


class Stream:
    def __init__(self, non_blocking):
        self.gpu, self.pending, self.ptr = current(), [], id(self)
        state.streams[self.ptr] = self

    def enqueue(self, work):
        assert self.gpu is current(), "another device's stream"
        self.pending.append(work)

    def synchronize(self):
        pending, self.pending = self.pending, []
        for work in pending:
            work()


class Event:
    def __init__(self):
        self.gpu, self.time = current(), None

    def record(self, stream):
        assert self.gpu is stream.gpu, "another device's event"
        stream.enqueue(lambda: setattr(self, "time", self.gpu.clock))


def get_elapsed_time(start, end):
    assert start.gpu is end.gpu
    return (end.time - start.time) * 1e3


class RawModule:
    def __init__(self, code):
        self.code, self.gpu = code, None

    def compile(self):
        self.gpu = current()
        state.sources.append(self.code)

    def get_function(self, name):
        assert self.gpu is current(), "not compiled for this device"
        variant = name.partition("_")[2]
        assert f"{name}(" in self.code or f"VARIANT({variant}," in self.code, f"no kernel {name}"
        real = re.search(r"typedef (\w+) real;\n#define SCALAR (\S+)", self.code)
        function = SimpleNamespace(name=name, gpu=self.gpu, ptr=len(state.functions) + 1)
        function.real = real and {"float": np.float32, "double": np.float64}[real[1]]
        function.scalar = real and float(real[2])
        state.functions[function.ptr] = function
        return SimpleNamespace(kernel=function)


def launch_kernel(pointer, blocks, gy, gz, threads, by, bz, shared, stream, parameters, extra):
    function, gpu = state.functions[pointer], current()
    assert function.gpu is gpu, "another device's kernel"
    assert (gy, gz, by, bz, extra) == (1, 1, 1, 1, 0)
    assert 1 <= threads <= 1024
    assert 1 <= blocks * threads < 2**32
    assert shared <= 40 * 1024
    body, types = kernels.find(function.name)
    addresses = (ctypes.c_uint64 * len(types)).from_address(parameters)
    arguments = [kind.from_address(at).value for kind, at in zip(types, addresses, strict=True)]
    launch = SimpleNamespace(**vars(function), blocks=blocks, threads=threads, shared=shared)
    launch.view = lambda address, count, dtype=function.real: view(gpu, address, count, dtype)
    state.log.append(launch)

    def run():
        moved, written = body(launch, *arguments)
        kernel, _, variant = function.name.partition("_")
        penalties = CONFIG.get("penalties", {})
        penalty = penalties.get(f"{variant}/{threads}/{shared}", penalties.get("default", 1))
        gpu.clock += moved / gpu.rate * penalty
        gpu.launches[kernel] += 1
        inject_fault(gpu, kernel, written)

    state.streams[stream].enqueue(run)


def inject_fault(gpu, kernel, written):
    fault = CONFIG.get("fault", {})
    here = (gpu.number, kernel, gpu.launches[kernel])
    if here != (fault.get("gpu", 0), fault.get("kernel"), fault.get("launch")):
        return
    match fault["kind"]:
        case "flip":
            written.view(np.uint8)[-2] ^= 1
        case "error":
            gpu.poisoned = True
            current()
        case "exit":
            os._exit(9)
        case "hang":
            # Locked twice, it never returns: as in a driver, signals do not bring it back.
            print("hanging", file=sys.stderr, flush=True)
            mutex = ctypes.create_string_buffer(64)
            for _ in range(2):
                ctypes.CDLL(None).pthread_mutex_lock(mutex)
        case "signal":
            os.kill(os.getpid(), signal.Signals[fault["signal"]])


def memcpy_async(target, source, size, kind, stream):
    gpu = current()
    device, host = (target, source) if kind == 1 else (source, target)

    def copy():
        view(gpu, device, size, np.uint8)
        assert host not in state.allocations
        ctypes.memmove(target, source, size)

    state.streams[stream].enqueue(copy)


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        names = {35: "InsufficientDriver", 100: "NoDevice", 803: "SystemDriverMismatch"}
        super().__init__(f"cudaError{names[status]}")
        self.status = status


def get_device_count():
    if "broken" in CONFIG or not GPUS:
        raise CUDARuntimeError(CONFIG.get("broken", 100))
    return len(GPUS)


def get_device_properties(index):
    number = GPUS[index].number
    properties = {
        "name": CONFIG.get("name", f"Fake GPU {number}").encode(),
        "totalGlobalMem": MEMORY,
        "multiProcessorCount": 8,
        "l2CacheSize": 4096,
        "memoryClockRate": 1_300_000,
        "memoryBusWidth": 8192,
        "ECCEnabled": 1,
        "major": 9,
        "minor": 0,
    }
    return properties | ({"gcnArchName": HIP.encode()} if HIP else {"uuid": bytes([number + 1])})


def set_device(index):
    assert 0 <= index < len(GPUS)
    state.current = index


cuda = SimpleNamespace(
    Stream=Stream,
    Event=Event,
    get_elapsed_time=get_elapsed_time,
    driver=SimpleNamespace(launchKernel=launch_kernel),
    runtime=SimpleNamespace(
        CUDARuntimeError=CUDARuntimeError,
        is_hip=bool(HIP),
        hostAllocMapped=2,
        memcpyHostToDevice=1,
        memcpyDeviceToHost=2,
        getDeviceCount=get_device_count,
        getDeviceProperties=get_device_properties,
        deviceGetPCIBusId=lambda index: f"0000:{0xA0 + GPUS[index].number:02X}:00.0",
        driverGetVersion=lambda: CONFIG.get("driver", 50013601 if HIP else 13000),
        runtimeGetVersion=lambda: 50013601 if HIP else 13000,
        setDevice=set_device,
        memGetInfo=lambda: (free_bytes(), MEMORY),
        malloc=lambda size: allocate(current(), size),
        free=lambda address: release(current(), address),
        hostAlloc=lambda size, flags: allocate(None, size),
        freeHost=lambda address: release(None, address),
        memcpyAsync=memcpy_async,
    ),
)
