"""Ping-pong beside a plain C loop, on the same MPI.

python3 -m benchmarks.pingpong [--mpirun 'mpirun --bind-to core'] [--mpicc mpicc] [--gpu]
"""

import argparse
import json
import shlex
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.harness import ROOT, Figures, Scoreboard, alternate, run

SMALLEST, LARGE, LARGEST = 8, 2**20, 2**28
LARGE_SIZES = [LARGE << shift for shift in range(0, 9, 2)]


def plain_c(mpirun: list[str], binary: Path) -> Figures:
    lines = run([*mpirun, binary, SMALLEST, *LARGE_SIZES]).stdout.splitlines()
    return {size: float(seconds) for size, seconds in map(str.split, lines)}


def ours(mpirun: list[str], least: int, most: int, *options: str) -> Figures:
    command = [ROOT / "run_bench.sh", "pingpong", "--no-save", "--json", *options]
    saved = json.loads(run([*mpirun, *command, "--min-size", least, "--max-size", most]).stdout)
    return {str(row["size_bytes"]): statistics.median(row["seconds"]) for row in saved["results"]}


def host_to_host(mpirun: list[str]) -> Figures:
    spans = ((SMALLEST, SMALLEST), (LARGE, LARGEST))
    small, large = (ours(mpirun, *span, "--buffers", "host,host") for span in spans)
    return small | large


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mpirun", type=shlex.split, default="mpirun --bind-to core")
    parser.add_argument("--mpicc", type=shlex.split, default="mpicc")
    parser.add_argument("--gpu", action="store_true", help="also measure the staged path")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    mpirun = [*options.mpirun, "-np", "2"]
    with tempfile.TemporaryDirectory() as folder:
        binary = Path(folder, "pingpong")
        run([*options.mpicc, "-O2", "-o", binary, ROOT / "benchmarks/pingpong.c"])
        contenders = {"c": partial(plain_c, mpirun, binary), "host": partial(host_to_host, mpirun)}
        if options.gpu:
            staged = ("--buffers", "host,gpu", "--path", "staged")
            contenders["staged"] = partial(ours, mpirun, LARGEST, LARGEST, *staged)
        seconds = alternate(options.rounds, contenders)

    def rate(name: str, size: int) -> float:
        return size / seconds[name][str(size)] / 1e9

    board = Scoreboard()
    board.section("Host to host, one way, median us", "C loop")
    own, peer = (seconds[name][str(SMALLEST)] * 1e6 for name in ("host", "c"))
    board.row(f"{SMALLEST} B", own, peer, least=0.9, most=1.1)
    board.section("Host to host, median GB/s", "C loop")
    for size in LARGE_SIZES:
        board.row(f"{size >> 20} MiB", rate("host", size), rate("c", size), least=0.97, most=1.03)
    if options.gpu:
        board.section("Host to GPU, staged, median GB/s", "host,host")
        board.row("256 MiB", rate("staged", LARGEST), rate("host", LARGEST), least=0.95)
    return 1 if board.missed else 0


if __name__ == "__main__":
    sys.exit(main())
