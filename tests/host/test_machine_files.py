import pytest

from gpubw.host import cpus, limits
from gpubw.model.machine import NumaNode
from tests.support.records import write_tree

MEMINFO = {"proc/meminfo": "MemTotal: 8000 kB\nMemAvailable:   4000 kB"}
V2 = {
    "proc/self/cgroup": "0::/job/step",
    "sys/fs/cgroup/job/step/memory.max": "max",
    "sys/fs/cgroup/job/step/cpu.max": "max 100000",
    "sys/fs/cgroup/job/memory.max": "1000000",
    "sys/fs/cgroup/job/memory.stat": "anon 300000\nfile 600000\nshmem 1000",
    "sys/fs/cgroup/job/cpu.max": "250000 100000",
}
V1_SEEN_FROM_A_CONTAINER = {
    "proc/self/cgroup": "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": "2000000",
    "sys/fs/cgroup/memory/memory.stat": "total_cache 900000\ntotal_rss 500000",
    "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "50000",
    "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000",
}


@pytest.mark.parametrize(
    ("files", "free_bytes", "quota"),
    [({}, 4096000, None), (V2, 699000, 2), (V1_SEEN_FROM_A_CONTAINER, 1500000, 1)],
)
def test_the_tightest_limit_counts_and_page_cache_does_not(tmp_path, files, free_bytes, quota):
    root = write_tree(tmp_path, MEMINFO | files)
    assert (limits.free_memory_bytes(root), limits.cpu_quota(root)) == (free_bytes, quota)


@pytest.fixture
def two_sockets(tmp_path):
    """Even CPUs on node 0, odd ones on node 2; CPU n + 4 is the sibling of CPU n."""
    files = {}
    for cpu in range(8):
        folder = f"sys/devices/system/cpu/cpu{cpu}"
        files[f"{folder}/topology/thread_siblings_list"] = f"{cpu % 4},{cpu % 4 + 4}"
        files[f"{folder}/node{cpu % 2 * 2}"] = ""
        files[f"{folder}/cache/index0/size"] = "32K"
        files[f"{folder}/cache/index3/size"] = "1024K"
        files[f"{folder}/cache/index3/shared_cpu_list"] = ["0,2,4,6", "1,3,5,7"][cpu % 2]
    for node, memory_kib in ((0, 64), (2, 0)):
        files[f"sys/devices/system/node/node{node}/meminfo"] = (
            f"Node {node} MemTotal: {memory_kib} kB"
        )
        files[f"sys/devices/system/node/node{node}/cpulist"] = f"{node // 2}"
    return write_tree(tmp_path, files)


def test_cores_are_grouped_by_node_and_hold_only_allowed_cpus(two_sockets):
    assert cpus.cores({0, 1, 2, 3, 4, 5}, two_sockets) == [(0, 4), (2,), (1, 5), (3,)]


def test_a_shared_cache_counts_once(two_sockets):
    sizes = [cpus.last_level_cache_bytes(used, two_sockets) for used in ([0, 2], [0, 1, 2])]
    assert sizes == [2**20, 2**21]


def test_sparse_and_empty_numa_nodes_keep_their_numbers(two_sockets):
    assert cpus.numa_nodes(two_sockets) == (NumaNode(0, "0", 65536), NumaNode(2, "1", 0))


def test_a_hidden_sysfs_gives_one_core_for_each_cpu_and_an_unknown_cache(tmp_path):
    assert cpus.cores({1, 0}, tmp_path) == [(0,), (1,)]
    assert cpus.last_level_cache_bytes([0], tmp_path) == 0
