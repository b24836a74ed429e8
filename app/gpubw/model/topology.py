"""A node as transfers see it. A place in `nodes` or `gpus` is the index that a config names."""

from dataclasses import dataclass

from gpubw.model.machine import DeviceInfo, PciLink


@dataclass(frozen=True)
class CpuNode:
    number: int
    """Linux's own, which is not the index where numbers have gaps."""
    cpus: tuple[int, ...]
    """Those that this process may use."""
    memory_bytes: int
    cache_bytes: int
    distances: tuple[int, ...]
    """To each node of the topology; 0 if unknown."""


@dataclass(frozen=True)
class GpuLink:
    kind: str
    hops: int
    peer_access: bool
    width: int | None = None
    """How many NVLinks."""
    bytes_per_second: float | None = None
    """One way, as the driver states it."""


@dataclass(frozen=True)
class GpuNode:
    device: DeviceInfo
    nearest_node: int | None
    host_link: PciLink | None
    links: tuple[GpuLink | None, ...]
    """To each GPU of the topology; None to itself."""
    has_fine_grain: bool = False
    cpu_reaches_it: bool = False
    reaches_unpinned: bool = False
    why_pages_do_not_migrate: str | None = None


@dataclass(frozen=True)
class Topology:
    nodes: tuple[CpuNode, ...]
    gpus: tuple[GpuNode, ...]
    node_count: int = 1
    """With those whose memory this process cannot use, and the gaps in Linux's numbers."""

    def are_peers(self, gpu: int, other: int) -> bool:
        link = self.gpus[gpu].links[other]
        return link is None or link.peer_access
