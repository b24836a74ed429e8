"""AMD GPUs as their kernel driver lists them, which takes no ROCm runtime to read."""

from dataclasses import dataclass
from pathlib import Path

from gpubw.host import sysfs


@dataclass(frozen=True)
class KfdGpu:
    architecture: str
    render_node: Path


def gpus(root: Path = sysfs.ROOT) -> list[KfdGpu]:
    """Leaves out those that a cgroup hides, and all where an old driver names no architecture."""
    found = []
    for file in sorted(root.glob("sys/class/kfd/kfd/topology/nodes/*/properties")):
        properties = _properties(file)
        # 90010 is gfx90a: two decimal digits for each hexadecimal one. A CPU's node has 0.
        if version := int(properties.get("gfx_target_version", 0)):
            architecture = f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"
            render_node = root / f"dev/dri/renderD{properties.get('drm_render_minor')}"
            found.append(KfdGpu(architecture, render_node))
    return found


def link_rates(root: Path = sysfs.ROOT) -> dict[tuple[str, str], float]:
    """Bytes a second between GPUs, by their bus ids, where the driver states it."""
    nodes = root / "sys/class/kfd/kfd/topology/nodes"
    bus_ids = {}
    for file in nodes.glob("*/properties"):
        properties = _properties(file)
        if at := int(properties.get("location_id", 0)):
            domain = int(properties.get("domain", 0))
            bus_ids[file.parent.name] = f"{domain:04x}:{at >> 8:02x}:{at >> 3 & 31:02x}.{at & 7}"
    return {
        (bus_ids[link["node_from"]], bus_ids[link["node_to"]]): int(link["max_bandwidth"]) * 1e6
        for link in map(_properties, nodes.glob("*/*_links/*/properties"))
        if {link.get("node_from"), link.get("node_to")} <= bus_ids.keys()
        and int(link.get("max_bandwidth", 0))
    }


def _properties(file: Path) -> dict[str, str]:
    return dict(line.partition(" ")[::2] for line in sysfs.read(file).splitlines())
