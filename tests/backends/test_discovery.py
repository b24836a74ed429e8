import pytest

from gpubw.backends.discovery import find_gpus
from gpubw.model.choices import Backend
from gpubw.model.errors import UnavailableError
from tests.support.records import pci_device, write_tree

BROKEN = "cudaErrorInsufficientDriver: CUDA driver version is insufficient"


@pytest.mark.parametrize(
    ("files", "advice"),
    [
        (pci_device("0000:17:00.0", "0x10de", "0x030200"), "0000:17:00.0(.|\n)*--gpus all"),
        (pci_device("0000:c1:00.0", "0x1002", "0x038000"), "--device=/dev/kfd"),
        (pci_device("0000:05:00.0", "0x1002", "0x120000"), "--rocm"),
        ({"dev/nvidiactl": ""}, "--nv"),
    ],
)
def test_a_gpu_with_a_broken_driver_never_becomes_a_cpu_run(fake_cupy, tmp_path, files, advice):
    fake_cupy(broken=BROKEN)
    with pytest.raises(UnavailableError, match=f"{BROKEN}(.|\n)*{advice}"):
        find_gpus(Backend.AUTO, required=False, root=write_tree(tmp_path, files))


def test_display_chips_and_bridges_are_not_compute_gpus(fake_cupy, tmp_path):
    fake_cupy(broken=BROKEN)
    files = pci_device("0000:02:00.0", "0x1a03", "0x030000")
    files |= pci_device("0000:03:00.0", "0x1002", "0x030000")
    files |= pci_device("0000:04:00.0", "0x10de", "0x068000")
    assert find_gpus(Backend.AUTO, required=False, root=write_tree(tmp_path, files)) == []


@pytest.mark.parametrize(("backend", "required"), [(Backend.CUDA, False), (Backend.AUTO, True)])
def test_a_request_for_a_gpu_is_not_met_by_the_cpu(fake_cupy, tmp_path, backend, required):
    fake_cupy(broken=BROKEN)
    with pytest.raises(UnavailableError, match="GPUBW_BACKEND=cpu"):
        find_gpus(backend, required=required, root=tmp_path)


def test_the_other_vendors_cupy_is_named(fake_cupy, tmp_path):
    fake_cupy()
    with pytest.raises(UnavailableError, match="CuPy is for cuda, not rocm"):
        find_gpus(Backend.ROCM, required=False, root=tmp_path)
