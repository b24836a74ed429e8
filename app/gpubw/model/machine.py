"""What a run records about the hardware and software that it ran on."""

from dataclasses import dataclass, field

from gpubw.model.choices import Backend


@dataclass(frozen=True)
class NumaNode:
    index: int
    cpus: str
    memory_bytes: int


@dataclass(frozen=True)
class HostInfo:
    name: str
    system: str
    cpu_model: str
    memory_bytes: int
    numa_nodes: tuple[NumaNode, ...]
    huge_pages: str
    variables: dict[str, str]
    """Environment variables that change which devices are seen or how they behave."""


@dataclass(frozen=True)
class DeviceInfo:
    backend: Backend
    index: int
    name: str
    architecture: str
    memory_bytes: int
    cache_bytes: int
    """The last-level cache; 0 if unknown."""
    compute_units: int
    peak_bytes_per_second: float | None = None
    bus_id: str | None = None
    uuid: str | None = None
    numa_node: int | None = None
    ecc: bool | None = None
    driver_version: int | None = None
    cpus: tuple[int, ...] = ()
    """The logical CPUs that a CPU device pins its threads to."""
    versions: dict[str, str] = field(default_factory=dict)

    @property
    def is_gpu(self) -> bool:
        return self.backend is not Backend.CPU

    @property
    def label(self) -> str:
        return f"{'gpu' if self.is_gpu else 'cpu'}{self.index}"
