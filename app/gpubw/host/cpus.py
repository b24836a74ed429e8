"""Cores, caches and NUMA nodes."""

import platform
from collections.abc import Iterable
from pathlib import Path

from gpubw.host import sysfs
from gpubw.model.machine import NumaNode

Core = tuple[int, ...]
"""The logical CPUs of one physical core."""


def cores(allowed: Iterable[int], root: Path = sysfs.ROOT) -> list[Core]:
    """The allowed CPUs grouped by core, with the cores of a NUMA node and a cache adjacent."""
    groups: dict[str, list[int]] = {}
    for cpu in sorted(allowed):
        siblings = sysfs.read(_folder(cpu, root) / "topology/thread_siblings_list")
        groups.setdefault(siblings or str(cpu), []).append(cpu)

    def position(core: Core) -> tuple[list[str], str]:
        nodes = [node.name for node in _folder(core[0], root).glob("node[0-9]*")]
        return nodes, _last_cache(core[0], root)[0]

    return sorted((tuple(group) for group in groups.values()), key=position)


def last_level_cache_bytes(cpus: Iterable[int], root: Path = sysfs.ROOT) -> int:
    """The sum of the distinct last-level caches that these CPUs use; 0 if unknown."""
    return sum(dict(_last_cache(cpu, root) for cpu in cpus).values())


def model_name(root: Path = sysfs.ROOT) -> str:
    return sysfs.read_field(root / "proc/cpuinfo", "model name") or platform.machine()


def numa_nodes(root: Path = sysfs.ROOT) -> tuple[NumaNode, ...]:
    nodes = []
    for folder in (root / "sys/devices/system/node").glob("node[0-9]*"):
        index = int(folder.name.removeprefix("node"))
        memory_bytes = sysfs.read_kib_field(folder / "meminfo", f"Node {index} MemTotal")
        nodes.append(NumaNode(index, sysfs.read(folder / "cpulist"), memory_bytes))
    return tuple(sorted(nodes, key=lambda node: node.index))


def _folder(cpu: int, root: Path) -> Path:
    return root / f"sys/devices/system/cpu/cpu{cpu}"


def _last_cache(cpu: int, root: Path) -> tuple[str, int]:
    """The CPUs that share it, which identifies it, and its size."""
    caches = sorted(_folder(cpu, root).glob("cache/index[0-9]"))
    if not caches:
        return "", 0
    size_kib = sysfs.read(caches[-1] / "size").removesuffix("K")
    return sysfs.read(caches[-1] / "shared_cpu_list"), int(size_kib or 0) * 1024
