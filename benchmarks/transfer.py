"""The same config through gpubw's TransferBench and the original, version 1.50.

python3 -m benchmarks.transfer --transferbench BIN
"""

import argparse
import csv
import json
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.harness import ROOT, Figures, Scoreboard, alternate, run

SIZE = "256M"
OURS = ROOT / "TransferBench"


def least_ratios() -> dict[str, float]:
    """For each line of the config."""
    topology = run([ROOT / "run_bench.sh", "topology", "--json"]).stdout
    units = json.loads(topology)["gpus"][0]["device"]["compute_units"]
    threads = sorted({1, min(4, cpus := len(os.sched_getaffinity(0))), cpus})
    return {
        **{f"1 {blocks} (G0->G0->G0)": 1.0 for blocks in (1, 4, 16, 32, 64, 2 * units)},
        f"1 {units} (G0->G0->G0)": 1.8,
        **{f"1 1 ({route})": 0.99 for route in ("G0->D0->G0", "C0->D0->G0", "G0->D0->C0")},
        **{f"1 8 ({route})": 0.99 for route in ("C0->G0->G0", "G0->G0->C0")},
        **{f"1 {count} (C0->C0->C0)": 1.0 for count in threads},
    }


def rates(binary: Path, lines: list[str]) -> Figures:
    """Each transfer's own row: the size over the mean time."""
    with tempfile.NamedTemporaryFile("w") as config:
        print(*lines, sep="\n", file=config, flush=True)
        variables = {"OUTPUT_TO_CSV": "1", "HIDE_ENV": "1", "GPUBW_DATA_DIR": ""}
        printed = run([binary, config.name, SIZE], variables).stdout
    rows = (row for row in csv.reader(printed.splitlines()) if row[1:2] == ["0"])
    return {lines[int(row[0]) - 1]: float(row[7]) for row in rows}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--transferbench", type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    targets = least_ratios()
    binaries = {"ours": OURS, "peer": options.transferbench}
    contenders = {name: partial(rates, binary, list(targets)) for name, binary in binaries.items()}
    own, peer = alternate(options.rounds, contenders).values()
    board = Scoreboard()
    board.section(f"{SIZE}iB, mean GB/s", "original")
    for line, least in targets.items():
        board.row(line, own[line], peer[line], least=least)
    return 1 if board.missed else 0


if __name__ == "__main__":
    sys.exit(main())
