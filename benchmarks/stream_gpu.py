"""STREAM on a GPU beside BabelStream: python3 -m benchmarks.stream_gpu --main BIN --v4 BIN"""

import argparse
import sys
from functools import partial
from pathlib import Path

from benchmarks.harness import ROOT, Figures, Scoreboard, alternate, babelstream, gpubw, rates, run

SIZE = ("-s", 2**28)
PRECISIONS = {"double": (), "float": ("--float",)}
VECTOR_GAIN_KERNELS = ("copy", "mul", "add", "triad")


def against_main(board: Scoreboard, binary: Path, rounds: int) -> None:
    def ours(*flags: str) -> Figures:
        tuned = (*SIZE, "--timer", "wall", *flags)
        return rates(gpubw(*tuned)) | rates(gpubw(*tuned, "--nstream-only"))

    def theirs(*flags: str) -> Figures:
        # Its values overflow when Nstream follows the other five, so both sides run it alone.
        nstream = babelstream(binary, *SIZE, *flags, "--only", "Nstream")
        return babelstream(binary, *SIZE, *flags) | nstream

    for precision, flags in PRECISIONS.items():
        got = alternate(rounds, {"ours": partial(ours, *flags), "main": partial(theirs, *flags)})
        board.section(f"Tuned, {precision}, wall timer, GB/s", "main")
        for kernel, rate in got["ours"].items():
            least = 1.06 if flags and kernel in VECTOR_GAIN_KERNELS else 1.0
            board.row(kernel, rate, got["main"][kernel], least=least)


def against_version_4(board: Scoreboard, binary: Path, rounds: int) -> None:
    for precision, flags in PRECISIONS.items():
        contenders = {
            "ours": partial(babelstream, ROOT / "hip-stream", *SIZE, *flags),
            "4.0": partial(babelstream, binary, *SIZE, *flags),
        }
        got = alternate(rounds, contenders)
        board.section(f"hip-stream, {precision}, GB/s", "4.0")
        for kernel, rate in got["ours"].items():
            board.row(kernel, rate, got["4.0"][kernel], least=0.985, most=1.015)


def against_the_pins(board: Scoreboard, rounds: int) -> None:
    saved = gpubw(*SIZE)
    device = saved["members"][0]["device"]
    print(f"{device['name']}, driver {device['driver_version']}, {device['versions']}")
    print("shapes:", ", ".join(f"{row['case']}={row['shape']}" for row in saved["results"]))
    if device["peak_bytes_per_second"] is None:
        return
    got = alternate(rounds, {"ours": lambda: rates(gpubw(*SIZE))})
    board.section("Tuned, double, device timer, GB/s", "pin rate")
    triad_share = 0.91 if "H200" in device["name"] else 0.92
    for kernel, rate in got["ours"].items():
        least = triad_share if kernel == "triad" else 0
        board.row(kernel, rate, device["peak_bytes_per_second"] / 1e9, least=least)


def whole_process(board: Scoreboard, binary: Path, rounds: int) -> None:
    def cost(*command: object) -> Figures:
        process = run(command)
        return {"seconds": process.seconds, "gigabytes": process.peak_bytes / 1e9}

    script = ROOT / "run_bench.sh"
    contenders = {
        "ours": partial(cost, script, "--out", ROOT / "results/benchmarks"),
        "main": partial(cost, binary, *SIZE),
        "help": partial(cost, script, "--help"),
    }
    got = alternate(rounds, contenders)
    board.section("The whole default process", "main")
    board.row("seconds", got["ours"]["seconds"], got["main"]["seconds"], most=0.6)
    board.row("host memory, GB", got["ours"]["gigabytes"], got["main"]["gigabytes"])
    board.section("Budgets", "budget")
    board.row("host memory, GB", got["ours"]["gigabytes"], 1.0, most=1)
    board.row("--help, seconds", got["help"]["seconds"], 0.3, most=1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--main", type=Path, required=True, help="BabelStream's main branch")
    parser.add_argument("--v4", type=Path, required=True, help="BabelStream 4.0")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    board = Scoreboard()
    against_the_pins(board, options.rounds)  # First, so that it also warms the kernel cache.
    against_main(board, options.main, options.rounds)
    against_version_4(board, options.v4, options.rounds)
    whole_process(board, options.main, options.rounds)
    return 1 if board.missed else 0


if __name__ == "__main__":
    sys.exit(main())
