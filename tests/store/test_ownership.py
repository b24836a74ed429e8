import os

import pytest


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_what_root_saves_belongs_to_the_owner_of_the_folder(shell):
    os.chown(shell.folder, 4321, 8765)
    shell.run("run_bench.sh -s 1024 -n 2 -w --out new/deeper")
    saved = [shell.folder / "new", *(shell.folder / "new").rglob("*")]
    assert len(saved) == 6
    assert {(path.stat().st_uid, path.stat().st_gid) for path in saved} == {(4321, 8765)}
