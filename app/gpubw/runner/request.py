"""Everything that a front end decides before the runner starts."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from gpubw.model.choices import Backend
from gpubw.model.stream import StreamSettings


@dataclass(frozen=True)
class Target:
    """Which hardware to measure."""

    backend: Backend = Backend.AUTO
    devices: tuple[int, ...] | Literal["all"] | None = None
    """None is the first GPU, or under a launcher the rank's own."""
    needs_gpu: bool = False
    threads: int | None = None


@dataclass(frozen=True)
class Outputs:
    data_directory: Path | None = None
    """Where the run's folder goes; None saves no run."""
    must_save: bool = False
    csv_stem: Path | None = None
    mibibytes: bool = False


@dataclass(frozen=True)
class StreamRequest:
    settings: StreamSettings
    target: Target
    outputs: Outputs
    command: tuple[str, ...]
