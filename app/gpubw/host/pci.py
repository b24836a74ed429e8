"""GPUs as the PCI bus shows them, whatever state their drivers are in."""

from dataclasses import dataclass
from pathlib import Path

from gpubw.host import sysfs
from gpubw.model.choices import Backend

# (vendor, class and subclass). AMD's VGA class is left out because it is mostly integrated
# graphics; Instinct cards are display controllers (0380) or processing accelerators (1200).
_COMPUTE_GPUS = {
    ("0x10de", "0x0300"): Backend.CUDA,
    ("0x10de", "0x0302"): Backend.CUDA,
    ("0x1002", "0x0380"): Backend.ROCM,
    ("0x1002", "0x1200"): Backend.ROCM,
}


@dataclass(frozen=True)
class PciGpu:
    bus_id: str
    backend: Backend
    device_id: int


def compute_gpus(root: Path = sysfs.ROOT) -> list[PciGpu]:
    gpus = []
    for folder in sorted((root / "sys/bus/pci/devices").glob("*")):
        kind = (sysfs.read(folder / "vendor"), sysfs.read(folder / "class")[:6])
        if kind in _COMPUTE_GPUS:
            device_id = int(sysfs.read(folder / "device") or "0", 16)
            gpus.append(PciGpu(folder.name, _COMPUTE_GPUS[kind], device_id))
    return gpus


def numa_node(bus_id: str, root: Path = sysfs.ROOT) -> int | None:
    node = sysfs.read(root / "sys/bus/pci/devices" / bus_id / "numa_node")
    return int(node) if node.isdigit() else None
