"""One bit is flipped by each launch or copy of a run in turn, and every such run must be wrong."""

from collections import Counter
from contextlib import closing

import pytest

from gpubw.backends.gpu.device import GpuDevice
from gpubw.backends.node import LocalNode
from gpubw.model.choices import Backend, Precision, Timer
from gpubw.model.result import Member, Status
from gpubw.model.stream import CLASSIC_KERNELS, Kernel
from gpubw.model.transfer import Method
from gpubw.runner import topologies
from gpubw.workloads.copy import destinations, directions
from gpubw.workloads.copy.measure import CopyWorkload
from gpubw.workloads.copy.spec import CopySettings, Direction, Engine, HostMemoryKind
from gpubw.workloads.stream.measure import StreamWorkload
from gpubw.workloads.stream.spec import StreamSettings
from gpubw.workloads.transfer import engine, language, rows
from tests.support.workloads import rows_of, site_of

COPY_BYTES = 1004


def unseen_flips(cupy, run, kernel, **only):
    """Return the launches of a sound run, and those whose flip left no row wrong."""
    [gpu] = cupy.GPUS

    def statuses(launch):
        gpu.launches = Counter()
        cupy.CONFIG["fault"] = {"kernel": kernel, "launch": launch, "kind": "flip", **only}
        return {row.status for row in run()}

    assert statuses(0) == {Status.OK}
    launches = gpu.launches[kernel]
    return launches, [n for n in range(1, launches + 1) if Status.WRONG not in statuses(n)]


@pytest.fixture
def cupy(fake_cupy):
    return fake_cupy()


@pytest.fixture
def site(cupy, monkeypatch):
    monkeypatch.setattr("gpubw.workloads.near_gpu._LOAD_BYTES", 64)
    with closing(GpuDevice(0)) as gpu:
        yield site_of(gpu)


@pytest.mark.slow
@pytest.mark.parametrize("precision", Precision)
@pytest.mark.parametrize(
    ("kernels", "victim"),
    [
        *((CLASSIC_KERNELS, kernel.value) for kernel in CLASSIC_KERNELS[:4]),
        (CLASSIC_KERNELS, "sum"),
        ((Kernel.TRIAD,), "triad"),
        ((Kernel.NSTREAM,), "nstream"),
        ((Kernel.COPY, Kernel.MUL), "copy"),
        ((Kernel.MUL, Kernel.TRIAD), "triad"),
    ],
)
def test_stream_sees_a_flip_in_autotuning_or_in_any_iteration(
    cupy, site, precision, kernels, victim
):
    # Few shapes, and a size that is one launch in each, keep the runs few and short.
    site.device.shapes = lambda kernel: [["64x1", "64x2"], ["64x1-nt", "64x2-nt"]]
    workload = StreamWorkload(StreamSettings(512, 3, precision, kernels), site)
    # Two families of a warm-up and 2 shapes; 2 x 3; a warm-up and 4 final rounds; the first; and 3.
    assert unseen_flips(cupy, lambda: rows_of(workload), victim) == (2 * 3 + 6 + 9 + 1 + 3, [])


@pytest.mark.parametrize("jointly", [True, False])
@pytest.mark.parametrize(
    ("memory", "engine", "direction", "victim", "samples"),
    [
        ("pinned", "dma", "to-device", "upload", 2),
        ("pinned", "dma", "to-host", "download", 2),
        ("registered", "dma", "both", "download", 2),
        ("registered", "kernel", "to-host", "move", 3 + 2),
        ("pinned", "kernel", "both", "exchange", 3),
        ("pageable", "dma", "to-device", "upload", 2),
        ("staged", "dma", "to-device", "upload", 4 + 2),
    ],
)
@pytest.mark.slow
def test_copy_sees_a_flip_in_autotuning_or_in_any_copy(
    cupy, site, monkeypatch, jointly, memory, engine, direction, victim, samples
):
    monkeypatch.setattr(directions, "_MAX_REPEATS", 4)
    monkeypatch.setattr(destinations, "_JOINT_COMPARISON_BYTES", COPY_BYTES if jointly else 0)
    cupy.CONFIG["delays"] = {"exchange": 1}  # So that the paired kernel runs only in autotuning.
    method = (HostMemoryKind(memory), Engine(engine))
    workload = CopyWorkload(
        CopySettings((COPY_BYTES,), (method,), (Direction(direction),), 2), site
    )
    assert unseen_flips(cupy, lambda: rows_of(workload), victim, bytes=COPY_BYTES) == (
        4 * samples,
        [],
    )


def test_a_wrong_word_is_named_by_its_place_in_its_own_copy(cupy, site):
    cupy.CONFIG["fault"] = {"kernel": "upload", "launch": 7, "kind": "flip", "bytes": COPY_BYTES}
    method = (HostMemoryKind.PINNED, Engine.DMA)
    [row] = rows_of(
        CopyWorkload(CopySettings((COPY_BYTES,), (method,), (Direction.TO_DEVICE,)), site)
    )
    assert "on the GPU: word[250] is" in row.notes[0]
    assert "(byte offset 1000; wrong 4-byte words: 1)" in row.notes[0]


@pytest.mark.parametrize("limit", [{"lockable": 2**24}, {"taken": 2**30 - 2**26 - 2**23}])
def test_without_room_for_every_copy_the_last_is_still_checked(fake_cupy, monkeypatch, limit):
    """2 MiB fit, and 64 destinations of that size cannot be pinned, or do not fit on the GPU."""
    monkeypatch.setattr("gpubw.workloads.near_gpu._LOAD_BYTES", 64)
    cupy, method = fake_cupy(**limit), (HostMemoryKind.PINNED, Engine.DMA)
    ways = (Direction.TO_DEVICE, Direction.TO_HOST)
    cupy.CONFIG["fault"] = {"kernel": "upload", "launch": 64, "kind": "flip", "bytes": 2**21}
    with closing(GpuDevice(0)) as gpu:
        before = set(cupy.state.allocations)
        found = rows_of(CopyWorkload(CopySettings((2**21,), (method,), ways, 2), site_of(gpu)))
        assert set(cupy.state.allocations) == before
    assert [row.status for row in found] == [Status.WRONG, Status.OK]


def test_a_transfer_that_validates_each_iteration_also_checks_its_autotuning(cupy, monkeypatch):
    monkeypatch.setattr(engine, "_TUNING_BYTES", 0)
    method = Method(iterations=2, warmups=1, always_validate=True)
    with closing(LocalNode(topologies.of_this_node(Backend.AUTO))) as node:
        [group] = language.parse("-1 (G0 G0 G0 1 1K)", "test", node.topology).items
        member = Member(0, "node1", node.topology.gpus[0].device, 0)
        tester = rows.Tester(node, member, method, lambda: False)
        launches, unseen = unseen_flips(cupy, lambda: tester.measure(1, group).rows, "run")
    assert (launches > 3, unseen) == (True, [])


def test_a_large_pageable_copy_both_ways_is_timed_and_checked_in_quarters(cupy, site, monkeypatch):
    monkeypatch.setitem(directions._SAMPLE_BYTES, Timer.WALL, 1024)
    method = (HostMemoryKind.PAGEABLE, Engine.DMA)
    workload = CopyWorkload(CopySettings((4096,), (method,), (Direction.BOTH,), 2), site)
    assert unseen_flips(cupy, lambda: rows_of(workload), "download", bytes=1024) == (2 * 4, [])
