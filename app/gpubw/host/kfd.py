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
        properties = dict(line.partition(" ")[::2] for line in sysfs.read(file).splitlines())
        # 90010 is gfx90a: two decimal digits for each hexadecimal one. A CPU's node has 0.
        if version := int(properties.get("gfx_target_version", 0)):
            architecture = f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"
            render_node = root / f"dev/dri/renderD{properties.get('drm_render_minor')}"
            found.append(KfdGpu(architecture, render_node))
    return found
