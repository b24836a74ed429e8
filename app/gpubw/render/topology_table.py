"""A node's topology, for people."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from gpubw.model.topology import GpuLink, Topology
from gpubw.model.units import format_bytes
from gpubw.render.tables import NOTHING, figure, new_table
from gpubw.render.text import printable

_LINK_NAMES = {"NVLK": "NVLink", "PCIE": "PCIe", "????": "unknown"}


def topology_tables(topology: Topology) -> Iterator[RenderableType]:
    nodes, gpus = topology.nodes, topology.gpus
    yield Text("NUMA nodes, and the distances between them", "bold")
    names = [f"C{index}" for index in range(len(nodes))]
    table = new_table([""], ["Linux node", "CPUs", "Memory", *names], ["Nearest GPUs"])
    for index, node in enumerate(nodes):
        near = [f"G{number}" for number, gpu in enumerate(gpus) if gpu.nearest_node == index]
        facts = (node.number, len(node.cpus), format_bytes(node.memory_bytes))
        distances = (str(distance or NOTHING) for distance in node.distances)
        table.add_row(names[index], *map(str, facts), *distances, " ".join(near) or NOTHING)
    yield table
    yield Text("\nGPUs" if gpus else "\nNo GPU is in use.", "bold")
    if gpus:
        yield from _gpu_tables(topology)


def _gpu_tables(topology: Topology) -> Iterator[RenderableType]:
    gpus = topology.gpus
    table = new_table(["", "Name", "Bus id"], ["Units", "Memory", "Nearest node"], ["Host link"])
    for index, gpu in enumerate(gpus):
        device, link = gpu.device, gpu.host_link
        table.add_row(
            f"G{index}",
            Text(printable(device.name)),
            Text(printable(device.bus_id or NOTHING)),
            str(device.compute_units),
            format_bytes(device.memory_bytes),
            "unknown" if gpu.nearest_node is None else f"C{gpu.nearest_node}",
            f"PCIe {link}, {figure(link.bytes_per_second / 1e9)} GB/s" if link else "unknown",
        )
    yield table
    if any(gpu.host_link for gpu in gpus):
        yield Text("A host link is shown as it is now: an idle GPU may have slowed it down.")
    if len(gpus) > 1:
        yield Text("\nLinks from each row's GPU to each column's, with GB/s one way", "bold")
        table = new_table(["", *(f"G{index}" for index in range(len(gpus)))], [])
        for index, gpu in enumerate(gpus):
            table.add_row(f"G{index}", *map(_link_cell, gpu.links))
        yield table
        yield Text("Each link has peer access, unless it says otherwise.")


def link_name(link: GpuLink) -> str:
    width = f" x{link.width}" if link.width else ""
    hops = f", {link.hops} hops" if link.hops > 1 else ""
    return printable(f"{_LINK_NAMES.get(link.kind, link.kind)}{width}{hops}")


def _link_cell(link: GpuLink | None) -> Text:
    if link is None:
        return Text(NOTHING)
    rate = f" ({link.bytes_per_second / 1e9:.0f})" if link.bytes_per_second else ""
    if link.peer_access:
        return Text(link_name(link) + rate)
    return Text(f"{link_name(link)}{rate}, no peer access", "yellow")
