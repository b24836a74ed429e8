"""Project the time of a default check of eight GPUs from its steps on one.

python3 -m benchmarks.eight_gpus

A step that the GPUs take in turn counts nine times, for each alone and then for all. The node is
taken to have two NUMA nodes.
"""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks import suite
from benchmarks.harness import ROOT, Figures, Scoreboard, alternate, in_gpubw, run

GPUS, LIMIT_SECONDS = 8, 60
PAIRS = GPUS * (GPUS - 1)


def seconds(*words: object) -> float:
    return run([ROOT / "run_bench.sh", *words, "--no-save"]).seconds


def steps() -> Figures:
    figures = {"survey and verdict": seconds("check", "-d", 0, "--only", "nics")}
    figures |= json.loads(run(in_gpubw("benchmarks.check_steps", GPUS)).stdout)
    with tempfile.TemporaryDirectory() as folder:
        # Copies within one GPU stand for those of each pair, and as many again for all to all.
        config = Path(folder, "pairs.cfg")
        config.write_text("1 1 (G0 D0 G0)\n" * 2 * PAIRS)
        figures["peer-links"] = seconds("transfer", config, "256M", "--set", "ALWAYS_VALIDATE=1")
    return figures | {"all": sum(figures.values())}


def projection(board: Scoreboard, rounds: int) -> None:
    [got] = alternate(rounds, {"ours": steps}).values()
    board.section("Eight GPUs, projected, s", "the limit")
    for name, figure in got.items():
        board.row(name, figure, LIMIT_SECONDS, most=1 if name == "all" else None)


COMPARISONS = (suite.Comparison("eight", projection, rounds=1),)

if __name__ == "__main__":
    sys.exit(suite.main(COMPARISONS, __doc__))
