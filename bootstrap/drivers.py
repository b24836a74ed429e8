"""Which CuPy wheel fits the GPU driver on this machine."""

import ctypes
import os
from pathlib import Path

from gpubw.host import pci, sysfs

# NVIDIA's PCI device ids rise with the generations. CUDA 13 compiles for nothing before Turing.
_FIRST_TURING_ID = 0x1E00
_NVIDIA = "cuda"


class NoWheelError(Exception):
    """There is a driver, but CuPy publishes no wheel for it."""


def cupy_build(root: Path = sysfs.ROOT) -> str | None:
    """The name of a file in requirements/, or None where there is no driver."""
    cuda = cuda_driver_version()
    if cuda >= 12000:
        ids = [gpu.device_id for gpu in pci.compute_gpus(root) if gpu.backend.value == _NVIDIA]
        modern = all(device_id >= _FIRST_TURING_ID for device_id in ids)
        return "cuda13" if cuda >= 13000 and modern else "cuda12"
    if cuda:
        version = f"{cuda // 1000}.{cuda % 1000 // 10}"
        raise NoWheelError(f"the NVIDIA driver is for CUDA {version}, and 12.0 or later is needed")
    rocm_home = os.environ.get("ROCM_HOME") or os.environ.get("ROCM_PATH") or root / "opt/rocm"
    rocm = sysfs.read(Path(rocm_home, ".info/version"))
    if not rocm or not (root / "dev/kfd").exists():
        return None
    if rocm.startswith(("5.0.", "7.")):
        return f"rocm{rocm[0]}"
    raise NoWheelError(f"CuPy has wheels for ROCm 5.0 and 7, and {rocm_home} is {rocm}")


def cuda_driver_version() -> int:
    """13000 for CUDA 13.0, and 0 without a driver. This call does not wake the GPUs."""
    version = ctypes.c_int(0)
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return 0
    return version.value
