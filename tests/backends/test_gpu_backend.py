import os
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpubw.backends.gpu import kernel_cache, shapes, vendors
from gpubw.backends.gpu.device import GpuDevice
from gpubw.backends.gpu.stream_kernels import _pieces
from gpubw.backends.protocols import StreamArrays
from gpubw.model.choices import Backend, Precision, Timer
from gpubw.model.errors import UnavailableError
from gpubw.model.stream import Kernel
from gpubw.timing.sampler import sample


def test_two_devices_used_in_turn_keep_their_own_work_and_free_everything(fake_cupy):
    cupy = fake_cupy(rates=[1e9, 4e9])
    with (
        closing(GpuDevice(0)) as slow,
        closing(GpuDevice(1)) as fast,
        slow.allocate(8192) as x,
        fast.allocate(8192) as y,
    ):
        copies = []
        for device, buffer in ((slow, x), (fast, y)):
            device.fill(buffer, np.float64(1).tobytes())
            arrays = StreamArrays(dict.fromkeys("abc", buffer), Precision.DOUBLE)
            copies.append((device, device.prepare(Kernel.COPY, arrays, "reference")))
        times = [sample(device.queue, [copy], Timer.DEVICE)[0].seconds for device, copy in copies]
    assert times == pytest.approx([16384 / 1e9, 16384 / 4e9])
    assert cupy.state.allocations == {}


def test_the_reference_shape_is_one_element_for_each_of_1024_threads(fake_cupy):
    cupy = fake_cupy()
    with closing(GpuDevice(0)) as device, device.allocate(2**22) as buffer:
        arrays = StreamArrays(dict.fromkeys("abc", buffer), Precision.DOUBLE)
        for kernel in (Kernel.COPY, Kernel.DOT):
            sample(device.queue, [device.prepare(kernel, arrays, "reference")], Timer.WALL)
    grids = [(launch.name, launch.blocks, launch.threads) for launch in cupy.state.log]
    assert grids[:2] == [("copy_reference", 512, 1024), ("dot_reference", 256, 1024)]


def test_device_timed_work_is_queued_behind_a_closed_gate(fake_cupy):
    cupy = fake_cupy()
    with closing(GpuDevice(0)) as device, device.queue.held():
        [gate] = cupy.state.log
        flags = [a.block for a in cupy.state.allocations.values() if a.kind == "pinned"][:1]
        assert (gate.name, [flag.any() for flag in flags]) == ("wait_at_gate", [False])


@given(
    st.integers(1, 2**36),
    st.sampled_from(["reference", "64x1", "256x2", "768x1", "1024x4"]),
    st.sampled_from(Precision),
)
def test_launches_tile_any_array_exactly_within_the_grid_limit(elements, name, precision):
    covered = 0
    for first, count, piece in _pieces(elements, shapes.parse(name), precision):
        assert first == covered
        assert 0 < count <= 2**31
        grain = 16 // precision.size_bytes if piece.is_bounded else piece.tile_elements(precision)
        assert count % grain == 0
        covered += count
    assert covered == elements


@pytest.mark.parametrize("precision", Precision)
def test_the_default_array_is_one_launch_in_every_candidate_shape(precision):
    for family in shapes.candidates(Kernel.TRIAD, 132):
        for shape in map(shapes.parse, family):
            assert list(_pieces(2**28, shape, precision)) == [(0, 2**28, shape)]


def test_a_failed_allocation_is_our_error(fake_cupy):
    fake_cupy(memory=2**24)
    with (
        closing(GpuDevice(0)) as device,
        pytest.raises(UnavailableError, match="out of memory"),
        device.allocate(2**25),
    ):
        pass


@pytest.mark.parametrize(
    ("hip", "backend", "peak", "cache_bytes"),
    [
        (None, Backend.CUDA, 2662.4e9, 4096),
        ("gfx90a:sramecc+:xnack-", Backend.ROCM, 2662.4e9, 4096),
        ("gfx942:sramecc+:xnack-", Backend.ROCM, 5324.8e9, 2**28),
        ("gfx1100", Backend.ROCM, None, 96 * 2**20),
        ("gfx9999", Backend.ROCM, None, 4096),
    ],
)
def test_peak_and_cache_follow_the_memory_type(fake_cupy, hip, backend, peak, cache_bytes):
    fake_cupy(hip=hip)
    info = vendors.describe(0)
    assert (info.backend, info.cache_bytes, info.bus_id) == (backend, cache_bytes, "0000:a0:00.0")
    assert info.peak_bytes_per_second == peak


def test_architectures_that_cupy_confuses_get_different_cache_keys(fake_cupy):
    sources = set()
    for architecture in ("gfx906", "gfx908"):
        cupy = fake_cupy(hip=architecture)
        GpuDevice(0).close()
        sources.update(cupy.state.sources)
    assert len(sources) == 2


def test_without_a_home_the_kernel_cache_is_private_and_writable(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", "/proc/nowhere")
    monkeypatch.setenv("CUPY_CACHE_DIR", "/proc/nowhere/cache")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    cache = kernel_cache.folder()
    assert cache == tmp_path / f"gpubw-{os.getuid()}"
    assert cache.stat().st_mode & 0o777 == 0o700
