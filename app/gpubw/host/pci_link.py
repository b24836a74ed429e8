"""The speed and width of the PCIe path from a device to its host."""

import re
from pathlib import Path

from gpubw.host import sysfs
from gpubw.model.machine import PciLink


def slowest_hop(bus_id: str, root: Path = sysfs.ROOT) -> PciLink | None:
    """AMD cards hide behind bridges of their own, so a device's own link is not the slot's."""
    device = (root / "sys/bus/pci/devices" / bus_id).resolve()
    hops = filter(None, map(_link, (device, *device.parents)))
    return min(hops, key=lambda link: link.bytes_per_second, default=None)


def _link(folder: Path) -> PciLink | None:
    speed = re.match(r"(\d+(?:\.\d+)?) GT/s", sysfs.read(folder / "current_link_speed"))
    lanes = sysfs.read(folder / "current_link_width")
    # Bridges with no physical link give a width of 0, or of all ones.
    if speed and lanes.isdecimal() and 1 <= int(lanes) <= 32:
        return PciLink(float(speed[1]), int(lanes))
    return None
