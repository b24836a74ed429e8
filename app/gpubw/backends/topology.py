"""This node's topology."""

import os
from collections.abc import Sequence
from pathlib import Path

from gpubw.host import cpus, limits, numa, sysfs
from gpubw.model.machine import DeviceInfo
from gpubw.model.topology import CpuNode, Topology


def describe_topology(gpus: Sequence[DeviceInfo], root: Path = sysfs.ROOT) -> Topology:
    nodes = _nodes(root)
    count = max((node.index for node in cpus.numa_nodes(root)), default=0) + 1
    if not gpus:
        return Topology(nodes, (), count)
    from gpubw.backends.gpu.links import describe_gpus

    return Topology(nodes, describe_gpus(gpus, [node.number for node in nodes], root), count)


def _nodes(root: Path) -> tuple[CpuNode, ...]:
    """Those whose memory we may use, as TransferBench numbers them."""
    allowed = os.sched_getaffinity(0)
    online = cpus.numa_nodes(root)
    usable = [n for n in online if n.memory_bytes and numa.may_use_memory(n.index, root)]
    found = []
    for node in usable:
        own = tuple(sorted(allowed & numa.cpus_of(node.index, root)))
        to = dict(zip(online, numa.distances(node.index, root), strict=False))
        distances = tuple(to.get(other, 0) for other in usable)
        cache_bytes = cpus.last_level_cache_bytes(own, root)
        found.append(CpuNode(node.index, own, node.memory_bytes, cache_bytes, distances))
    if any(node.cpus for node in found) or len(online) > 1:
        return tuple(found)
    # A sandbox hides the nodes, or their CPUs.
    cache_bytes = cpus.last_level_cache_bytes(allowed, root)
    return (CpuNode(0, tuple(sorted(allowed)), limits.total_memory_bytes(root), cache_bytes, (0,)),)
