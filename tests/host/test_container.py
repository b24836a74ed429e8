from pathlib import Path

import pytest

from gpubw.host import container
from tests.support.records import write_tree

MOUNTS = r"""1 0 0:50 / / rw - overlay overlay rw
2 1 8:1 /home/a /data rw - ext4 /dev/sda1 rw
3 1 8:1 /home/b /two\040words rw - ext4 /dev/sda1 rw"""


@pytest.mark.parametrize(
    ("folder", "mounted"),
    [("/data", True), ("/data/a/b", True), ("/two words", True), ("/database", False)],
)
def test_a_folder_is_mounted_if_it_or_a_parent_is(tmp_path, folder, mounted):
    root = write_tree(tmp_path, {"proc/self/mountinfo": MOUNTS})
    assert container.is_mounted(Path(folder), root) is mounted


def test_singularity_is_told_its_own_flag(tmp_path):
    root = write_tree(tmp_path, {".singularity.d/runscript": ""})
    assert container.how_to_mount(Path("/data"), root) == "add --bind $PWD:/data"


def test_a_data_folder_that_is_neither_writable_nor_mounted_gets_the_remedy(shell):
    # Not even root can make a folder in a file.
    image = {"GPUBW_IMAGE": "cuda12", "GPUBW_DATA_DIR": "/bin/sh/data"}
    error = shell.run("run_bench.sh -s 1024 -w", env=image, code=2).stderr
    assert "Not a directory; /bin/sh/data is not mounted" in error
