"""Copies, pipeline and host latency beside nvbandwidth.

python3 -m benchmarks.host_device --nvbandwidth BIN
"""

import argparse
import json
import statistics
import sys
from functools import partial
from pathlib import Path

from benchmarks.harness import Figures, Scoreboard, alternate, gpubw, run

# nvbandwidth times each direction of a duplex copy in a test of its own.
PEER_TESTS = {
    "to-device": ["host_to_device_memcpy"],
    "to-host": ["device_to_host_memcpy"],
    "both": ["host_to_device_bidirectional_memcpy", "device_to_host_bidirectional_memcpy"],
}
PEER_ENGINES = {"dma": "ce", "kernel": "sm"}
PEER_LATENCY = "host_device_latency_sm"


def nvbandwidth(binary: Path) -> Figures:
    """On the first GPU, with its defaults: 512 MiB, and the median of three samples."""
    sums = {
        f"pinned {engine} {direction}": [f"{test}_{suffix}" for test in tests]
        for engine, suffix in PEER_ENGINES.items()
        for direction, tests in PEER_TESTS.items()
    } | {"latency": [PEER_LATENCY]}
    names = [name for tests in sums.values() for name in tests]
    cases = json.loads(run([binary, "--json", "-t", *names]).stdout)["nvbandwidth"]["testcases"]
    found = {case["name"]: float(case["bandwidth_matrix"][0][0]) for case in cases}
    return {key: sum(found[name] for name in tests) for key, tests in sums.items()}


def ours() -> Figures:
    figures: Figures = {}
    copies = gpubw("--memory", "pageable,staged,pinned", "--size", "512MiB", command="copy")
    rounds = gpubw("--technique", "async,sliced", command="pipeline")
    for row in (*copies["results"], *rounds["results"]):
        asked = row["parameters"]
        name = " ".join(filter(None, (asked.get("memory"), asked.get("engine"), row["case"])))
        # A total comes before its parts, and a round by the host's clock before that by events.
        figures.setdefault(name, row["counted_bytes"] / statistics.median(row["seconds"]) / 1e9)
    for row in gpubw("--max-size", "4KiB", command="hierarchy")["results"]:
        if row["route"] == "gpu0->host":
            figures["latency"] = statistics.median(row["seconds"]) / row["accesses"] * 1e9
    return figures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nvbandwidth", type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    theirs = partial(nvbandwidth, options.nvbandwidth)
    own, peer = alternate(options.rounds, {"ours": ours, "peer": theirs}).values()
    board = Scoreboard()
    board.section("512 MiB, median GB/s", "nvbandwidth")
    for name in (name for name in peer if name != "latency"):
        board.row(name, own[name], peer[name], least=0.99)
    board.section("Latency, ns", "nvbandwidth")
    board.row("GPU to host memory", own["latency"], peer["latency"], least=0.95, most=1.05)
    board.section("Staged, median GB/s", "pageable")
    for direction, least in (("to-device", 4), ("to-host", 0), ("both", 0)):
        staged, plain = (own[f"{memory} dma {direction}"] for memory in ("staged", "pageable"))
        board.row(direction, staged, plain, least=least)
    board.section("Sliced pipeline, median GB/s", "beside")
    board.row("async on two streams", own["sliced"], own["async"], least=1.25)
    board.row("the duplex link", own["sliced"], own["pinned dma both"], least=0.85)
    return 1 if board.missed else 0


if __name__ == "__main__":
    sys.exit(main())
