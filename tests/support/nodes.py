"""Described nodes, for plans that touch no hardware."""

from dataclasses import replace

from gpubw.backends.cpu.device import describe
from gpubw.model.choices import Backend
from gpubw.model.topology import CpuNode, GpuLink, GpuNode, Topology


def node_with(gpus, numa=(0,), unpeered=()):
    """NVIDIA-like. Bus ids run backwards, and the GPUs are dealt out among the NUMA nodes."""

    def gpu(index):
        device = replace(
            describe([0]),
            backend=Backend.CUDA,
            index=index,
            compute_units=100,
            memory_bytes=2**36,
            bus_id=f"0000:{0xF0 - index:02x}:00.0",
        )
        links = tuple(
            None if other == index else GpuLink("PCIE", 1, (index, other) not in unpeered)
            for other in range(gpus)
        )
        return GpuNode(device, index % len(numa), None, links)

    nodes = tuple(CpuNode(number, (number,), 2**38, 2**25, (10,) * len(numa)) for number in numa)
    return Topology(nodes, tuple(map(gpu, range(gpus))), max(numa) + 1)
