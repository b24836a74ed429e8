"""scaling and schmoo: single transfers by one GPU, with more and more blocks."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from gpubw.model.transfer import (
    MAX_SUB_EXECUTORS,
    Group,
    Layout,
    MemoryKind,
    Place,
    Section,
    Transfer,
)
from gpubw.workloads.transfer.presets.ask import Ask, kernel

_Sides = tuple[tuple[Place, ...], tuple[Place, ...]]


def scaling(ask: Ask, size_bytes: int) -> list[Section]:
    most, gpu = _most_blocks(ask, 0), ask.gpu(1, "GPU")
    targets = [Place(MemoryKind.PINNED, node) for node in range(len(ask.topology.nodes))]
    targets += [Place(MemoryKind.DEVICE, other) for other in range(ask.gpu_count())]
    columns = [((Place(MemoryKind.DEVICE, gpu),), (target,)) for target in targets]
    return [_table(Layout.SCALING, columns, gpu, most, size_bytes, {})]


def schmoo(ask: Ask, size_bytes: int) -> list[Section]:
    kind, gpu, most = ask.device_memory(), ask.gpu(0, "local GPU"), _most_blocks(ask, 2)
    other = ask.number(1, "remote GPU", int(gpu != 1), 0, max(ask.gpu_count() - 1, 1))
    local, remote = (Place(kind, gpu),), (Place(kind, other),)
    columns: list[_Sides] = [(local, ()), ((), local), (local, local)]
    columns += [(remote, ()), ((), remote), (local, remote)]
    facts: dict[str, int | str] = {"remote": other, "memory": kind.value}
    table = _table(Layout.SCHMOO, columns, gpu, most, size_bytes, facts)
    same = f"GPU {gpu} is also the remote GPU, so the remote columns cross no link"
    return [replace(table, warning=same) if other == gpu else table]


def _most_blocks(ask: Ask, position: int) -> int:
    return ask.number(position, "greatest number of blocks", 32, 1, MAX_SUB_EXECUTORS)


def _table(
    layout: Layout,
    columns: Sequence[_Sides],
    gpu: int,
    most: int,
    size_bytes: int,
    facts: Mapping[str, int | str],
) -> Section:
    groups = (
        Group((Transfer(sources, kernel(gpu), targets, blocks, size_bytes),), (blocks, column))
        for blocks in range(1, most + 1)
        for column, (sources, targets) in enumerate(columns)
    )
    return Section(layout, groups, most * len(columns), {"size": size_bytes, "gpu": gpu, **facts})
