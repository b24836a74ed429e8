"""Ping-pong beside a plain C loop, on the same MPI.

python3 -m benchmarks.pingpong [--gpu] [--mpirun 'mpirun --bind-to core'] [--mpicc mpicc]

Both take turns in the same two ranks: from one job to the next, the same loop differs by more
than the targets allow. Needs a Python with gpubw's packages.
"""

import argparse
import ctypes
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.harness import ROOT, Figures, Scoreboard, alternate, run

SMALL, LARGE, LARGEST = 8, (2**20, 2**24), 2**28
# A round of a smaller size is short, so it gets this many times as many.
MORE_ROUNDS = 3


def as_a_rank(c_library: Path, rounds: int, gpu: bool) -> int:
    from gpubw.cli.console import ConsoleObserver
    from gpubw.host import launcher
    from gpubw.model import pingpong
    from gpubw.model.choices import Backend
    from gpubw.runner import ranks
    from gpubw.runner.pingpong import Ledger, measure
    from gpubw.runner.pingpong_setup import PingpongRequest, set_up, take_place
    from gpubw.runner.request import Outputs
    from gpubw.runner.stop import Stop
    from gpubw.runner.watchdog import Watchdog

    def ours(size: int, second: pingpong.Place) -> Figures:
        path = pingpong.Path.STAGED if second is pingpong.Place.GPU else None
        settings = pingpong.PingpongSettings((size,), False, (pingpong.Place.HOST, second), path)
        request = PingpongRequest(settings, Backend.AUTO, Outputs(), ())
        assert launch
        with ExitStack() as resources, Watchdog(stop, team.rank, lambda *_: 1) as watchdog:
            setup = set_up(request, take_place(request, launch, resources), team, launch, resources)
            ledger = Ledger(setup, request.outputs, ConsoleObserver()) if team.leads else None
            measure(setup, team, stop, watchdog, ledger)
        seconds = ledger and statistics.median(ledger.conclude().run.results[0].seconds)
        return {"seconds": team.broadcast(seconds or 0)}

    def medians(size: int) -> dict[str, float]:
        contenders = {
            "c": partial(lambda: {"seconds": plain(size)}),
            "host": partial(ours, size, pingpong.Place.HOST),
        }
        if gpu and size == LARGEST:
            contenders["staged"] = partial(ours, size, pingpong.Place.GPU)
        figures = alternate(rounds * (1 if size == LARGEST else MORE_ROUNDS), contenders)
        return {name: each["seconds"] for name, each in figures.items()}

    launch = launcher.detect()
    assert launch
    with Stop(20, print) as stop, ranks.join_by_mpi(launch, stop, 0) as (team, why_not):
        if why_not:
            sys.exit(why_not)
        plain = ctypes.CDLL(str(c_library)).median_one_way_seconds
        plain.restype = ctypes.c_double
        seconds = {size: medians(size) for size in (SMALL, *LARGE, LARGEST)}
        return report(seconds) if team.leads else 0


def report(seconds: dict[int, dict[str, float]]) -> int:
    def rate(name: str, size: int) -> float:
        return size / seconds[size][name] / 1e9

    board = Scoreboard()
    board.section("Host to host, one way, median us", "C loop")
    own, peer = (seconds[SMALL][name] * 1e6 for name in ("host", "c"))
    board.row(f"{SMALL} B", own, peer, least=0.9, most=1.1)
    board.section("Host to host, median GB/s", "C loop")
    for size in (*LARGE, LARGEST):
        board.row(f"{size >> 20} MiB", rate("host", size), rate("c", size), least=0.97, most=1.03)
    if "staged" in seconds[LARGEST]:
        board.section("Host to GPU, staged, median GB/s", "host,host")
        board.row("256 MiB", rate("staged", LARGEST), rate("host", LARGEST), least=0.95)
    return 1 if board.missed else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mpirun", type=shlex.split, default="mpirun --bind-to core")
    parser.add_argument("--mpicc", type=shlex.split, default="mpicc")
    parser.add_argument("--gpu", action="store_true", help="also measure the staged path")
    parser.add_argument("--rounds", type=int, default=31)
    parser.add_argument("--c-library", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.c_library:
        sys.path.insert(0, os.fspath(ROOT / "app"))
        return as_a_rank(options.c_library, options.rounds, options.gpu)
    with tempfile.TemporaryDirectory() as folder:
        library, source = Path(folder, "pingpong.so"), ROOT / "benchmarks/pingpong.c"
        run([*options.mpicc, "-O2", "-shared", "-fPIC", "-o", library, source])
        rank = [sys.executable, "-m", "benchmarks.pingpong", f"--c-library={library}"]
        return subprocess.call([*options.mpirun, "-np", "2", *rank, *sys.argv[1:]], cwd=ROOT)


if __name__ == "__main__":
    sys.exit(main())
